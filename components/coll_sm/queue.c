/* Running a group's operations in the order of their numbers, and waiting for other ranks. A hook
 * serves those that could not finish at once, and is active only while there are some. */
#include "coll_sm.h"

#include <stdlib.h>

enum { SPINS = 256, POLLS_PER_CHECK = 64 };

static struct operation *operation_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct operation, node);
}

/* NULL while the next has not started, as when it is nested late in a plan. */
static struct operation *next_operation(const struct team *team)
{
    struct operation *first =
        onward_list_empty(&team->queue) ? NULL : operation_of(team->queue.next);
    return first && (first->number == team->next || team->broken) ? first : NULL;
}

static void enqueue(struct operation *operation)
{
    struct team *team = operation->team;
    struct onward_list *before = &team->queue;
    while (before->prev != &team->queue && operation_of(before->prev)->number > operation->number)
        before = before->prev;
    onward_list_append(before, &operation->node);
    onward_callback_activate(team->hook, true);
}

/* Sets this thread's error text for an operation that waited in vain. */
static int explain(const struct operation *operation)
{
    const struct team *team = operation->team;
    if (operation->status == ONWARD_ERR_PEER_LOST &&
        onward_check_rank(team->group, operation->awaited_rank) == ONWARD_OK)
        onward_fail(
            ONWARD_ERR_PEER_LOST,
            "rank %d of the job gave up this %s: it lost a peer, or had an error of its own",
            onward_group_job_rank(team->group, operation->awaited_rank),
            onward_collective_name(operation->kind));
    return operation->status;
}

static void tell(const struct operation *operation, enum onward_trace_kind kind)
{
    const struct team *team = operation->team;
    size_t blocks = !operation->writes ? 0 : operation->scatters ? (size_t)team->size : 1;
    struct onward_trace_transfer transfer = {.id = (uintptr_t)operation,
                                             .purpose = ONWARD_TRACE_SHARED,
                                             .outgoing = true,
                                             .peer = -1,
                                             .status =
                                                 kind == ONWARD_TRACE_END ? operation->status : 0,
                                             .group_id = onward_group_id(team->group),
                                             .length = blocks * operation->length,
                                             .transport = "coll_sm",
                                             .reached = ONWARD_TRACE_START};
    onward_trace_tell(kind, &transfer);
}

static void complete(struct operation *operation)
{
    if (operation->team->traced)
        tell(operation, ONWARD_TRACE_END);
    int status = explain(operation);
    onward_coll_end_step(operation->plan, operation->request,
                         &(struct onward_result){status, operation->awaited_rank});
}

/* An operation with neither a plan nor a waiter stands in for one that was given up. */
static bool is_stand_in(const struct operation *operation)
{
    return !operation->plan && operation->status == ONWARD_ERR_CANCELLED;
}

static int share_breakage(void)
{
    return onward_fail(ONWARD_ERR_MEMORY, "memory ran out in an earlier collective of this group");
}

static int poll_queue(onward_callback *self, void *argument)
{
    struct team *team = argument;
    int events = 0;
    for (struct operation *operation; (operation = next_operation(team)); events++) {
        if (team->broken && !is_stand_in(operation))
            operation->status = share_breakage();
        if (!sm_can_advance(operation, ++operation->idle_polls % POLLS_PER_CHECK == 0))
            break;
        if (!operation->plan && !is_stand_in(operation))
            return events + 1;
        events += sm_advance(operation);
        if (operation->status == ONWARD_AGAIN)
            break;
        onward_list_pop(&team->queue);
        sm_finish(operation);
        if (operation->plan)
            complete(operation);
        else
            free(operation);
    }
    if (onward_list_empty(&team->queue))
        onward_callback_activate(self, false);
    return events;
}

static int arm_queue(void *argument)
{
    struct team *team = argument;
    struct operation *operation = next_operation(team);
    if (!operation)
        return ONWARD_OK;
    /* This update and the loads that follow pair with their opposites in wake_sleepers(). */
    atomic_fetch_or(&team->outboxes[operation->awaited_rank].sleepers, UINT64_C(1) << team->rank);
    return team->broken || sm_can_advance(operation, true) ? ONWARD_AGAIN : ONWARD_OK;
}

static bool is_stalled(void *argument, struct onward_stall *stall)
{
    struct team *team = argument;
    struct operation *operation = next_operation(team);
    *stall = (struct onward_stall){team->next << (PIECE_BITS + 2), team->group, ONWARD_ANY_SOURCE};
    if (!operation)
        return true;
    stall->steps += operation->written + operation->read;
    stall->rank = operation->awaited_rank;
    return !team->broken && !sm_can_advance(operation, true);
}

int sm_add_hook(struct team *team)
{
    struct onward_callback_spec spec = {
        .poll = poll_queue, .arm = arm_queue, .argument = team, .hook = true};
    int status = onward_callback_add(team->context, &spec, &team->hook);
    if (status == ONWARD_OK)
        onward_callback_vouch(team->hook, is_stalled);
    return status;
}

void sm_drop_queue(struct team *team)
{
    ONWARD_LIST_EACH (node, &team->queue)
        if (is_stand_in(operation_of(node)))
            free(operation_of(node));
}

/* Other ranks learn of it when this rank's `done` passes it. That must wait for its turn, by when
 * its plan may be gone. Without memory for a stand-in, this rank gives up all that is to come. */
static void give_up(void *argument)
{
    struct operation *operation = argument, *stand_in;
    struct team *team = operation->team;
    operation->status = ONWARD_ERR_CANCELLED;
    if (operation->number == team->next) {
        sm_finish(operation);
    } else if ((stand_in = malloc(sizeof *stand_in))) {
        *stand_in = *operation;
        stand_in->plan = NULL;
        enqueue(stand_in);
    } else {
        team->broken = true;
        sm_publish_done(team, UINT64_MAX);
    }
}

static void cancel(onward_request *request, void *argument)
{
    struct operation *operation = argument;
    (void)request;
    onward_list_remove(&operation->node);
    give_up(operation);
    complete(operation);
}

/* Returns whether that was the end of it. */
static bool try_at_once(struct operation *operation)
{
    struct team *team = operation->team;
    if (team->broken)
        operation->status = share_breakage();
    else if (operation->number == team->next)
        sm_advance(operation);
    if (operation->status != ONWARD_AGAIN)
        sm_finish(operation);
    return operation->status != ONWARD_AGAIN;
}

static int start(void *argument, onward_request **request)
{
    struct operation *operation = argument;
    if (try_at_once(operation))
        return operation->status;
    int status =
        onward_request_create(operation->team->context, cancel, operation, &operation->request);
    if (status != ONWARD_OK) {
        give_up(operation);
        return status;
    }
    *request = operation->request;
    enqueue(operation);
    return ONWARD_OK;
}

static int start_traced(void *argument, onward_request **request)
{
    struct operation *operation = argument;
    tell(operation, ONWARD_TRACE_START);
    int status = start(operation, request);
    if (!operation->request)
        tell(operation, ONWARD_TRACE_END);
    return status;
}

const struct onward_coll_step sm_step = {start, give_up}, sm_traced_step = {start_traced, give_up};

static bool can_advance(void *operation)
{
    return sm_can_advance(operation, false);
}

static bool comes_soon(struct operation *operation)
{
    for (int spin = 0; spin < SPINS && !operation->team->oversubscribed; spin++) {
        if (can_advance(operation))
            return true;
        onward_finish_look();
    }
    return false;
}

int sm_run(struct operation *operation)
{
    struct team *team = operation->team;
    while (!try_at_once(operation)) {
        if (comes_soon(operation))
            continue;
        enqueue(operation);
        onward_coll_block(team->context, can_advance, operation);
        onward_list_remove(&operation->node);
        onward_callback_activate(team->hook, !onward_list_empty(&team->queue));
    }
    return operation->status == ONWARD_OK ? ONWARD_OK : explain(operation);
}

int sm_run_traced(struct operation *operation)
{
    tell(operation, ONWARD_TRACE_START);
    int status = sm_run(operation);
    tell(operation, ONWARD_TRACE_END);
    return status;
}
