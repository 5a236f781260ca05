/* The tracers' part in a job: their start, and bringing their results together at its end. */
#include "runtime/job.h"
#include "trace/trace.h"

#include <stdlib.h>

static bool every_rank_answers;

static bool is_complete(void *request)
{
    return onward_request_peek(request, NULL);
}

/* Other ranks depend on this one, so a callback's error is left for the end of finalize. */
static int finish(int started, onward_request **request)
{
    onward_context *context = ow_job.first.context;
    if (started != ONWARD_OK)
        return started;
    ow_enter(context);
    ow_wait_regardless(context, is_complete, *request);
    int status = ow_request_explain(*request);
    ow_request_release(*request);
    ow_leave(context);
    return status;
}

static int send_to_first(const void *data, size_t length)
{
    onward_request *request;
    return finish(onward_isend(ow_job.first.group, data, length, 0, OW_TRACE_TAG, &request),
                  &request);
}

static int receive_from(int rank, void *data, size_t capacity)
{
    onward_request *request;
    return finish(onward_irecv(ow_job.first.group, data, capacity, rank, OW_TRACE_TAG, &request),
                  &request);
}

static int take_part(int rank, onward_trace_part_fn *take, void *argument)
{
    uint64_t length;
    int status = receive_from(rank, &length, sizeof length);
    if (status != ONWARD_OK)
        return status;
    void *data = malloc(OW_MAX(length, 1));
    status = receive_from(rank, data, data ? length : 0); /* its sender waits either way */
    if (!data)
        return onward_fail(ONWARD_ERR_MEMORY, "no memory for the results of rank %d", rank);
    if (status == ONWARD_OK)
        take(rank, data, length, argument);
    free(data);
    return status;
}

static int gather(const void *data, size_t length, onward_trace_part_fn *take, void *argument)
{
    int status = ONWARD_OK;
    if (ow_job.hosts.rank == 0)
        take(0, data, length, argument);
    if (!every_rank_answers)
        return onward_fail(ONWARD_ERR_PEER_LOST,
                           "the job broke up before its results came together");
    if (ow_job.hosts.rank != 0) {
        status = send_to_first(&(uint64_t){length}, sizeof(uint64_t));
        return status == ONWARD_OK ? send_to_first(data, length) : status;
    }
    for (int rank = 1; rank < ow_job.hosts.size; rank++) {
        int taken = take_part(rank, take, argument);
        status = taken == ONWARD_OK ? status : taken;
    }
    return status;
}

int ow_start_tracing(void)
{
    static struct onward_trace_setup setup;
    setup = (struct onward_trace_setup){.rank = ow_job.hosts.rank,
                                        .size = ow_job.hosts.size,
                                        .hosts = ow_job.hosts.leaders,
                                        .world = ow_job.first.group,
                                        .gather = gather};
    if (onward_tracing()) {
        ow_trace_calls();
        /* A program that this rank starts is another job, and must not take this one's files. */
        unsetenv("ONWARD_CLI_trace");
        unsetenv("ONWARD_MCA_trace");
    }
    return ow_tracers_start(&setup);
}

void ow_finish_tracing(bool together)
{
    every_rank_answers = together;
    ow_tracers_finish();
}
