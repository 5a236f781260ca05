/* Which way a large transfer goes. The fastest depends on the processor, on where the two ranks
 * run, on whether the data was just written and on what else they are doing. So the receiver times
 * the program's own transfers, for each class of sizes.
 *
 * It keeps to one way for a run of a few samples, since the first pays for the caches that the way
 * before left behind. The next run takes the cheapest way, or now and then tries another again. */
#include "sm.h"

enum {
    SMALLEST_CLASS = 14, /* as a power of two */
    RUN_SAMPLES = 4,
    RUN_BYTES = 8 << 20, /* a sample this long is a run by itself, since no cache holds it */
    SAMPLE_TRANSFERS = 64,
    RETRY_RUNS = 32,
    RETRY_RUNS_PER_LOSS = 128,
    RETRY_RUNS_MAX = 400,
};

/* A direct copy leaves the program's own data in the other core's cache, which costs it later. */
static const float HANDICAP[WAYS] = {[BY_RING] = 1, [BY_SPLIT] = 1.15F, [BY_PULL] = 1.05F};

/* One run may raise a cost by this factor at most, so that a late peer is soon forgotten. */
static const float STEEPEST_RISE = 1.3F;

int sm_class_of(size_t length, bool shared)
{
    int class = 0;
    while (class < SIZE_CLASSES - 1 && length >> (SMALLEST_CLASS + class) > 1)
        class ++;
    return shared ? SIZE_CLASSES + class : class;
}

/* The more a way lost by, the longer it waits, so that trying costs a few hundredths of the time.
 * Early figures include page faults, so the first waits are short. */
static bool is_due(const struct costs *costs, enum way way, float loss)
{
    uint64_t waited = costs->runs - costs->tried[way];
    return (float)waited > RETRY_RUNS + RETRY_RUNS_PER_LOSS * loss || waited > RETRY_RUNS_MAX ||
           waited > 2 * costs->tried[way] + 4;
}

static enum way next_way(const struct costs *costs)
{
    enum way best = BY_RING;
    for (enum way way = 0; way < WAYS; way++) {
        if (costs->per_byte[way] == 0)
            return way;
        if (costs->per_byte[way] < costs->per_byte[best])
            best = way;
    }
    for (enum way way = 0; way < WAYS; way++)
        if (is_due(costs, way, costs->per_byte[way] / costs->per_byte[best] - 1))
            return way;
    return best;
}

static void add_sample(struct costs *costs, int64_t time, size_t bytes)
{
    float cost = HANDICAP[costs->way] * (float)(time + 1) / (float)bytes;
    if (costs->samples++ == 0 || cost < costs->least)
        costs->least = cost;
    if (costs->samples < RUN_SAMPLES && bytes < RUN_BYTES)
        return;
    float *known = &costs->per_byte[costs->way], most = *known * STEEPEST_RISE;
    *known = most > 0 && costs->least > most ? most : costs->least;
    costs->tried[costs->way] = ++costs->runs;
    costs->samples = 0;
    costs->way = next_way(costs);
}

void sm_timed_transfer_ended(struct endpoint *endpoint)
{
    struct sample *sample = &endpoint->transfers.sample;
    if (--sample->open > 0)
        return;
    add_sample(sample->costs, onward_now() - sample->start, sample->bytes);
    sample->costs = NULL;
}

static enum way measured_way(struct transfers *transfers, int class, size_t length, bool *timed)
{
    struct sample *sample = &transfers->sample;
    struct costs *costs = &transfers->costs[class];
    if (!sample->costs)
        *sample = (struct sample){.costs = costs, .start = onward_now()};
    *timed = sample->costs == costs && sample->transfers < SAMPLE_TRANSFERS;
    if (*timed) {
        sample->bytes += length;
        sample->transfers++;
        sample->open++;
    }
    return costs->way;
}

enum way sm_choose_way(struct link *link, int class, size_t length, bool *timed)
{
    struct endpoint *endpoint = link->endpoint;
    *timed = false;
    if (class < SIZE_CLASSES && !sm_kernel_copies(link))
        return BY_RING;
    if (sm_params.way)
        return (enum way)(sm_params.way - 1);
    /* Where ranks take turns on a core, whichever runs does the copy, and times say nothing. */
    if (endpoint->setup->crowded)
        return BY_SPLIT;
    /* In an exchange, two ways at once are slower than either. So one side decides for both. */
    if (link->peer < link->rank && link->their_class == class) {
        link->their_class = -1;
        return link->their_way;
    }
    /* The ring's first lap is all page faults. */
    if (bytes_of(endpoint->position) < endpoint->inbox.ring_size && length < RUN_BYTES)
        return BY_RING;
    return measured_way(&endpoint->transfers, class, length, timed);
}
