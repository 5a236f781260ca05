/* Leaving a job: drain, fence, join the helpers, say goodbye, close, unload. */
#include "coll/world.h"
#include "runtime/job.h"

#include <onward/runtime.h>
#include <onward/segment.h>
#include <stdio.h>
#include <stdlib.h>

/* Waits drive context 0, and a peer may still need something from one of the others. */
static int drive_further_contexts(onward_callback *self, void *unused)
{
    (void)self;
    (void)unused;
    int events = 0;
    for (struct ow_world *world = ow_job.worlds; world != &ow_job.first; world = world->next)
        events += ow_events(ow_job.first.context, onward_progress(world->context));
    return events;
}

static bool drained(void *unused)
{
    (void)unused;
    bool all = true;
    for (struct ow_world *world = ow_job.worlds; world && all; world = world->next) {
        ow_enter(world->context);
        all = ow_messenger_drained(world->messenger);
        ow_unlock(world->context);
    }
    return all;
}

static bool met_or_bereaved(void *barrier)
{
    return onward_request_peek(barrier, NULL) || ow_job.first.messenger->lost_count > 0;
}

/* The launcher's fence may miss a dead rank; messages find it. */
static int meet_by_messages(void)
{
    onward_context *context = ow_job.first.context;
    onward_request *barrier;
    int status = ow_start_finalize_barrier(ow_job.first.group, &barrier);
    if (status != ONWARD_OK)
        return status;
    ow_enter(context);
    ow_wait_regardless(context, met_or_bereaved, barrier);
    status = onward_request_peek(barrier, NULL)
                 ? onward_wait(&barrier, NULL)
                 : ow_explain_loss(ow_job.first.messenger, ONWARD_ANY_SOURCE);
    ow_leave(context);
    return status;
}

static void set_leaving(bool leaving)
{
    for (struct ow_world *world = ow_job.worlds; world; world = world->next) {
        ow_enter(world->context);
        world->messenger->leaving = leaving;
        ow_unlock(world->context);
    }
}

static int fence(void)
{
    struct onward_blob *all = calloc((size_t)ow_job.hosts.size, sizeof *all);
    const struct onward_boot *boot = ow_job.boot;
    set_leaving(true);
    int status = all ? boot->exchange((struct onward_blob){"", 0}, all)
                     : onward_fail_errno("cannot finalize");
    set_leaving(status == ONWARD_OK);
    free(all);
    return status;
}

/* With a rank gone there is no barrier to be had, so the survivors each hear from each. */
static void meet_survivors(void)
{
    for (int rank = 0; rank < ow_job.hosts.size; rank++)
        onward_send(ow_job.first.group, NULL, 0, rank, OW_FAREWELL_TAG);
    for (int rank = 0; rank < ow_job.hosts.size; rank++)
        onward_recv(ow_job.first.group, NULL, 0, rank, OW_FAREWELL_TAG, NULL);
}

static int meet(void)
{
    onward_context *context = ow_job.first.context;
    int status = ONWARD_OK;
    if (ow_job.worlds != &ow_job.first)
        status = onward_callback_add(context,
                                     &(struct onward_callback_spec){.poll = drive_further_contexts},
                                     &ow_job.driver);
    if (status != ONWARD_OK)
        return status;
    ow_enter(context);
    ow_wait_regardless(context, drained, NULL);
    ow_leave(context);
    status = meet_by_messages();
    return status == ONWARD_OK ? fence() : status;
}

void ow_world_free(struct ow_world *world)
{
    onward_context_destroy(world->context);
    if (world != &ow_job.first)
        free(world);
}

static void dismantle(bool finalized)
{
    onward_callback_remove(ow_job.driver);
    if (ow_job.first.context)
        ow_context_stop(ow_job.first.context);
    const struct onward_boot *boot = atomic_exchange(&ow_job.boot, NULL);
    if (boot)
        boot->leave(finalized);
    for (struct ow_world *world = ow_job.worlds, *next; world && world != &ow_job.first;
         world = next) {
        next = world->next;
        ow_world_free(world);
    }
    ow_world_free(&ow_job.first);
    onward_host_leave();
    free(ow_job.hosts.leaders);
    free(ow_job.lost);
    onward_framework_close(ow_job.btl_framework);
    onward_framework_close(ow_job.message_framework);
    onward_framework_close(ow_job.boot_framework);
    ow_job.state = OW_JOB_ENDED;
}

int onward_finalize(void)
{
    if (ow_job.state != OW_JOB_RUNNING) {
        if (ow_job.state == OW_JOB_FAILED)
            dismantle(false);
        return ONWARD_OK;
    }
    ow_enter(ow_job.first.context);
    bool in_callback = ow_in_callback(ow_job.first.context);
    ow_unlock(ow_job.first.context);
    if (in_callback)
        return ow_refuse_wait();

    int status = meet();
    char text[OW_ERROR_MAX];
    snprintf(text, sizeof text, "%s", onward_last_error());
    bool survived = status == ONWARD_ERR_PEER_LOST && ow_job.boot_setup.survive;
    if (survived)
        meet_survivors();
    dismantle(status == ONWARD_OK || survived);
    return status == ONWARD_OK ? status : onward_fail(status, "finalize: %s", text);
}
