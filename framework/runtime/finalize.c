/* Leaving a job. The ranks meet, run the active messages that are under way, and take back the
 * sends that nobody will receive. After the launcher's fence they join their helpers, close and
 * unload. Every wait here goes on whatever a callback reports: that error is returned at the end.
 */
#include "runtime/job.h"
#include "trace/trace.h"

#include <onward/segment.h>
#include <stdio.h>
#include <stdlib.h>

/* Handlers may answer each other for ever. */
enum { FLUSH_ROUNDS = 32 };

/* Returns whether `visit` was true of any. */
static bool each_world(bool (*visit)(struct ow_world *world))
{
    bool any = false;
    for (struct ow_world *world = ow_job.worlds; world; world = world->next) {
        ow_enter(world->context);
        any |= visit(world);
        ow_leave(world->context);
    }
    return any;
}

static bool of_no_world(void *visit)
{
    return !each_world(*(bool (**)(struct ow_world *))visit);
}

static void wait_on_first(bool (*done)(void *), void *argument)
{
    ow_enter(ow_job.first.context);
    ow_wait_regardless(ow_job.first.context, done, argument);
    ow_leave(ow_job.first.context);
}

static void wait_while_any(bool (*visit)(struct ow_world *world))
{
    wait_on_first(of_no_world, &visit);
}

static void enter_phase(enum ow_phase phase)
{
    for (struct ow_world *world = ow_job.worlds; world; world = world->next) {
        ow_enter(world->context);
        world->peers->phase = phase;
        if (phase == OW_CANCELLING)
            ow_cancel_unmatched(world->peers);
        ow_leave(world->context);
    }
}

static bool is_unflushed(struct ow_world *world)
{
    return world->active->unflushed;
}

static bool start_flush(struct ow_world *world)
{
    bool unflushed = world->active->unflushed;
    ow_active_flush(world->active);
    return unflushed;
}

static bool is_flushing(struct ow_world *world)
{
    return world->active->flushes > 0;
}

/* Runs the handlers of what this rank has sent. Returns whether there were any, or now are. */
static bool flush_active(void)
{
    bool any = each_world(start_flush);
    wait_while_any(is_flushing);
    return any || each_world(is_unflushed);
}

static bool is_draining(struct ow_world *world)
{
    return !ow_peers_drained(world->peers);
}

/* A cancel comes too late for a send that is matched, which then completes. */
static void drain(void)
{
    enter_phase(OW_CANCELLING);
    wait_while_any(is_draining);
}

struct step {
    onward_request *send, *receive;
    bool ends_at_failure; /* of any rank */
};

static bool step_is_over(void *argument)
{
    const struct step *step = argument;
    return (onward_request_peek(step->send, NULL) && onward_request_peek(step->receive, NULL)) ||
           (step->ends_at_failure && ow_job.first.peers->failed_count > 0);
}

static int explain_failure(void)
{
    int rank = 0;
    while (!ow_has_failed(ow_job.first.peers, rank))
        rank++;
    return ow_explain_failure(ow_job.first.peers, rank);
}

/* Tells *flag to the rank this far ahead, and adds in that of the rank as far behind. */
static int exchange_flags(int distance, int tag, bool *flag)
{
    static const char values[] = {false, true};
    onward_group *world = ow_job.first.group;
    int rank = ow_job.hosts.rank, size = ow_job.hosts.size;
    struct step step = {.ends_at_failure = tag == OW_FINALIZE_TAG};
    static char theirs; /* a receive that is given up may still be filled */
    int status =
        onward_irecv(world, &theirs, 1, (rank + size - distance) % size, tag, &step.receive);
    if (status == ONWARD_OK)
        status = onward_isend(world, &values[*flag], 1, (rank + distance) % size, tag, &step.send);
    if (status == ONWARD_OK)
        wait_on_first(step_is_over, &step);
    struct onward_result result = {.status = ONWARD_ERR_PEER_LOST};
    onward_request_peek(step.receive, &result);
    if (status == ONWARD_OK && result.status == ONWARD_OK)
        *flag |= theirs != 0;
    else if (status == ONWARD_OK)
        status = result.status == ONWARD_ERR_PEER_LOST ? explain_failure() : result.status;
    onward_request_free(step.send);
    onward_request_free(step.receive);
    return status;
}

/* A dissemination barrier that also tells whether any rank's flag is set. It uses messages, since
 * the launcher's fence may miss a dead rank, and a tag that no collective can match. */
static int meet(bool *flag)
{
    int status = ONWARD_OK;
    for (int distance = 1; distance < ow_job.hosts.size && status == ONWARD_OK; distance *= 2)
        status = exchange_flags(distance, OW_FINALIZE_TAG, flag);
    return status;
}

/* With a rank gone there is no barrier to be had, so the survivors each hear from each. */
static void meet_survivors(void)
{
    for (int distance = 1; distance < ow_job.hosts.size; distance++)
        exchange_flags(distance, OW_FAREWELL_TAG, &(bool){false});
}

static int fence(void *store)
{
    return ow_store_fence(store);
}

static int leave_together(void)
{
    enter_phase(OW_FINALIZING);
    bool more = each_world(is_unflushed);
    int status = meet(&more);
    for (int round = 0; status == ONWARD_OK && more && round < FLUSH_ROUNDS; round++) {
        more = flush_active();
        status = meet(&more);
    }
    if (status != ONWARD_OK)
        return status;
    ow_finish_tracing(true);
    drain();
    enter_phase(OW_LEAVING);
    return ow_with_launcher(fence, &ow_job.store, ow_job.worlds);
}

static void leave_with_survivors(void)
{
    enter_phase(OW_FINALIZING);
    meet_survivors();
    flush_active();
    ow_finish_tracing(true);
    drain();
    enter_phase(OW_FINALIZING);
    meet_survivors();
}

void ow_world_free(struct ow_world *world)
{
    onward_context_destroy(world->context);
    if (world != &ow_job.first)
        free(world);
}

static void dismantle(enum ow_parting parting)
{
    ow_finish_tracing(false);
    ow_job.state = OW_JOB_ENDED;
    ow_launcher_detach(parting);
    ow_counters_freeze();
    for (struct ow_world *world = ow_job.worlds, *next; world && world != &ow_job.first;
         world = next) {
        next = world->next;
        ow_world_free(world);
    }
    ow_world_free(&ow_job.first);
    onward_host_leave();
    free(ow_job.lost); /* a context reads it until its last posted function has run */
    free(ow_job.hosts.leaders);
    ow_tracers_close();
    onward_framework_close(ow_job.btl_framework);
    onward_framework_close(ow_job.message_framework);
    onward_framework_close(ow_job.hang_framework);
    if (parting != OW_STAY_JOINED)
        onward_framework_close(ow_job.boot_framework);
}

static int take_callback_error(void)
{
    int status = ONWARD_OK;
    for (struct ow_world *world = ow_job.worlds; world && status == ONWARD_OK;
         world = world->next) {
        ow_enter(world->context);
        status = ow_error_is_pending(world->context) ? ow_take_error(world->context) : ONWARD_OK;
        ow_unlock(world->context);
    }
    return status;
}

int ow_leave_job(void)
{
    if (ow_job.state == OW_JOB_FAILED) {
        dismantle(OW_QUIT);
        return ONWARD_OK;
    }
    /* Waits drive context 0, and a peer may still need something from one of the others. */
    onward_callback *driver = NULL;
    struct onward_callback_spec spec = {
        .poll = ow_drive_worlds, .argument = &(struct ow_worlds){ow_job.worlds, &ow_job.first}};
    int status = ow_job.worlds == &ow_job.first
                     ? ONWARD_OK
                     : onward_callback_add(ow_job.first.context, &spec, &driver);
    if (status == ONWARD_OK)
        status = leave_together();
    bool survived = status == ONWARD_ERR_PEER_LOST && ow_job.boot_setup.survive;
    enum ow_parting parting = status == ONWARD_OK || survived  ? OW_FINALIZED
                              : status == ONWARD_ERR_PEER_LOST ? OW_STAY_JOINED
                                                               : OW_QUIT;
    if (status == ONWARD_OK)
        status = take_callback_error();
    char text[OW_ERROR_MAX];
    snprintf(text, sizeof text, "%s", onward_last_error());
    if (survived)
        leave_with_survivors();
    onward_callback_remove(driver);
    dismantle(parting);
    return status == ONWARD_OK ? status : onward_fail(status, "finalize: %s", text);
}
