/* A plan is one rank's part in a collective, as a list of actions. An algorithm writes it once, and
 * it runs either in the calling thread or as a schedule.
 *
 * Actions start in order. The transfers between two waits are a round, and run side by side.
 *
 * No message of a plan is empty. A rank that fails sends an empty one for each send that it still
 * owes, and posts an empty receive for each that it is owed. So the failure reaches whoever depends
 * on it, nobody waits for ever, and no message stays unmatched. */
#ifndef OW_COLL_PLAN_H
#define OW_COLL_PLAN_H

#include "coll/group.h"
#include "coll/place.h"
#include "request/request.h"

#include <stdalign.h>

enum ow_verb {
    OW_SEND,    /* from `data` */
    OW_RECEIVE, /* into `data` */
    OW_MERGE,   /* receives into `data`, and combines when the round ends */
    OW_ABSORB,  /* combines each piece as it arrives, where the transport has it */
    OW_COMBINE, /* `data` with `mine`, into `to` */
    OW_COPY,    /* from `data` into `to` */
    OW_WAIT,
};

struct ow_action {
    uint8_t verb;
    bool mine_first; /* `mine` is the left operand */
    int peer;
    size_t length;
    struct ow_place data, mine, to;
};

/* A plan within the first two limits allocates nothing. */
enum { OW_INLINE_ACTIONS = 32, OW_INLINE_SCRATCH = 2048, OW_ROUND_MAX = 32 };

struct ow_plan {
    const struct onward_collective *collective;
    const char *name;
    onward_group *channel;
    int rank, size, tag;
    int status, lost_rank;
    bool crowded; /* ranks take turns on the CPUs, so each wait may cost a turn */

    struct ow_action *actions;
    size_t count, capacity, next;

    size_t transfers; /* of the round that is running */
    onward_request *requests[OW_ROUND_MAX];
    const struct ow_action *started[OW_ROUND_MAX];

    char *workspace; /* for ow_place_combine() */
    struct ow_scratch *allocated;
    size_t scratch_used;
    struct ow_action inline_actions[OW_INLINE_ACTIONS];
    alignas(max_align_t) char inline_scratch[OW_INLINE_SCRATCH];
};

/* These kinds let a block be shorter than the buffer that receives it. */
static inline bool ow_takes_short_blocks(const struct onward_collective *collective)
{
    enum onward_collective_kind kind = collective->kind;
    return kind == ONWARD_GATHERV || kind == ONWARD_SCATTERV || kind == ONWARD_ALLTOALLV;
}

/* Takes this rank's part in a collective only to tell the others that it has failed, and returns
 * `status`. The description's lengths must be right; its data is not touched. */
int ow_collective_refuse(struct ow_group *group, const struct onward_collective *collective,
                         int status);

/* Writing a plan. No call reports a failure: it stays in the plan's status, and actions are given
 * up as they are added. Actions of no length are left out. */

void ow_plan_init(struct ow_plan *plan, struct ow_group *group,
                  const struct onward_collective *collective, const char *name, int status);
/* Memory that lasts as long as the plan. At address 0, if there is none to be had. */
struct ow_place ow_plan_scratch(struct ow_plan *plan, size_t length);
void ow_plan_send(struct ow_plan *plan, int peer, struct ow_place from, size_t length);
void ow_plan_receive(struct ow_plan *plan, int peer, struct ow_place to, size_t length);
void ow_plan_copy(struct ow_plan *plan, struct ow_place from, struct ow_place to, size_t length);
void ow_plan_combine(struct ow_plan *plan, struct ow_place left, struct ow_place right,
                     struct ow_place to, size_t length);
void ow_plan_wait(struct ow_plan *plan);

/* Sets `to` to the peer's data combined with `mine`, the lower rank's on the left, by the end of
 * the round. The data lands in `spare`. If ow_plan_spare() found that it need not, `to` changes
 * while the round runs. */
void ow_plan_merge(struct ow_plan *plan, int peer, struct ow_place spare, struct ow_place mine,
                   struct ow_place to, size_t length);
struct ow_place ow_plan_spare(struct ow_plan *plan, size_t length);

/* Running a plan, with the context locked. */

void ow_plan_give_up(const struct ow_plan *plan, const struct ow_action *action);
/* Gives up the actions that have not started, and frees the plan's memory. */
void ow_plan_finish(struct ow_plan *plan);

/* Blocks until the plan has run or failed. */
void ow_plan_run(struct ow_plan *plan);

/* The state of a schedule that runs a plan starts with this. */
struct ow_runner {
    struct ow_plan plan;
    struct ow_group *group;
    onward_request round;
    size_t pending;   /* transfers of that round */
    char *error_text; /* from malloc, once a round has failed */
};

/* Starts that schedule. release(runner) runs when it ends, or fails to start. */
int ow_plan_start(struct ow_runner *runner, void (*release)(void *runner),
                  onward_request **request);

#endif
