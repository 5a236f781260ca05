/* Puts and gets, by the NIC's own remote writes and reads. They leave in pieces, like a bulk send.
 */
#include "engine.h"

static bool has_rma(const struct engine *engine)
{
    return engine->nic && engine->nic->has_rma;
}

int remote_expose(void *state, void *base, size_t length, uint64_t *remote, uint64_t *key,
                  void **result)
{
    struct engine *engine = state;
    if (!has_rma(engine))
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "the NIC has no remote reads and writes");
    struct region *region;
    int status = region_add(engine, base, length, NIC_REMOTE, &region);
    if (!region)
        return status;
    *remote = region->nic.remote;
    *key = region->nic.key;
    *result = region;
    return ONWARD_OK;
}

void remote_withdraw(void *state, void *exposed)
{
    region_release(state, exposed);
}

static int start(struct link *link, struct onward_bulk *bulk, enum op_role role)
{
    return has_rma(link->engine) && !link_is_in_doubt(link) ? bulk_start(link, bulk, role)
                                                            : ONWARD_AGAIN;
}

int remote_put(void *state, struct onward_bulk *bulk)
{
    return start(state, bulk, PIECE_PUT);
}

int remote_get(void *state, struct onward_bulk *bulk)
{
    return start(state, bulk, PIECE_GET);
}
