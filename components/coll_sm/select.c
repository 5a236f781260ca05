/* Which collectives this component takes, and what each rank writes and reads in them. */
#include "coll_sm.h"

struct sm_params sm_params;

/* Where every rank reads every other's data, the most that one rank reads. */
enum { ALL_READ_ALL_MAX = 64 << 10 };
/* Between two ranks, a message is as fast as a longer copy. */
enum { PAIR_COPY_MAX = 8 << 10 };
/* Where ranks take turns, each step of a rendezvous costs one, so outboxes pay for longer. In an
 * all-to-all no turn is wasted, since each rank has other blocks to move. */
enum { OVERSUBSCRIBED_FACTOR = 16 };

/* Fills in what sm_number() does not. */
static inline __attribute__((always_inline)) void
describe(const struct team *team, const struct onward_collective *collective,
         struct operation *operation)
{
    enum onward_collective_kind kind = collective->kind;
    int rank = team->rank, size = team->size, root = collective->root;
    bool is_root = rank == root, in_place = collective->in_place;
    const struct onward_buffer *in =
        in_place || kind == ONWARD_BROADCAST ? &collective->out : &collective->in;
    operation->kind = kind;
    operation->from = onward_position_of(in);
    operation->to = onward_position_of(&collective->out);
    operation->length = in->length;
    operation->total = SIZE_MAX;
    operation->reduction = collective->reduction;
    operation->reading = collective->reduction ? READ_REDUCED : READ_EACH;
    operation->scatters =
        kind == ONWARD_SCATTER || kind == ONWARD_ALLTOALL || kind == ONWARD_REDUCE_SCATTER;
    operation->overwrites = in_place && collective->reduction;
    operation->writes = true;
    operation->trails = team->oversubscribed && (kind == ONWARD_SCAN || kind == ONWARD_EXSCAN ||
                                                 kind == ONWARD_GATHER || kind == ONWARD_REDUCE);
    operation->first = 0;
    operation->end = size;
    switch (kind) {
    case ONWARD_SCATTER:
        operation->from = onward_position_of(&collective->in);
        operation->length =
            is_root && in_place ? collective->in.length / (size_t)size : collective->out.length;
        /* fall through */
    case ONWARD_BROADCAST:
        operation->reading = READ_ONE;
        operation->writes = is_root;
        operation->first = root;
        operation->end = root + !(is_root && (in_place || kind == ONWARD_BROADCAST));
        break;
    case ONWARD_GATHER:
    case ONWARD_REDUCE:
        operation->writes = !is_root || operation->overwrites;
        operation->end = is_root ? size : 0;
        break;
    case ONWARD_SCAN:
    case ONWARD_EXSCAN:
        operation->writes = rank + 1 < size || operation->overwrites;
        operation->end = rank + (kind == ONWARD_SCAN);
        break;
    case ONWARD_ALLTOALL:
    case ONWARD_REDUCE_SCATTER:
        operation->length /= (size_t)size;
        break;
    default:
        break;
    }
    if (in_place && (kind == ONWARD_GATHER || kind == ONWARD_ALLGATHER)) {
        operation->length /= (size_t)size;
        operation->from = onward_after(operation->from, (size_t)rank * operation->length);
    }
}

static bool all_read_all_is_cheap(const struct team *team, size_t length)
{
    return team->size == 2 || length * (size_t)team->size <= ALL_READ_ALL_MAX;
}

/* An outbox costs two copies. That pays for long data only where several ranks read it, or where
 * the second copy is the reduction itself. */
static bool is_worthwhile(const struct team *team, const struct onward_collective *collective,
                          const struct operation *operation)
{
    enum onward_collective_kind kind = operation->kind;
    if (collective->lengths || !sm_fits(team, operation))
        return false;
    if (kind == ONWARD_SCAN || kind == ONWARD_EXSCAN || kind == ONWARD_ALLREDUCE)
        return all_read_all_is_cheap(team, operation->length);
    if (operation->reduction)
        return true;
    if (team->size == 2)
        return operation->length <= PAIR_COPY_MAX;
    size_t times = team->oversubscribed && kind != ONWARD_ALLTOALL ? OVERSUBSCRIBED_FACTOR : 1;
    return operation->length / times <= (size_t)sm_params.direct_limit ||
           kind == ONWARD_BROADCAST || kind == ONWARD_ALLGATHER;
}

static void add(struct team *team, onward_coll_plan *plan, struct operation *operation)
{
    struct operation *kept = (struct operation *)onward_coll_scratch(plan, sizeof *kept).at;
    sm_number(team, kept ? memcpy(kept, operation, offsetof(struct operation, team)) : operation,
              plan);
    onward_coll_add_step(plan, team->traced ? &sm_traced_step : &sm_step, kept ? kept : operation);
    onward_coll_wait(plan);
}

/* The program's own reduction may not run in a step, so it works on gathered copies, of which this
 * rank has `length` bytes each. */
static void add_reduction(struct team *team, onward_coll_plan *plan, struct operation operation,
                          size_t length)
{
    if (!plan->unlocked) {
        add(team, plan, &operation);
        return;
    }
    struct onward_position out = operation.to;
    operation.to = onward_coll_scratch(plan, operation.length * (size_t)team->size);
    operation.reading = READ_EACH;
    operation.reduction = NULL;
    operation.overwrites = false;
    add(team, plan, &operation);
    for (int rank = 1; rank < team->size; rank++) {
        struct onward_position left =
            onward_after(operation.to, (size_t)(rank - 1) * operation.length);
        struct onward_position right = onward_after(left, operation.length);
        onward_coll_combine(plan, left, right, rank + 1 < team->size ? right : out, length);
    }
}

/* Each rank reduces one block, and then all gather them. */
static bool plan_long_allreduce(struct team *team, onward_coll_plan *plan,
                                struct operation operation)
{
    size_t element = operation.reduction->element, size = (size_t)team->size;
    struct onward_position out = operation.to;
    operation.total = operation.length;
    operation.length = (operation.total / element + size - 1) / size * element;
    operation.scatters = true;
    size_t start = (size_t)team->rank * operation.length;
    size_t rest = start < operation.total ? operation.total - start : 0;
    operation.to = onward_after(out, start);
    if (!sm_fits(team, &operation))
        return false;
    add_reduction(team, plan, operation, rest < operation.length ? rest : operation.length);
    operation.from = operation.to;
    operation.to = out;
    operation.reading = READ_EACH;
    operation.reduction = NULL;
    operation.scatters = operation.overwrites = false;
    add(team, plan, &operation);
    return true;
}

static bool plan_unlocked_allreduce(struct team *team, onward_coll_plan *plan,
                                    struct operation operation)
{
    if (operation.length * (size_t)team->size > ALL_READ_ALL_MAX / 16)
        return team->size > 2 && plan_long_allreduce(team, plan, operation);
    add_reduction(team, plan, operation, operation.length);
    return true;
}

/* Persistent plans may start in any order, and turns may not. */
static bool write_plan(void *state, onward_coll_plan *plan)
{
    struct team *team = state;
    struct operation operation;
    if (!team->outboxes || plan->persistent)
        return false;
    describe(team, plan->collective, &operation);
    bool is_allreduce = operation.kind == ONWARD_ALLREDUCE;
    if (plan->unlocked && operation.reduction)
        return is_allreduce && plan_unlocked_allreduce(team, plan, operation);
    if (!is_worthwhile(team, plan->collective, &operation))
        return is_allreduce && plan_long_allreduce(team, plan, operation);
    add(team, plan, &operation);
    return true;
}

static int run(void *state, const struct onward_collective *collective)
{
    struct team *team = state;
    struct operation operation;
    if (!team->outboxes || team->next != team->planned ||
        (collective->reduction && (collective->in.layout || collective->out.layout)))
        return ONWARD_AGAIN;
    describe(team, collective, &operation);
    if (!is_worthwhile(team, collective, &operation))
        return ONWARD_AGAIN;
    sm_number(team, &operation, NULL);
    return team->traced ? sm_run_traced(&operation) : sm_run(&operation);
}

static const struct onward_param params[] = {
    {"ranks", ONWARD_PARAM_INT, &sm_params.ranks, "16", .min = 2, .max = RANKS_MAX, .level = 4,
     .help = "The largest group that it serves; each rank reads from every other"},
    {"set_up_after", ONWARD_PARAM_INT, &sm_params.set_up_after, "16", .max = INT32_MAX, .level = 5,
     .help = "How many collectives a group runs before it gets shared memory"},
    {"direct_limit", ONWARD_PARAM_SIZE, &sm_params.direct_limit, "64KiB", .level = 5,
     .help = "Among three or more ranks, a longer block that only one rank copies goes as a "
             "message; 16 times this where ranks are oversubscribed, except in an all-to-all"},
    {0},
};

static const struct onward_coll ops = {.size = sizeof ops,
                                       .attach = sm_attach,
                                       .plan = write_plan,
                                       .detach = sm_detach,
                                       .set_up = sm_set_up,
                                       .run = run};

ONWARD_COMPONENT(coll, sm) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "coll",
    .name = "sm",
    .version = PACKAGE_VERSION,
    .summary = "Collectives in shared memory, for small groups on one host",
    .priority = 40,
    .params = params,
    .ops = &ops,
};
