/* Which way a large transfer goes. The fastest depends on the processor, on where the two ranks
 * run, on whether the data was just written and on what else they are doing. So the receiver times
 * the program's own transfers, for each class of sizes.
 *
 * It keeps to one way for a run of a few samples, since the first pays for the caches that the way
 * before left behind. Now and then another way gets a run, and stays if that beats the run before.
 */
#include "sm.h"

enum {
    SMALLEST_CLASS = 14, /* as a power of two */
    RUN_SAMPLES = 4,
    RUN_BYTES = 8 << 20, /* a sample this long is a run by itself, since no cache holds it */
    SAMPLE_TRANSFERS = 64,
    /* The ring's first lap is all page faults, and in the next senders learn how to fill it. */
    FIRST_LAPS = 6,
    /* The more a way lost by, the longer it waits, so that trials cost about a hundredth. */
    WAIT_RUNS = 100,
    WAIT_RUNS_PER_LOSS = 200,
    WAIT_RUNS_MAX = 1000,
};

/* The ring needs no system call and leaves the program's data where it was, so it wins a tie. */
static const float MARGIN = 1.03F;

/* A run that differs by this factor from its way's winning one shows that the program has changed.
 */
static const float CHANGE = 1.25F;

static const char *const NAMES[WAYS] = {"ring", "split", "pull"};

int sm_class_of(size_t length, bool shared)
{
    int class = 0;
    while (class < SIZE_CLASSES - 1 && length >> (SMALLEST_CLASS + class) > 1)
        class ++;
    return shared ? SIZE_CLASSES + class : class;
}

static float larger(float a, float b)
{
    return a > b ? a : b;
}

static float smaller(float a, float b)
{
    return a < b ? a : b;
}

/* How many times as long `a` takes as `b`, by the measure that is less kind to it. */
static float slowdown(struct cost a, struct cost b)
{
    return larger(a.transfer / b.transfer, a.period / b.period);
}

/* Early runs include page faults, so the first waits are short. The ring's are shortest, since it
 * went first and met the coldest caches. */
static void make_wait(struct contest *contest, enum way way, float slower)
{
    float runs = smaller(WAIT_RUNS + WAIT_RUNS_PER_LOSS * larger(slower - 1, 0), WAIT_RUNS_MAX);
    float early = (way == BY_RING ? 1.0F : 8.0F) * (float)contest->runs;
    contest->due[way] = contest->runs + (uint64_t)smaller(runs, early);
}

static void judge_trial(struct contest *contest)
{
    enum way challenger = contest->way, holder = contest->holder;
    float theirs = slowdown(contest->run, contest->holders_last);
    float ours = slowdown(contest->holders_last, contest->run);
    bool wins = challenger == BY_RING ? ours * MARGIN >= 1 : theirs * MARGIN < 1;
    make_wait(contest, wins ? holder : challenger, wins ? ours : theirs);
    if (wins) {
        contest->holder = challenger;
        contest->holders_last = contest->winning = contest->run;
    }
}

static void end_run(struct contest *contest)
{
    contest->runs++;
    contest->samples = 0;
    if (contest->way != contest->holder) {
        judge_trial(contest);
    } else {
        contest->holders_last = contest->run;
        if (contest->holder != BY_RING && (slowdown(contest->run, contest->winning) > CHANGE ||
                                           slowdown(contest->winning, contest->run) > CHANGE)) {
            contest->due[BY_RING] = 0;
            contest->winning = contest->run;
        }
    }
    contest->way = contest->holder;
    for (enum way way = 0; way < WAYS && contest->way == contest->holder; way++)
        if (contest->runs >= contest->due[way])
            contest->way = way;
}

/* While the ring holds, only the last run before a trial needs timing. The transfers of those until
 * then may be pipelined. */
static uint64_t idle_runs(const struct contest *contest)
{
    uint64_t due =
        contest->due[contest->due[BY_SPLIT] < contest->due[BY_PULL] ? BY_SPLIT : BY_PULL];
    bool holds = contest->way == BY_RING && contest->holder == BY_RING;
    return holds && due > contest->runs + 1 ? due - contest->runs - 1 : 0;
}

/* Pipelined transfers never come here, and a sender may be unable to pipeline. So what the ring has
 * carried tells how many runs have gone by. */
static void count_unseen_runs(struct contest *contest, uint32_t ring_bytes)
{
    uint64_t runs = (uint32_t)(ring_bytes - contest->ring_bytes) / (RUN_SAMPLES * contest->bytes);
    contest->runs += runs < idle_runs(contest) ? runs : idle_runs(contest);
}

/* A sample is complete when the next of its class starts. */
static void start_sample(struct contest *contest, int64_t now, uint32_t ring_bytes)
{
    if (contest->bytes > 0) {
        count_unseen_runs(contest, ring_bytes);
        struct cost cost = {(float)(contest->end - contest->start + 1) / (float)contest->bytes,
                            (float)(now - contest->start + 1) / (float)contest->bytes};
        if (contest->samples++ > 0)
            cost = (struct cost){smaller(cost.transfer, contest->run.transfer),
                                 smaller(cost.period, contest->run.period)};
        contest->run = cost;
        if (contest->samples == RUN_SAMPLES || contest->bytes >= RUN_BYTES)
            end_run(contest);
    }
    contest->start = now;
    contest->ring_bytes = ring_bytes;
    contest->bytes = 0;
    contest->transfers = 0;
    contest->exchanging = false;
}

void sm_timed_transfer_ended(struct endpoint *endpoint, int class)
{
    struct contest *contest = &endpoint->transfers.contests[class];
    if (--contest->open > 0)
        return;
    contest->end = onward_now();
    contest->exchanging = !onward_list_empty(&endpoint->transfers.sending);
}

/* In an exchange, a way may end the receive early at the send's expense. */
void sm_send_ended(struct endpoint *endpoint, int class)
{
    struct contest *contest = &endpoint->transfers.contests[class];
    if (contest->exchanging)
        contest->end = onward_now();
    contest->exchanging = false;
}

static struct choice measured_way(struct contest *contest, uint32_t ring_bytes, size_t length,
                                  bool *timed)
{
    if (contest->open == 0)
        start_sample(contest, onward_now(), ring_bytes);
    *timed = contest->transfers < SAMPLE_TRANSFERS;
    if (*timed) {
        contest->bytes += length;
        contest->transfers++;
        contest->open++;
    }
    uint64_t runs = length <= (size_t)sm_params.eager_limit ? idle_runs(contest) : 0;
    bool on_trial = contest->way == BY_RING && contest->holder != BY_RING &&
                    contest->samples == 0 && contest->transfers == 1;
    return (struct choice){contest->way, (uint16_t)(runs * RUN_SAMPLES), on_trial};
}

struct choice sm_choose_way(struct link *link, int class, size_t length, bool *timed)
{
    struct endpoint *endpoint = link->endpoint;
    *timed = false;
    if ((class < SIZE_CLASSES && !sm_kernel_copies(link)) || sm_params.way == 1 + BY_RING)
        return (struct choice){BY_RING, UINT16_MAX};
    if (sm_params.way)
        return (struct choice){(enum way)(sm_params.way - 1)};
    /* Where ranks take turns on a core, whichever runs does the copy, and times say nothing. */
    if (endpoint->setup->crowded)
        return (struct choice){BY_SPLIT};
    /* In an exchange, two ways at once are slower than either. So one side decides for both. */
    if (link->peer < link->rank && link->their_class == class) {
        link->their_class = -1;
        return link->their_choice;
    }
    if (bytes_of(endpoint->position) / FIRST_LAPS < endpoint->inbox.ring_size && length < RUN_BYTES)
        return (struct choice){BY_RING};
    struct contest *contest = &endpoint->transfers.contests[class];
    enum way holder = contest->holder;
    struct choice choice = measured_way(contest, bytes_of(endpoint->position), length, timed);
    if (contest->holder != holder && endpoint->setup->verbose)
        onward_log("btl: sm finds %s fastest for %zu bytes", NAMES[contest->holder], length);
    return choice;
}
