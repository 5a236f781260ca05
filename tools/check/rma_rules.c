/* The rules for a transport's puts and gets. Rank 0 is the origin, and its partner the target. */
#include "endpoint.h"

/* The target exposes a transfer's margins too, so that the access has an offset. */
static struct transfer *expose(struct endpoint *endpoint, size_t length, bool put, void **region)
{
    struct btl_shared *shared = part.shared;
    struct transfer *target = transfer_add(endpoint, 0, length, put);
    uint64_t remote = 0, key = 0;
    target->open = false; /* it gets no bulk_done() */
    doing("calling expose() for %zu bytes", length);
    endpoint->operation = "expose()";
    shared->offer.accepted = btl->expose(endpoint->state, target->data - MARGIN,
                                         length + 2 * MARGIN, &remote, &key, region) == ONWARD_OK;
    endpoint->operation = NULL;
    shared->offer.target = remote + MARGIN;
    shared->offer.key = key;
    return target;
}

/* Returns false if the transport asked for fragments instead. */
static bool reach(struct endpoint *endpoint, size_t length, bool put,
                  void (*wait)(struct endpoint *))
{
    struct btl_shared *shared = part.shared;
    struct transfer *origin = transfer_add(endpoint, endpoint->partner, length, !put);
    const char *name = put ? "put()" : "get()";
    origin->bulk->remote = shared->offer.target;
    origin->bulk->key = shared->offer.key;
    doing("calling %s for %zu bytes", name, length);
    endpoint->operation = name;
    int status = (put ? btl->put : btl->get)(endpoint->peers[origin->peer].link, origin->bulk);
    endpoint->operation = NULL;
    if (status == ONWARD_AGAIN)
        origin->open = false;
    else if (status != ONWARD_OK)
        refused(endpoint, origin->peer, name, status);
    doing("%s until bulk_done() for a %s of %zu bytes", wait == doze ? "asleep" : "polling", name,
          length);
    while (transferring(endpoint))
        wait(endpoint);
    return status == ONWARD_OK;
}

static void check_target(const struct transfer *target)
{
    if (!painted(target->data, target->length, target->id))
        fail("after the origin's bulk_done(), the target's %zu bytes are wrong", target->length);
    if (!painted(target->data - MARGIN, MARGIN, 0) ||
        !painted(target->data + target->length, MARGIN, 0))
        fail("an access of %zu bytes wrote outside its place at the target", target->length);
}

static bool access_once(struct endpoint *endpoint, size_t length, bool put,
                        void (*wait)(struct endpoint *))
{
    struct btl_shared *shared = part.shared;
    void *region = NULL;
    endpoint->next_id++;
    struct transfer *target =
        part.rank == (part.size > 1) ? expose(endpoint, length, put, &region) : NULL;
    meet(endpoint);
    bool exposed = shared->offer.accepted;
    if (part.rank == 0) {
        shared->offer.accepted = exposed && reach(endpoint, length, put, wait);
        shared->mark = endpoint->next_id;
        send_more(endpoint, endpoint->partner, 1); /* ends the target's sleep */
    }
    if (target) {
        doing("%s as the target of %zu bytes", wait == doze ? "asleep" : "polling", length);
        while (shared->mark != endpoint->next_id)
            wait(endpoint);
        if (shared->offer.accepted)
            check_target(target);
    }
    settle(endpoint);
    bool accepted = shared->offer.accepted;
    doing("calling withdraw()");
    if (region)
        btl->withdraw(endpoint->state, region);
    transfers_free(endpoint);
    meet(endpoint);
    return accepted;
}

static void access_rule(bool put)
{
    static const size_t lengths[] = {1, 8, 4097, (3 << 20) + 5};
    if (!(btl->traits & (put ? ONWARD_BTL_PUTS : ONWARD_BTL_GETS)))
        skip("it does not claim %s", put ? "ONWARD_BTL_PUTS" : "ONWARD_BTL_GETS");
    if (!btl->expose || !btl->withdraw || !btl->disconnect || !(put ? btl->put : btl->get))
        fail("that trait needs expose(), withdraw(), disconnect() and %s", put ? "put()" : "get()");
    struct endpoint *endpoint = endpoint_start(0);
    bool accepted = false;
    for (size_t i = 0; i < COUNT(lengths); i++) {
        accepted |= access_once(endpoint, lengths[i], put, work);
        accepted |= access_once(endpoint, lengths[i], put, doze);
    }
    endpoint_stop(endpoint);
    if (!accepted)
        skip("it always asked for fragments instead");
}

void put_rule(void)
{
    access_rule(true);
}

void get_rule(void)
{
    access_rule(false);
}
