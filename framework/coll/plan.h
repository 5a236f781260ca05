/* Plans, as the framework holds and runs them. Everything here needs the context locked.
 *
 * A blocking call's plan is on its stack. Any other is *kept*: it is on the heap, has a copy of
 * its description, is counted, and runs from continuations, with a request for each run. */
#ifndef OW_COLL_PLAN_H
#define OW_COLL_PLAN_H

#include "coll/position.h"
#include "coll/shape.h"
#include "request/request.h"

#include <fenv.h>
#include <stdalign.h>

/* A thread's rounding mode, and whether it flushes tiny numbers to zero. */
#ifdef FE_DFL_MODE
typedef femode_t ow_float_mode;
#define ow_get_float_mode fegetmode
#define ow_set_float_mode fesetmode
#else
typedef fenv_t ow_float_mode;
#define ow_get_float_mode fegetenv
#define ow_set_float_mode fesetenv
#endif

/* The collectives of one context. */
struct ow_collectives {
    struct ow_groups groups;
    struct ow_attachment attachment;
    onward_framework *framework;
    size_t component_count; /* up to and including basic, beyond which none would be asked */
    struct onward_list kept, spare; /* plans; a few that are done with save the next a malloc() */
    int spare_count;
    struct ow_pool runs;
    struct onward_list all_runs;
    bool oversubscribed; /* the ranks of this host outnumber their CPUs */
    bool silent;         /* no message may be sent: it is a simulation, or the context is closing */
};

static inline struct ow_collectives *ow_collectives_of(const struct ow_group *group)
{
    return ONWARD_CONTAINER(group->groups, struct ow_collectives, groups);
}

struct ow_action {
    uint8_t verb; /* enum onward_coll_verb */
    bool merges;  /* a receive that is to be combined when its round ends */
    int peer;
    size_t length;
    onward_request *request; /* from its start to the end of its round; otherwise NULL */
    union {
        struct {
            /* What is sent, received, copied or the left operand; the other operand; the result. */
            struct onward_position data, operand, to;
        };
        struct {
            const struct onward_coll_step *step;
            void *argument;
            const char *error_text; /* if its request has failed; otherwise NULL */
        };
        struct ow_plan *nested;
    };
};

/* A plan within both limits allocates nothing. */
enum { OW_INLINE_ACTIONS = 32, OW_INLINE_SCRATCH = 2048 };

struct ow_plan {
    onward_coll_plan head;
    const char *name;
    int tag;
    int writer; /* which of the group's modules is being asked */
    int flaw;   /* why it could not be written; its actions have then been given up */

    struct ow_action *actions;
    size_t count, capacity;
    size_t merges; /* in the round that is being written, if the plan is unlocked */
    bool nests;

    /* The run. */
    size_t next;               /* the first action that has not started */
    struct ow_action *round;   /* the first that has a request, or NULL */
    struct ow_action *pending; /* the requests before this one are complete */
    int status, lost_rank;
    bool has_float_mode; /* other threads may combine, so that of the starting one is kept */
    ow_float_mode float_mode;

    char *workspace; /* for ow_position_combine() */
    struct ow_scratch *allocated;
    size_t scratch_used;

    /* Only for a kept plan. */
    int references;
    int outer_tag;           /* of the plan that it is nested in, or 0 */
    struct onward_list link; /* among the context's */
    struct onward_list held; /* among those that wait, unwritten, for their group's set-up */
    int runs_given_up;       /* while it was held */
    bool nested, owns_description;
    bool borrows_arrays; /* there was no memory to copy them, so it cannot be held */
    void (*write)(void *argument, onward_coll_plan *plan); /* in place of a component */
    void *argument;
    struct ow_run *run; /* NULL unless it is running */
    struct ow_program_task combining;
    struct onward_collective collective;
    struct onward_reduction reduction;

    struct ow_action inline_actions[OW_INLINE_ACTIONS];
    alignas(max_align_t) char inline_scratch[OW_INLINE_SCRATCH];
};

static inline struct ow_plan *ow_plan_of(const onward_coll_plan *plan)
{
    return ONWARD_CONTAINER(plan, struct ow_plan, head);
}

static inline struct ow_group *ow_plan_group(const struct ow_plan *plan)
{
    return ow_group_of(plan->head.group);
}

/* plan.c */

/* Begins an empty plan. `collective` has no flags, and outlives it. */
OW_INLINE void ow_plan_init(struct ow_plan *plan, struct ow_group *group,
                            const struct onward_collective *collective, bool unlocked, int flaw)
{
    plan->head.group = &group->base;
    plan->head.collective = collective;
    plan->head.rank = group->base.rank;
    plan->head.size = group->size;
    plan->head.remote_size = group->whole.peer_count - group->size;
    plan->head.oversubscribed = ow_collectives_of(group)->oversubscribed && group->on_one_host;
    plan->head.persistent = false;
    plan->head.unlocked = unlocked;
    plan->name = NULL;
    plan->writer = 0;
    plan->flaw = flaw;
    plan->actions = plan->inline_actions;
    plan->capacity = flaw == ONWARD_OK ? OW_INLINE_ACTIONS : 0;
    plan->count = plan->merges = plan->scratch_used = 0;
    plan->nests = plan->has_float_mode = false;
    plan->workspace = NULL;
    plan->allocated = NULL;
}

static inline bool ow_has_layout(const struct onward_collective *collective)
{
    return collective->in.layout || collective->out.layout;
}

/* Before a plan is written that may combine data with a layout. */
void ow_plan_add_workspace(struct ow_plan *plan);

static inline void ow_plan_end_writing(struct ow_plan *plan)
{
    if (plan->merges > 0)
        onward_coll_wait(&plan->head);
}

/* Memory that lasts as long as the plan. NULL sets errno, and leaves the plan as it is. */
void *ow_plan_allocate(struct ow_plan *plan, size_t length);
/* Gives up what has been written and what is still to come. The error text is set. */
void ow_plan_spoil(struct ow_plan *plan, int flaw);
/* Takes over the caller's reference to `nested`. */
void ow_plan_add_nested(struct ow_plan *plan, struct ow_plan *nested);
/* Frees its memory, and releases the plans in it. */
void ow_plan_free_parts(struct ow_plan *plan);

/* execute.c */

void ow_action_give_up(const struct ow_plan *plan, const struct ow_action *action);
/* Takes a kept plan's part in one run only to tell the others that this rank has failed. */
void ow_plan_give_up(struct ow_plan *plan);
/* Blocks until the plan has run, and returns its status. */
int ow_plan_run(struct ow_plan *plan);
/* Starts a run of a kept plan, nested in `outer` unless that is NULL. On ONWARD_ERR_MEMORY the run
 * has not been given up. */
int ow_plan_start(struct ow_plan *plan, const struct ow_plan *outer, onward_request **request);
/* A plan that was held has been written, so its runs can catch up. */
void ow_plan_resume(struct ow_plan *plan);

void ow_runs_init(struct ow_collectives *collectives);
void ow_runs_report(struct ow_collectives *collectives);
void ow_runs_destroy(struct ow_collectives *collectives);

/* collective.c */

/* Makes a kept plan that is not yet written, with one reference. NULL sets the error text. */
struct ow_plan *ow_plan_keep(struct ow_group *group, const struct onward_collective *collective,
                             int flaw);
void ow_plan_release_description(struct ow_plan *plan);
void ow_plan_release(struct ow_plan *plan);

/* Takes this rank's part in a collective only to tell the others that it has failed, and returns
 * `status`. The description's lengths must be right; its data is not touched. Unlocked. */
int ow_collective_refuse(struct ow_group *group, const struct onward_collective *collective,
                         int status);

#endif
