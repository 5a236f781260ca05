/* Plans, and the `coll` framework, whose components write them. <onward.h> gives the rules for all
 * calls, and <onward/coll.h> what a collective promises.
 *
 * A plan is one rank's part in a collective: a list of actions, which start in order. Sends,
 * receives, steps and nested collectives may take time. Those between two waits are a round, of any
 * length, and run side by side. The blocking, non-blocking and persistent forms run the same plan,
 * and ranks need not agree on which of the first two they use.
 *
 * A rank that fails gives up the rest of its plan: it sends an empty message for each send, and
 * posts an empty receive for each receive. So the failure reaches whoever depends on it, and no
 * message stays unmatched. */
#ifndef ONWARD_COLL_PLAN_H
#define ONWARD_COLL_PLAN_H

#include <onward/coll.h>
#include <onward/mca.h>

/* Positions: where data is, whether in plain memory or in the stream of a buffer with a layout. Any
 * thread may make these calls, and they cannot fail. */

struct onward_position {
    const struct onward_buffer *buffer; /* one with a layout, or NULL for plain memory */
    uintptr_t at;                       /* an offset in its stream, or an address */
};

static inline struct onward_position onward_position_at(const void *memory)
{
    struct onward_position position = {NULL, (uintptr_t)memory};
    return position;
}

/* The start of a buffer, which must outlive the position. */
static inline struct onward_position onward_position_of(const struct onward_buffer *buffer)
{
    struct onward_position start = {buffer, 0};
    return buffer->layout ? start : onward_position_at(buffer->data);
}

static inline struct onward_position onward_after(struct onward_position position, size_t bytes)
{
    position.at += bytes;
    return position;
}

static inline bool onward_same_position(struct onward_position a, struct onward_position b)
{
    return a.buffer == b.buffer && a.at == b.at;
}

/* The `length` bytes at a position, as a buffer that needs no release. */
ONWARD_API struct onward_buffer onward_buffer_at(struct onward_position position, size_t length);

/* Copies at once. The two ranges do not overlap. */
ONWARD_API void onward_position_copy(struct onward_position from, struct onward_position to,
                                     size_t length);

/* A block for each rank or neighbour: the buffers of a list, or else equal parts of one. */
struct onward_coll_blocks {
    const struct onward_buffer *list;
    struct onward_position all;
    size_t each;
};

static inline struct onward_coll_blocks onward_blocks_of(const struct onward_buffer *list,
                                                         const struct onward_buffer *all, int count)
{
    struct onward_coll_blocks blocks = {list, onward_position_of(all),
                                        count ? all->length / (size_t)count : 0};
    return blocks;
}

static inline struct onward_position onward_block_at(const struct onward_coll_blocks *blocks,
                                                     int index)
{
    return blocks->list ? onward_position_of(&blocks->list[index])
                        : onward_after(blocks->all, blocks->each * (size_t)index);
}

static inline size_t onward_block_length(const struct onward_coll_blocks *blocks, int index)
{
    return blocks->list ? blocks->list[index].length : blocks->each;
}

/* What a plan's writer may read. All of it lasts as long as the plan. */
struct onward_coll_plan {
    onward_group *group;
    const struct onward_collective *collective; /* checked, and without the flags of its kind */
    int rank, size;
    int remote_size;     /* above 0 for ONWARD_ACROSS, where peers are ranks of the other side */
    bool oversubscribed; /* its ranks take turns on one host's CPUs, so a round costs a turn */
    bool persistent;     /* it may run again, and ranks may start such plans in different orders */
    bool unlocked;       /* ONWARD_UNLOCKED: only onward_coll_combine() and _merge() may reduce */
};

/* Writing a plan. Only its writer makes these calls, and it touches no data of the collective's.
 *
 * None reports a failure. That stays in the plan, and the writer goes on to its end, since each
 * later action must still be given up. An action of no length is left out, so a send and its
 * receive agree on being empty. They agree on the length too, but a receive of a gatherv, scatterv
 * or alltoallv may be longer. Messages between two ranks match in order. */

/* Memory that lasts as long as the plan, aligned for any type; at address 0 if there is none. */
ONWARD_API struct onward_position onward_coll_scratch(onward_coll_plan *plan, size_t length);

/* Makes one stream of `count` blocks, so that a run of them can travel as one message, and returns
 * its start. That is plain memory if they lie end to end there. `order` lists the blocks, or is
 * NULL for their own order; it and their list last as long as the plan. Unless `starts` is NULL, it
 * gets where each block of a list starts in the stream, and then the end; or NULL for equal blocks.
 */
ONWARD_API struct onward_position onward_coll_chain(onward_coll_plan *plan,
                                                    const struct onward_coll_blocks *blocks,
                                                    const int *order, int count,
                                                    const size_t **starts);

ONWARD_API void onward_coll_send(onward_coll_plan *plan, int peer, struct onward_position from,
                                 size_t length);
ONWARD_API void onward_coll_receive(onward_coll_plan *plan, int peer, struct onward_position to,
                                    size_t length);
/* Ends a round. A plan ends with one anyway. */
ONWARD_API void onward_coll_wait(onward_coll_plan *plan);

/* These two are done as soon as the plan gets to them. A copy onto itself is left out. */
ONWARD_API void onward_coll_copy(onward_coll_plan *plan, struct onward_position from,
                                 struct onward_position to, size_t length);
/* Applies the collective's reduction. `to` may be `left` or `right`. */
ONWARD_API void onward_coll_combine(onward_coll_plan *plan, struct onward_position left,
                                    struct onward_position right, struct onward_position to,
                                    size_t length);

/* Receives into `spare`, and at the end of the round sets `to` to that combined with `mine`, the
 * lower rank's data on the left. A spare from onward_coll_spare() may be no memory at all: each
 * piece is then combined where the transport holds it, and `to` changes during the round. */
ONWARD_API void onward_coll_merge(onward_coll_plan *plan, int peer, struct onward_position spare,
                                  struct onward_position mine, struct onward_position to,
                                  size_t length);
ONWARD_API struct onward_position onward_coll_spare(onward_coll_plan *plan, size_t length);

/* Runs another collective as part of the round, planned by the components of `group`: a subgroup,
 * or the plan's own group, for which only those of lower priority are asked. All ranks of `group`
 * nest it, in the same order. The description is copied, and nothing in it is released. In an
 * `unlocked` plan a round nests one reduction at most, or two threads might run its function. */
ONWARD_API void onward_coll_nest(onward_coll_plan *plan, onward_group *group,
                                 const struct onward_collective *collective);

/* An action of the writer's own, such as work in shared memory. Each time the plan runs, exactly
 * one of the two is called, as a callback. */
struct onward_coll_step {
    /* Returns ONWARD_OK or the plan's error. If the step has not finished, it sets *request to one
     * that the round then waits for, may cancel, and frees: see onward_request_create(). To poll a
     * flag and still sleep, complete it from a hook that has a gate and an arm(). */
    int (*start)(void *argument, onward_request **request);
    /* Optional: this rank has failed, and the ranks that depend on the step must be told. */
    void (*give_up)(void *argument);
};

/* `step` is static. If memory has run out, give_up() is called at once. */
ONWARD_API void onward_coll_add_step(onward_coll_plan *plan, const struct onward_coll_step *step,
                                     void *argument);

/* Completes a step's request, as onward_request_complete() does. An error keeps this thread's error
 * text, for whoever waits for the collective. */
ONWARD_API void onward_coll_end_step(onward_coll_plan *plan, onward_request *request,
                                     const struct onward_result *result);

/* For a step of a plan that is not `unlocked`: what onward_coll_combine() does, at once, and with
 * the rounding mode of the thread that started the plan. */
ONWARD_API void onward_coll_combine_now(onward_coll_plan *plan, struct onward_position left,
                                        struct onward_position right, struct onward_position to,
                                        size_t length);

/* Makes a persistent plan of the program's own, as onward_collective_init() does of a component's.
 * write(argument, plan) runs once, as a callback, perhaps after this returns. `reduction` may be
 * NULL; it is copied, and released with the plan. ONWARD_ERR_MEMORY. */
ONWARD_API int onward_coll_plan_create(onward_group *group,
                                       const struct onward_reduction *reduction,
                                       void (*write)(void *argument, onward_coll_plan *plan),
                                       void *argument, onward_coll_plan **plan);

/* Components
 *
 * On a group's first collective each component is attached, in order of priority, and each
 * collective goes to the first that takes it; `basic` takes all. Every rank must come to the same
 * choice, so it may rest on the group, the parameters, the kind, the root, the reduction and
 * lengths that all ranks know; not on addresses, layouts or timing. */

/* A component's part in one group. It starts zeroed. */
struct onward_coll_module {
    void *state;           /* passed to the other operations */
    uint32_t kinds;        /* 1 << kind, for each kind that it may take */
    bool across;           /* it knows ONWARD_ACROSS; no other is kept for an inter-group */
    unsigned set_up_after; /* so many collectives, or before the group's first persistent one */
};

/* attach() and plan() are required. All run with the context locked, and only run() may block.
 * Calls for different contexts may come at the same time. */
struct onward_coll {
    size_t size;
    /* Cheap, and sends nothing. ONWARD_ERR_UNSUPPORTED steps aside; any other error ends the
     * collective on this rank alone, so leave what may fail to set_up(). */
    int (*attach)(onward_group *group, struct onward_coll_module *module);
    /* Writes the plan and returns true, or adds nothing and returns false. It is called in the
     * order in which the group's collectives were started, before set_up() too. */
    bool (*plan)(void *state, onward_coll_plan *plan);
    /* The group and its plans are gone, or the context is closing. Other ranks may be anywhere. */
    void (*detach)(void *state);
    /* Writes a plan that all ranks run once, at the same point, and for which the group's later
     * collectives are held back. If the plan fails, so do they; so let the ranks agree, in nested
     * collectives, on whether to do without what some could not get. */
    void (*set_up)(void *state, onward_coll_plan *plan);
    /* A short cut for a blocking call, offered to the first component that takes the kind, unless
     * it is `unlocked`. Other ranks may be running the plan, so it does what that would, which
     * must then have steps alone, and returns the status; or it does nothing and returns
     * ONWARD_AGAIN. The collective is released for it. */
    int (*run)(void *state, const struct onward_collective *collective);
};

ONWARD_API const struct onward_framework_spec onward_coll_framework;

/* For run(): blocks as onward_wait_until() does, but leaves a callback's error for later. */
ONWARD_API void onward_coll_block(onward_context *context, bool (*done)(void *argument),
                                  void *argument);

/* Makes a group of the listed ranks of `parent`, or of this side of it, with no message; NULL if
 * this rank is not listed. Every rank of `parent` calls it at the same point, as in set_up(), with
 * lists that are equal or share no rank. A group has at most eight subgroups, and so has each of
 * those, but theirs have none. Give it to onward_group_free(). ONWARD_ERR_RANK, _ARGUMENT,
 * _MEMORY. */
ONWARD_API int onward_coll_subgroup(onward_group *parent, int count, const int *ranks,
                                    onward_group **subgroup);

/* Reading plans, as a test does */

/* Gives a context from onward_context_create() a world in which this process is `rank` of `size`.
 * `hosts` has the lowest rank of each rank's host, and outlives the context, which owns the world.
 * It serves for onward_collective_init() alone: no plan runs, that of a set_up() neither. Errors as
 * for onward_framework_open(), and ONWARD_ERR_STATE if the context has a world. */
ONWARD_API int onward_coll_simulate(onward_context *context, int rank, int size, const int *hosts,
                                    onward_group **world);

enum onward_coll_verb {
    ONWARD_COLL_SEND,
    ONWARD_COLL_RECEIVE,
    ONWARD_COLL_ABSORB, /* a merge without spare memory; any other reads as a receive */
    ONWARD_COLL_NEST,
    ONWARD_COLL_STEP,
    ONWARD_COLL_COMBINE,
    ONWARD_COLL_COPY,
    ONWARD_COLL_WAIT,
};

struct onward_coll_action {
    enum onward_coll_verb verb;
    int peer; /* in the plan's group */
    size_t length;
    const onward_coll_plan *nested;
};

/* Reads action `index` of a plan that is not running; false past the last. */
ONWARD_API bool onward_coll_plan_read(const onward_coll_plan *plan, size_t index,
                                      struct onward_coll_action *action);

#endif
