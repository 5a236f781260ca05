/* Transfers, as tracers see them. Envelopes reach a peer in the order of their sends, so both ends
 * give a message the same number by counting, and it takes no room on the wire. */
#include "peer/trace.h"

static struct onward_trace_transfer between(const struct ow_peers *peers, int rank)
{
    return (struct onward_trace_transfer){
        .context_id = peers->routes.setup.context_id,
        .peer = rank,
        .transport = rank < 0 ? NULL : ow_transport_name(ow_transport_to(&peers->routes, rank))};
}

static void tell(const struct ow_transfer *transfer, enum onward_trace_kind kind, int rank,
                 int status)
{
    const onward_request *request = &transfer->request;
    struct onward_trace_transfer told =
        between(ow_peers_of(request->context), transfer->peer ? transfer->peer->rank : -1);
    told.id = (uintptr_t)transfer;
    told.purpose = !request->result.group_id              ? ONWARD_TRACE_ACTIVE
                   : request->result.tag < ONWARD_ANY_TAG ? ONWARD_TRACE_COLLECTIVE
                                                          : ONWARD_TRACE_MESSAGE;
    told.outgoing = request->kind->sends;
    told.peer = transfer->peer ? told.peer : rank;
    told.tag = request->result.tag;
    told.status = status;
    told.group_id = request->result.group_id;
    told.number = transfer->number;
    told.length = transfer->length;
    told.capacity = told.outgoing ? 0 : transfer->buffer.length;
    told.reached = transfer->flags & OW_TOLD_MATCH   ? ONWARD_TRACE_MATCH
                   : transfer->flags & OW_TOLD_START ? ONWARD_TRACE_START
                                                     : ONWARD_TRACE_POST;
    onward_trace_tell(kind, &told);
}

void ow_trace_post(struct ow_transfer *receive, int rank)
{
    receive->request.flags |= OW_TRACED;
    receive->peer = NULL;
    receive->number = receive->length = 0;
    tell(receive, ONWARD_TRACE_POST, rank, ONWARD_OK);
}

static void start(struct ow_transfer *transfer, uint64_t number)
{
    transfer->request.flags |= OW_TRACED;
    transfer->flags |= OW_TOLD_START;
    transfer->number = number;
    tell(transfer, ONWARD_TRACE_START, ONWARD_ANY_SOURCE, ONWARD_OK);
}

void ow_trace_receive(struct ow_transfer *receive, uint64_t number, size_t length)
{
    receive->length = length;
    start(receive, number);
}

void ow_trace_send(struct ow_transfer *send)
{
    if (!(send->flags & OW_TOLD_START))
        start(send, ++send->peer->messages_out);
}

void ow_trace_match(struct ow_transfer *send)
{
    tell(send, ONWARD_TRACE_MATCH, ONWARD_ANY_SOURCE, ONWARD_OK);
    send->flags |= OW_TOLD_MATCH;
}

void ow_trace_end(struct ow_transfer *transfer, int status)
{
    /* It was at the head of its queue, so none has a later number. */
    if (transfer->state == OW_SEND_QUEUED && status != ONWARD_OK)
        transfer->peer->messages_out--;
    tell(transfer, ONWARD_TRACE_END, ONWARD_ANY_SOURCE, status);
}

void ow_trace_arrival(struct ow_peer *peer, struct onward_header header)
{
    peer->messages_in += (header.words[0] & 0xff) <= OW_ACTIVE_RTS;
}

void ow_trace_active(const struct ow_peer *peer, uint64_t number, unsigned id, size_t length)
{
    struct onward_trace_transfer told = between(peer->peers, peer->rank);
    told.purpose = ONWARD_TRACE_ACTIVE;
    told.tag = (int)id;
    told.number = number;
    told.length = told.capacity = length;
    ow_trace_whole(told);
}

void ow_trace_access(const struct ow_peers *peers, int rank, size_t length, bool outgoing)
{
    struct onward_trace_transfer told = between(peers, rank);
    told.purpose = ONWARD_TRACE_ACCESS;
    told.outgoing = outgoing;
    told.length = length;
    ow_trace_whole(told);
}
