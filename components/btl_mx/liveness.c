/* A link is watched while its peer owes a sign of life. A quiet peer gets a probe, which it answers
 * if it is in the library, and which a NIC fails if it cannot deliver it. If the peer stays quiet
 * and has a witness, that is asked.
 *
 * Time is counted in ticks, which pass only while this rank polls: its own absence is never held
 * against a peer. With no link watched, nothing ticks. */
#include "engine.h"
#include "witness.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define WITHDRAWAL (200 * ONWARD_MILLISECOND) /* for a NIC to give back a lost peer's pieces */

/* In ticks. A link that is heard from between two ticks has been quiet for one. */
enum { PROBE_AT = 2, CALL_AT = 3, PROBE_EVERY = 16, GAP_LIMIT = 4 };
enum { DRAIN_ROUNDS = 1024 }; /* other peers may never pause */

static void end_call(struct link *link)
{
    if (link->call >= 0)
        close(link->call);
    link->call = -1;
}

static void mark_lost(struct link *link)
{
    link->lost = true;
    onward_list_remove(&link->watched);
    onward_list_remove(&link->blocked);
    end_call(link);
}

static void report_loss(struct engine *engine, int rank, const char *why)
{
    struct proof *proof = &engine->proof;
    engine->losses++;
    if (proof->running)
        snprintf(proof->failure, sizeof proof->failure, "rank %d: %.400s", rank, why);
    else
        engine->setup->lost(engine->setup->owner, rank, why);
}

void link_lose(struct link *link, const char *format, ...)
{
    if (link->lost)
        return;
    mark_lost(link);
    char why[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    report_loss(link->engine, link->peer, why);
}

struct link *link_of(struct engine *engine, int rank)
{
    if (link_is_due(engine, rank) &&
        engine->connect_now(engine->connect_argument, rank) != ONWARD_OK)
        report_loss(engine, rank, onward_last_error());
    return engine->links[rank];
}

/* ofi_rxm frees a connection and only then handles what has come on it, and so crashes. Packets of
 * its own yield no completion, so only arming shows that none is left. */
static void drain_nic(struct engine *engine)
{
    for (int round = 0; round < DRAIN_ROUNDS; round++) {
        int count = reap(engine);
        if (count < 0 ||
            (count == 0 && (engine->nic->fd < 0 || engine->driver->arm(engine->nic) == ONWARD_OK)))
            return;
    }
}

void shut_nic(struct engine *engine)
{
    onward_event_remove(engine->wakeup);
    engine->wakeup = NULL;
    if (!engine->nic)
        return;
    drain_nic(engine);
    engine->driver->close(engine->nic);
    engine->nic = NULL;
}

/* A piece that is under way cannot be cancelled. It is harmless if the driver could break the
 * connection, and ends soon if the peer died. Otherwise only closing the NIC keeps it from using
 * memory that its owner is about to get back; the tick then reports the other peers. */
int link_let_go(void *state)
{
    struct link *link = state;
    struct engine *engine = link->engine;
    int64_t now = onward_now();
    if (!link->let_go_by) {
        link->let_go_by = now + WITHDRAWAL;
        mark_lost(link);
        cells_drop(link);
        detour_disconnect(link);
        if (engine->nic && engine->driver->forget) {
            drain_nic(engine);
            link->severed = engine->driver->forget(engine->nic, link->peer);
        }
    }
    while (bulk_drop(link)) {
        int count = reap(engine);
        if (count == 0 && now <= link->let_go_by)
            return ONWARD_AGAIN;
        if (count <= 0) {
            shut_nic(engine);
            onward_timer_set(engine->tick, 0);
        }
    }
    return ONWARD_OK;
}

/* It waits only for a caller that has skipped link_let_go(). */
void link_disconnect(void *state)
{
    while (link_let_go(state) == ONWARD_AGAIN)
        usleep(NIC_NAP);
}

void liveness_watch(struct link *link)
{
    struct engine *engine = link->engine;
    if (!onward_list_empty(&link->watched))
        return;
    if (onward_list_empty(&engine->watched))
        onward_timer_set(engine->tick, TICK);
    onward_list_append(&engine->watched, &link->watched);
    link->quiet_ticks = 0;
}

/* A probe is sent only when all earlier cells have left, so one that overtakes a cell for long
 * shows that the cell is not merely slow. */
static bool probe_came_early(struct link *link)
{
    ONWARD_LIST_EACH (node, &link->early)
        if (wire_kind(op_owned(node)->nic.tag) == WIRE_PROBE)
            return true;
    return false;
}

static void give_up_on(struct link *link, const char *why)
{
    link->may_resume = true;
    link_lose(link, "%s", why);
}

/* Hardware may work where TCP does not. So there the witness is asked only while the NIC refuses
 * sends, as ofi_rxm does while it tries to connect to the dead, and only its refusal counts. That
 * may be a firewall's, so it must be borne out on btl_tcp's port, which users know to open. */
static void ask_witness(struct link *link)
{
    bool software = link->engine->nic->software;
    if (!software && onward_list_empty(&link->unposted))
        return;
    int64_t patience = settings.timeout / 4 * 3; /* the rest goes to ticks and keep-alive steps */
    int outcome = 0;
    if (link->call >= 0)
        outcome = witness_outcome(link->call);
    else if ((link->call = witness_call(&link->witness, patience)) < 0)
        outcome = errno;
    if (outcome == 0)
        return;
    end_call(link);
    /* A missing route fails a call at once, yet may be back in time. */
    bool no_route = outcome == EHOSTUNREACH || outcome == ENETUNREACH;
    bool refused = outcome == ECONNREFUSED || outcome == ECONNRESET;
    if (outcome == WITNESS_HUNG_UP)
        link->vouched_at = link->quiet_ticks;
    else if (refused && (software || !detour_ask(link)))
        link_lose(link, "its process has ended");
    else if (software && (outcome == ETIMEDOUT ||
                          (no_route && (link->quiet_ticks - link->vouched_at) * TICK >= patience)))
        give_up_on(link, "its host does not answer; check the network, or raise btl_mx_timeout");
}

/* With no word over TCP either, there is no telling a fault of the fabric from a peer that
 * computes. */
static void warn_if_stuck(struct link *link)
{
    struct engine *engine = link->engine;
    if (engine->warned || engine->nic->software || onward_list_empty(&link->unposted) ||
        !settings.timeout || link->quiet_ticks * TICK < settings.timeout)
        return;
    engine->warned = true;
    onward_log(
        "mx: rank %d has taken nothing from %s for %d s. Unless it computes, the fabric does "
        "not reach it: --mca btl ^mx avoids the fabric, and btl_mx_silence_limit ends such waits",
        link->peer, engine->nic->device, (int)(settings.timeout / ONWARD_SECOND));
}

static void check(struct link *link)
{
    const char *fault = link->engine->unclaimed_fault;
    int64_t quiet = ++link->quiet_ticks;
    detour_check(link);
    warn_if_stuck(link);
    if (quiet == 1) {
        end_call(link);
        link->vouched_at = 0;
    }
    if ((int32_t)(link->acknowledged - link->last_fragment) >= 0 &&
        onward_list_empty(&link->pieces) && onward_list_empty(&link->early)) {
        onward_list_remove(&link->watched);
        end_call(link);
    } else if (probe_came_early(link) && ++link->gap_ticks > GAP_LIMIT) {
        link_lose(link, "a fragment from it never arrived: %s", fault ? fault : "cause unknown");
    } else if (settings.silence_limit && (quiet - 1) * TICK >= settings.silence_limit) {
        give_up_on(link, "it has been silent for longer than btl_mx_silence_limit; raise that if "
                         "it only computes");
    } else if (quiet % PROBE_EVERY == PROBE_AT &&
               (link->pending_count == 0 || link->detour.taken)) {
        cells_signal(link, WIRE_PROBE);
    } else if (quiet >= CALL_AT && settings.timeout && link->witness.any.sa_family &&
               !link->detour.taken) {
        ask_witness(link);
    }
}

static int tick(onward_event *timer, unsigned ready, void *argument)
{
    (void)ready;
    struct engine *engine = argument;
    int losses = engine->losses;
    for (int rank = 0; !engine->nic && rank < engine->setup->size; rank++)
        if (engine->links[rank])
            link_lose(engine->links[rank], NIC_WAS_SHUT);
        else if (link_is_due(engine, rank))
            report_loss(engine, rank, NIC_WAS_SHUT);
    ONWARD_LIST_EACH (node, &engine->watched)
        check(ONWARD_CONTAINER(node, struct link, watched));
    if (!onward_list_empty(&engine->watched))
        onward_timer_set(timer, TICK);
    return engine->losses - losses;
}

static int called(onward_event *watch, unsigned ready, void *argument)
{
    (void)ready;
    const struct engine *engine = argument;
    /* Out of descriptors: callers can stay in the kernel's queue, which vouches for us as well. */
    return witness_hang_up(engine->witness) ? 0 : onward_watch_change(watch, ONWARD_PASSIVE);
}

int liveness_start(struct engine *engine)
{
    onward_context *context = engine->setup->context;
    int status = onward_timer_add(context, ONWARD_PASSIVE, tick, engine, &engine->tick);
    if (status != ONWARD_OK || !engine->nic->ip.any.sa_family)
        return status;
    engine->witness = witness_listen(&engine->nic->ip);
    if (engine->witness < 0)
        return onward_fail_errno("listening on %s", engine->nic->device);
    return onward_watch_add(context, engine->witness, ONWARD_READABLE | ONWARD_PASSIVE, called,
                            engine, &engine->callers);
}

void liveness_stop(struct engine *engine)
{
    ONWARD_LIST_EACH (node, &engine->watched)
        end_call(ONWARD_CONTAINER(node, struct link, watched));
    onward_event_remove(engine->tick);
    onward_event_remove(engine->callers);
    if (engine->witness >= 0)
        close(engine->witness);
}
