/* The rules in which one of three ranks is lost. */
#include "endpoint.h"

enum { VICTIM = 2 };

/* Leaves rank 0 with all that it can have outstanding with the victim. */
static struct endpoint *start_entangled(void)
{
    if (part.size == 1)
        skip("it reaches only its own process");
    struct endpoint *endpoint = endpoint_start(0);
    greet(endpoint, 10);
    for (int rank = 0; rank < part.size; rank++)
        endpoint->peers[rank].mortal = (rank == VICTIM) != (part.rank == VICTIM);
    if (btl->bulk_send) {
        transfer_start(endpoint, 0, VICTIM, 8 << 20);
        transfer_start(endpoint, VICTIM, 0, 8 << 20);
    }
    if (part.rank == 0)
        fill(endpoint, VICTIM);
    meet(endpoint);
    if (part.rank == VICTIM)
        send_more(endpoint, 0, 1000);
    return endpoint;
}

static void go_on_without_victim(struct endpoint *endpoint)
{
    if (part.rank != VICTIM)
        disconnect(endpoint, VICTIM);
    meet(endpoint);
    for (int round = 0; round < 5; round++) {
        for (int rank = 0; rank < VICTIM; rank++)
            if (rank != part.rank)
                send_more(endpoint, rank, 100);
        if (part.rank == VICTIM) {
            meet_working(endpoint); /* as the others do to settle */
            meet(endpoint);
        } else {
            settle(endpoint);
        }
    }
    if (part.rank == VICTIM) {
        disconnect(endpoint, 0);
        disconnect(endpoint, 1);
    } else if (btl->arm || !btl->poll) {
        doing("trying to sleep: the lost peer keeps it awake");
        while (!would_sleep(endpoint))
            work(endpoint);
    }
    endpoint_stop(endpoint);
}

void disconnect_rule(void)
{
    if (part.size > 1 && !btl->disconnect)
        skip("it has no disconnect()");
    go_on_without_victim(start_entangled());
}

void dead_peer(void)
{
    struct endpoint *endpoint = start_entangled();
    if (part.rank == VICTIM)
        die();
    doing("sending to a rank that has died");
    for (int i = 0; i < 200; i++) {
        send_more(endpoint, VICTIM, 1);
        work(endpoint);
    }
    go_on_without_victim(endpoint);
}

void lost_peer(void)
{
    if (!(btl->traits & ONWARD_BTL_SEES_LOSS))
        skip("it does not claim ONWARD_BTL_SEES_LOSS");
    struct endpoint *endpoint = start_entangled();
    struct peer *victim = &endpoint->peers[VICTIM];
    if (part.rank == VICTIM) {
        nap(ASLEEP);
        die();
    }
    /* Rank 0 sleeps on a full link; rank 1 talks on, slowly enough to leave a gap in headway. */
    doing("waiting for lost(), or an error from send(), for a rank that has died");
    for (int64_t next = 0, gap = ASLEEP; !victim->lost;) {
        if (victim->taken < victim->due) {
            doze(endpoint);
        } else if (onward_now() < next) {
            work(endpoint);
        } else {
            send_more(endpoint, VICTIM, 1);
            next = onward_now() + (gap *= 2);
        }
    }
    go_on_without_victim(endpoint);
}
