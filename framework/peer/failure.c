/* Peer failure. A transport, the launcher or a protocol reports it, perhaps from the middle of the
 * peer's lists; the backlog hook then ends what waits on that peer. */
#include "peer/transfer.h"

#include <string.h>

enum { LAST_POLLS = 1 << 16 };

void ow_peer_lost(void *peers, int rank, const char *why)
{
    struct ow_peer *peer = &((struct ow_peers *)peers)->of[rank];
    if (peer->health == OW_UNMET)
        ow_meet_unconnected(peers, rank);
    if (peer->health != OW_ALIVE)
        return;
    peer->health = OW_FAILING;
    peer->direct_below = peer->whole_below = 0;
    peer->why_failed = strdup(why);
    ow_note_backlog(peer);
}

void ow_give_up_on(struct ow_peer *peer, int status)
{
    ow_raise(peer->peers->context, status);
    peer->heard = false;
    ow_peer_lost(peer->peers, peer->rank, onward_last_error());
}

void ow_cannot_keep(struct ow_peer *peer)
{
    ow_give_up_on(peer, onward_fail_errno("cannot keep a message from rank %d", peer->rank));
}

bool ow_malformed(struct ow_peer *peer)
{
    ow_give_up_on(peer, onward_fail(ONWARD_ERR_PROTOCOL,
                                    "rank %d sent a fragment that makes no sense; look for a stray "
                                    "write with valgrind",
                                    peer->rank));
    return true;
}

int ow_explain_failure(const struct ow_peers *peers, int rank)
{
    const char *why =
        peers->phase == OW_LEAVING ? "this rank has finalized" : peers->of[rank].why_failed;
    return onward_fail(ONWARD_ERR_PEER_LOST, "rank %d was lost: %s", rank,
                       why ? why : "out of memory");
}

void ow_drop_all(struct ow_peer *peer, int status)
{
    struct onward_list *lists[] = {&peer->queue, &peer->streams, &peer->open, &peer->starved,
                                   &peer->flushing};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        while (!onward_list_empty(lists[i])) {
            struct ow_queued *item = ONWARD_CONTAINER(lists[i]->next, struct ow_queued, node);
            item->kind->drop(item, status);
        }
    }
}

bool ow_finish_failure(struct ow_peer *peer)
{
    struct ow_peers *peers = peer->peers;
    const struct ow_transport *transport = peer->route.transport;
    /* What it sent before it died still counts. */
    for (int i = 0; transport->poller && transport->ops.poll && i < LAST_POLLS; i++)
        if (ow_events(peers->context,
                      transport->ops.poll(transport->endpoint.state, ONWARD_POLL_RECEIVE)) == 0)
            break;
    peer->letting_go = !ow_route_disconnect(&peers->routes, peer->rank);
    if (peer->letting_go)
        return false;
    peer->health = OW_FAILED_PEER;
    peer->heard = false;
    peers->wary = true;
    peers->failed_count++;
    bool leaving = peers->phase == OW_LEAVING;
    ow_drop_all(peer, leaving ? ONWARD_ERR_CANCELLED : ONWARD_ERR_PEER_LOST);
    for (int id = 0; id < OW_PROTOCOLS && !leaving; id++)
        if (peers->protocols[id].functions && peers->protocols[id].functions->peer_failed)
            peers->protocols[id].functions->peer_failed(peers->protocols[id].state, peer);
    return true;
}
