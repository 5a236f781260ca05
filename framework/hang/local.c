/* Whether this rank is blocked, and whether anything but another rank could change that. */
#include "hang/hang.h"
#include "hang/threads.h"
#include "peer/transfer.h"
#include "progress/blocked.h"

static _Atomic(const struct onward_front *) the_front;
static atomic_bool front_is_alone = true;

void onward_set_front(const struct onward_front *front)
{
    the_front = front;
}

const struct onward_front *ow_front(void)
{
    return the_front;
}

void ow_front_is_not_alone(void)
{
    front_is_alone = false;
}

uint64_t ow_rank_activity(const struct ow_peers *peers)
{
    return ow_context_activity(peers->context) + peers->emitted;
}

/* Whether all that is left with this peer waits for a match, or for credit. */
static bool is_at_rest(const struct ow_peer *peer)
{
    ONWARD_LIST_EACH (node, &peer->open) {
        struct ow_queued *item = ONWARD_CONTAINER(node, struct ow_queued, node);
        if (item->kind != &ow_send_kind || ow_transfer_of(item)->state != OW_SEND_ANNOUNCED)
            return false;
    }
    return onward_list_empty(&peer->backlogged) && onward_list_empty(&peer->queue) &&
           onward_list_empty(&peer->streams) && peer->sent == peer->queued;
}

static bool transfers_are_at_rest(const struct ow_peers *peers, uint64_t *spent)
{
    ONWARD_LIST_EACH (node, &peers->met) {
        if (!is_at_rest(ow_met_peer(node)))
            return false;
        *spent += ow_met_peer(node)->spent;
    }
    for (int id = 0; id < OW_PROTOCOLS; id++)
        if (peers->protocols[id].functions && peers->protocols[id].functions->is_moving &&
            peers->protocols[id].functions->is_moving(peers->protocols[id].state))
            return false;
    return peers->to_self == 0;
}

bool ow_rank_is_blocked(struct ow_peers *peers, struct ow_snapshot *snapshot)
{
    const struct onward_front *front = the_front;
    struct ow_snapshot now = {.activity = ow_rank_activity(peers)};
    if (!ow_context_is_blocked(peers->context, &now.steps) ||
        !transfers_are_at_rest(peers, &now.spent))
        return false;
    /* A thread that meets a peer on another context may look parked, but waits for the launcher. */
    if (ow_store_is_fetching())
        return false;
    /* Any thread may post to a context, whatever its thread level. */
    enum ow_threads threads = front && front_is_alone && !front->admits_threads()
                                  ? OW_THREADS_PARKED
                                  : ow_look_at_threads(peers->context, &now.threads);
    if (threads == OW_THREADS_BUSY)
        return false;
    now.doubt = front ? front->doubt() : NULL;
    if (!now.doubt)
        now.doubt = ow_context_doubt(peers->context);
    if (!now.doubt && threads == OW_THREADS_ASLEEP)
        now.doubt = "has another thread that may wake";
    if (now.doubt)
        now.threads = 0;
    *snapshot = now;
    return true;
}
