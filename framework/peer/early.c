/* A pipelined message that has no receive yet. Its data is on the way regardless, so a receive of
 * the library's own takes it, and hands it on when the program's comes. */
#include "peer/transfer.h"

#include <stdlib.h>

struct ow_early {
    struct ow_transfer transfer;
    struct ow_transfer *heir; /* the program's receive */
    char bytes[];
};

/* Runs once the data is all here or lost, and its keeper has let go. */
static void hand_on(onward_request *request)
{
    struct ow_early *early = (struct ow_early *)request;
    if (early->heir && request->result.status == ONWARD_OK)
        ow_receive_bytes(early->heir, early->bytes, early->transfer.length);
    else if (early->heir)
        ow_transfer_finish(early->heir, request->result.status);
    ow_free_credit(early->transfer.peer, early->transfer.length);
    free(early);
}

static void describe(const onward_request *request, const char *prefix)
{
    const struct ow_early *early = (const struct ow_early *)request;
    if (early->heir)
        early->heir->request.kind->describe(&early->heir->request, prefix);
    else
        onward_log("%sthe rest of an unexpected message from rank %d", prefix,
                   early->transfer.peer->rank);
}

struct ow_early *ow_early_start(struct ow_peer *peer, const struct ow_rts *rts)
{
    static const struct ow_request_kind kind = {.recycle = hand_on, .describe = describe};
    struct ow_early *early = malloc(sizeof *early + rts->length);
    if (!early)
        return NULL;
    early->heir = NULL;
    ow_transfer_init(&early->transfer, peer->peers->context, &kind,
                     (struct onward_buffer){early->bytes, rts->length}, OW_RECV_POSTED, 0);
    ow_follow_rts(peer, rts, &early->transfer);
    return early;
}

void ow_early_end(struct ow_early *early, struct ow_transfer *receive)
{
    struct ow_transfer *own = &early->transfer;
    bool in_fragments = !(own->request.flags & OW_DONE) && !(own->flags & OW_BY_BULK);
    if (receive && in_fragments && receive->buffer.length >= own->length) {
        /* The rest need not be copied twice. */
        ow_store(&receive->buffer, 0, early->bytes, own->moved);
        ow_take_over(own, receive);
    } else if (receive) {
        receive->peer = own->peer;
        receive->state = OW_RECV_FILLING;
        early->heir = receive;
    }
    ow_request_release(&own->request);
}

bool ow_pipeline_accept(struct ow_peer *peer, const struct ow_rts *rts, struct ow_transfer *receive)
{
    bool unpacks =
        rts->where == OW_FRAGMENTS_FOLLOW || peer->route.transport->ops.traits & ONWARD_BTL_UNPACKS;
    if (receive->buffer.length >= rts->length && (unpacks || !receive->buffer.layout)) {
        ow_follow_rts(peer, rts, receive);
        ow_free_credit(peer, rts->length);
        return true;
    }
    struct ow_early *early = ow_early_start(peer, rts);
    if (early)
        ow_early_end(early, receive);
    return early != NULL;
}
