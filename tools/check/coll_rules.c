/* The rules for coll components. Each runs as a real job, on the kinds that the component takes. */
#include "check.h"
#include "coll_trial.h"

#include <onward.h>
#include <pthread.h>
#include <string.h>

enum { WARM_UP_MAX = 10000 };

static const struct onward_coll *operations;
static onward_group *world;
static onward_context *context;

static void prepare(const void *table)
{
    operations = table;
}

/* What the component says of a group, which it is attached to for this alone. */
static struct onward_coll_module probe(onward_group *group)
{
    struct onward_coll_module module = {0};
    onward_group *copy;
    doing("attaching it to a group of %d ranks", onward_group_size(group));
    must(onward_group_dup(group, &copy), "duplicating a group");
    onward_context_lock(context);
    int status = operations->attach(copy, &module);
    if (status == ONWARD_OK && operations->size > offsetof(struct onward_coll, detach) &&
        operations->detach)
        operations->detach(module.state);
    onward_context_unlock(context);
    onward_group_free(copy);
    if (status == ONWARD_ERR_UNSUPPORTED)
        return (struct onward_coll_module){0};
    must(status, "attach()");
    return module;
}

/* Takes a group past the component's set-up. */
static void warm_up(onward_group *group, const struct onward_coll_module *module)
{
    for (unsigned i = 0; i <= module->set_up_after && i < WARM_UP_MAX; i++) {
        doing("in barrier %u, on the way to its set-up", i);
        must(onward_barrier(group), "a barrier");
    }
}

/* Joins the job, and returns which of the `wanted` kinds the component takes there. */
static uint32_t join(unsigned flags, uint32_t wanted)
{
    doing("joining the job");
    must(onward_init(flags, &world), "onward_init()");
    context = onward_group_context(world);
    must(trial_set_neighbours(world), "setting neighbours");
    struct onward_coll_module module = probe(world);
    if (!(module.kinds & wanted))
        skip("it takes no such collective on %d ranks", part.size);
    warm_up(world, &module);
    return module.kinds & wanted;
}

static void leave(void)
{
    doing("leaving the job");
    must(onward_finalize(), "onward_finalize()");
}

#define KIND(kind) (1U << (kind))
#define KINDS(first, last) (2 * KIND(last) - KIND(first))
#define EVERY_KIND KINDS(ONWARD_BARRIER, ONWARD_COLLECTIVE_KINDS - 1)
#define REDUCTIONS KINDS(ONWARD_REDUCE, ONWARD_EXSCAN)

/* Results */

/* From nothing to beyond every transport's eager limit. */
static void try_lengths(onward_group *group, uint32_t kinds, struct trial_spec spec)
{
    static const size_t lengths[] = {0, 1, 37, 600, 9001};
    for (spec.kind = 0; spec.kind < ONWARD_COLLECTIVE_KINDS; spec.kind++) {
        for (size_t i = 0; kinds & KIND(spec.kind) && i < COUNT(lengths); i++) {
            spec.words = lengths[i];
            spec.seed = scramble(spec.seed);
            doing("in a %s on %d ranks, with blocks of about %zu bytes",
                  onward_collective_name(spec.kind), onward_group_size(group), 8 * spec.words);
            const char *complaint = try_collective(group, &spec);
            if (complaint)
                fail("%s", complaint);
        }
    }
}

static void try_world(uint32_t wanted, struct trial_spec spec)
{
    uint32_t kinds = join(0, wanted);
    try_lengths(world, kinds, spec);
    leave();
}

/* Cuts the world in two at each point, with the ranks in reverse. */
static void results(void)
{
    uint32_t kinds = join(0, EVERY_KIND);
    for (int cut = 0; cut <= part.size / 2; cut++) {
        onward_group *group;
        must(onward_group_split(world, part.rank < cut, -part.rank, &group), "splitting a group");
        must(trial_set_neighbours(group), "setting neighbours");
        try_lengths(group, kinds, (struct trial_spec){.seed = (uint64_t)cut});
        onward_group_free(group);
    }
    try_lengths(world, kinds, (struct trial_spec){.seed = 99});
    leave();
}

static void in_place(void)
{
    try_world(KINDS(ONWARD_GATHER, ONWARD_EXSCAN), (struct trial_spec){.in_place = true});
}

static void order(void)
{
    uint32_t kinds = join(0, REDUCTIONS);
    try_lengths(world, kinds, (struct trial_spec){.ordered = true});
    try_lengths(world, kinds, (struct trial_spec){.ordered = true, .in_place = true});
    leave();
}

static void layouts(void)
{
    try_world(EVERY_KIND - KIND(ONWARD_BARRIER), (struct trial_spec){.layouts = true});
}

static void forms(void)
{
    try_world(EVERY_KIND, (struct trial_spec){.form = MIXED});
}

static void restart(void)
{
    try_world(EVERY_KIND, (struct trial_spec){.form = PERSISTENT});
}

static void barrier(void)
{
    join(0, KIND(ONWARD_BARRIER));
    for (int late = 0; late < 2 * part.size; late++) {
        doing("in a barrier to which rank %d comes late", late / 2);
        if (part.rank == late / 2)
            nap(3 * ONWARD_MILLISECOND);
        onward_request *request = NULL;
        arrive(0);
        must(late % 2 ? onward_barrier(world) : onward_ibarrier(world, &request), "a barrier");
        must(onward_wait(&request, NULL), "a barrier");
        if (!all_arrived(0))
            fail("it left a barrier that another rank had not entered");
    }
    leave();
}

/* Sums whose rounding depends on their order, with ranks arriving in a different one each time. */
static void same_bits(void)
{
    enum { LONGEST = 20000 };
    static double mine[LONGEST], first[LONGEST], again[LONGEST];
    join(0, KIND(ONWARD_ALLREDUCE));
    for (size_t i = 0; i < LONGEST; i++) {
        uint64_t random = scramble(i * JOB_RANKS_MAX + (size_t)part.rank);
        mine[i] = (double)(int64_t)random / (double)(scramble(random) >> 40 | 1);
    }
    for (size_t count = 20; count <= LONGEST; count *= 1000) {
        for (int round = 0; round < 6; round++) {
            onward_request *request = NULL;
            doing("summing %zu doubles", count);
            dither((uint64_t)round * JOB_RANKS_MAX + (uint64_t)part.rank);
            must(round % 2 ? onward_allreduce(world, mine, again, count, ONWARD_DOUBLE, ONWARD_SUM)
                           : onward_iallreduce(world, mine, again, count, ONWARD_DOUBLE, ONWARD_SUM,
                                               &request),
                 "an allreduce");
            must(onward_wait(&request, NULL), "an allreduce");
            if (round == 0)
                must(onward_broadcast(world, memcpy(first, again, sizeof first), sizeof first, 0),
                     "a broadcast");
            if (memcmp((char *)first, (char *)again, count * sizeof *first) != 0)
                fail("a sum of %zu doubles has other bits than %s", count,
                     round ? "it had before" : "on rank 0");
        }
    }
    leave();
}

/* Collectives that overlap, fail, or go across */

/* A collective with one word in each block. Its data lasts for the whole rule. */
struct small {
    struct onward_collective collective;
    uint64_t in[JOB_RANKS_MAX], out[JOB_RANKS_MAX];
    struct onward_buffer ins[JOB_RANKS_MAX], outs[JOB_RANKS_MAX];
    onward_coll_plan *plan;
    onward_request *request;
};

static void describe_side(struct onward_side_shape shape, uint64_t *words,
                          struct onward_buffer *room, struct onward_buffer *buffer,
                          const struct onward_buffer **list)
{
    for (int i = 0; i < shape.count; i++)
        room[i] = (struct onward_buffer){&words[i], sizeof *words};
    if (shape.blocks == ONWARD_BLOCKS_LIST)
        *list = room;
    else if (shape.blocks != ONWARD_BLOCKS_NONE)
        *buffer = (struct onward_buffer){
            words, sizeof *words * (size_t)(shape.blocks == ONWARD_BLOCKS_ALL ? shape.count : 1)};
}

static void describe(struct small *small, enum onward_collective_kind kind, int root, uint64_t seed)
{
    struct onward_collective_shape shape;
    struct onward_collective *collective = &small->collective;
    must(onward_collective_shape(world, kind, root, &shape), "asking for a shape");
    *small = (struct small){{kind, root}};
    for (size_t i = 0; i < JOB_RANKS_MAX; i++)
        small->out[i] = small->in[i] = scramble(seed * 64 + (uint64_t)part.rank * 8 + i);
    describe_side(shape.in, small->in, small->ins, &collective->in, &collective->ins);
    describe_side(shape.out, small->out, small->outs, &collective->out, &collective->outs);
    if (trial_reduces(kind))
        collective->reduction = onward_reduction_of(ONWARD_UINT64, ONWARD_SUM);
}

static enum onward_collective_kind next_kind(uint32_t kinds, enum onward_collective_kind kind)
{
    do
        kind = (kind + 1) % ONWARD_COLLECTIVE_KINDS;
    while (!(kinds & KIND(kind)));
    return kind;
}

/* Each gives what it gives alone. The group is new, so a set-up falls among them. */
static void overlap(bool persistent)
{
    enum { RUNNING = 60 };
    static struct small all[RUNNING], alone;
    uint32_t kinds = join(0, EVERY_KIND);
    onward_group *group;
    must(onward_group_dup(world, &group), "duplicating a group");
    enum onward_collective_kind kind = 0;
    doing("with %d collectives running at once", RUNNING);
    for (int i = 0; i < RUNNING; i++) {
        describe(&all[i], kind = next_kind(kinds, kind), i % part.size, (uint64_t)i);
        must(persistent ? onward_collective_init(group, &all[i].collective, &all[i].plan)
                        : onward_collective_start(group, &all[i].collective, &all[i].request),
             "starting a collective");
    }
    onward_group_free(group);
    for (int i = 0; persistent && i < RUNNING; i++) {
        struct small *small = &all[((part.rank % 2 ? RUNNING - i : i) + 7 * part.rank) % RUNNING];
        must(onward_coll_plan_start(small->plan, &small->request), "starting a plan");
        onward_coll_plan_free(small->plan);
    }
    for (int i = RUNNING; i-- > 0; headway())
        must(onward_wait(&all[i].request, NULL), "a collective");
    for (int i = 0; i < RUNNING; i++, headway()) {
        describe(&alone, all[i].collective.kind, all[i].collective.root, (uint64_t)i);
        must(onward_collective_run(world, &alone.collective), "a collective");
        if (memcmp(alone.out, all[i].out, sizeof alone.out) != 0)
            fail("a %s gave another result among others than alone",
                 onward_collective_name(alone.collective.kind));
    }
    leave();
}

static void at_once(void)
{
    overlap(false);
}

static void any_order(void)
{
    overlap(true);
}

static void across(void)
{
    onward_group *side, *inter;
    bool first = part.rank < 2;
    join(0, EVERY_KIND);
    must(onward_group_split(world, first, 0, &side), "splitting a group");
    must(onward_group_connect(side, 0, world, first ? 2 : 0, 0, &inter), "connecting two groups");
    struct onward_coll_module module = probe(inter);
    if (!module.across)
        skip("it takes nothing across an inter-group");
    uint64_t sum = 0, theirs = first ? (1U << part.size) - 4 : 3;
    struct onward_collective allreduce = {
        ONWARD_ALLREDUCE | ONWARD_ACROSS, .in = {&(uint64_t){1U << part.rank}, sizeof sum},
        .out = {&sum, sizeof sum}, .reduction = onward_reduction_of(ONWARD_UINT64, ONWARD_SUM)};
    for (unsigned i = 0; i <= module.set_up_after && i < WARM_UP_MAX; i++) {
        doing("in an allreduce across an inter-group");
        must(onward_collective_run(inter, &allreduce), "an allreduce");
        if (sum != theirs)
            fail("an allreduce across did not give the sum of the other side alone");
    }
    leave();
}

static void *take_lock(void *unused)
{
    onward_context_lock(context);
    onward_context_unlock(context);
    return unused;
}

static void add_unlocked(const void *left, const void *right, void *out, size_t count, void *state)
{
    (void)state;
    pthread_t other;
    doing("in a reduction that must run unlocked, and waits for the context's lock");
    if (pthread_create(&other, NULL, take_lock, NULL) != 0)
        fail("onward-check cannot start a thread");
    pthread_join(other, NULL);
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)out)[i] = ((const uint64_t *)left)[i] + ((const uint64_t *)right)[i];
}

static void unlocked(void)
{
    static const struct onward_reduction adding = {add_unlocked, sizeof(uint64_t), true};
    static struct small small;
    uint32_t kinds = join(ONWARD_INIT_THREADS, REDUCTIONS);
    for (unsigned i = 0; i < 2 * ONWARD_COLLECTIVE_KINDS; i++) {
        if (!(kinds & KIND(i / 2)))
            continue;
        describe(&small, i / 2, 0, 0);
        small.collective.kind |= ONWARD_UNLOCKED;
        small.collective.reduction = &adding;
        must(i % 2 ? onward_collective_run(world, &small.collective)
                   : onward_collective_start(world, &small.collective, &small.request),
             "a reduction");
        must(onward_wait(&small.request, NULL), "a reduction");
    }
    leave();
}

/* Runs each kind, with rank 1 as the root. Any of them may fail, but all must end. */
static void try_despite(uint32_t kinds, bool death)
{
    bool cancels = !death && part.rank == 2;
    static struct small small;
    for (unsigned i = 0; i < 2 * ONWARD_COLLECTIVE_KINDS; i++) {
        enum onward_collective_kind kind = i / 2;
        if (!(kinds & KIND(kind)))
            continue;
        doing("in a %s, %s", onward_collective_name(kind),
              death ? "after rank 1 died" : "which rank 2 cancels");
        describe(&small, kind, 1, 0);
        int status = i % 2 && !cancels
                         ? onward_collective_run(world, &small.collective)
                         : onward_collective_start(world, &small.collective, &small.request);
        if (cancels)
            onward_cancel(small.request);
        status = small.request ? onward_wait(&small.request, NULL) : status;
        bool needs_all = kind == ONWARD_BARRIER || kind == ONWARD_ALLREDUCE ||
                         kind == ONWARD_ALLGATHER || kind == ONWARD_BROADCAST;
        if (status == ONWARD_OK && needs_all && death)
            fail("a %s succeeded although rank 1 had died", onward_collective_name(kind));
        if (status != ONWARD_ERR_PEER_LOST && status != ONWARD_ERR_CANCELLED)
            must(status, onward_collective_name(kind));
    }
}

static void cancel(void)
{
    uint32_t kinds = join(0, EVERY_KIND);
    try_despite(kinds, false);
    try_lengths(world, kinds & -kinds, (struct trial_spec){0});
    leave();
}

static void lost_peer(void)
{
    uint32_t kinds = join(ONWARD_INIT_SURVIVE, EVERY_KIND);
    doing("waiting for the others, before rank 1 dies");
    for (arrive(0); !all_arrived(0); nap(100 * ONWARD_MICROSECOND))
        onward_progress(context);
    if (part.rank == 1)
        die();
    try_despite(kinds, true);
    doing("leaving the job, after rank 1 died");
    onward_finalize();
}

/* Transports open a few things on first use, but a leak adds one for every group. */
static void release(void)
{
    enum { GROUPS = 16 };
    struct census before;
    uint32_t kinds = join(0, EVERY_KIND);
    struct onward_coll_module module = probe(world);
    census_take(&before);
    before.descriptors += GROUPS - 2;
    before.shared_mappings += GROUPS - 2;
    for (int i = 0; i < GROUPS; i++) {
        onward_group *group;
        must(onward_group_dup(world, &group), "duplicating a group");
        warm_up(group, &module);
        try_lengths(group, kinds & -kinds, (struct trial_spec){0});
        onward_group_free(group);
    }
    expect_no_leak(&before, "freeing groups");
    expect_manners(&before, "a collective");
    leave();
}

static const struct rule rules[] = {
    {"load", NULL, 1, "loading changes nothing in the process"},
    {"results", results, 7, "results are right on 1 to 7 ranks, for any root and length"},
    {"in-place", in_place, 5, "and in place"},
    {"order", order, 5, "operations that do not commute are applied in the order of ranks"},
    {"layouts", layouts, 3, "buffers may have layouts, on some ranks only"},
    {"forms", forms, 5, "some ranks may block while others do not"},
    {"restart", restart, 3, "a persistent plan runs again on new data"},
    {"at-once", at_once, 5, "many collectives run at once, on a group that has been freed"},
    {"any-order", any_order, 3, "ranks start persistent plans in different orders"},
    {"barrier", barrier, 5, "no rank leaves a barrier before all have entered"},
    {"same-bits", same_bits, 5, "a sum has the same bits on every rank, every time"},
    {"across", across, 5, "across an inter-group, each side gets the other's data"},
    {"unlocked", unlocked, 3, "a reduction that asks for it runs with no lock held"},
    {"cancel", cancel, 5, "a rank that cancels leaves none waiting, and the group goes on"},
    {"lost-peer", lost_peer, 5, "a death leaves none waiting, and fails what needed the rank"},
    {"release", release, 3, "freed groups leave no descriptors, threads or shared memory"},
    {0},
};

const struct suite coll_suite = {&onward_coll_framework, prepare, rules, .may_be_layered = true,
                                 .needs_job = true};
