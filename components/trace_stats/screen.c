/* The screen: at most 24 lines, however many ranks and calls there are. Its times are those of the
 * mean rank, unless they say otherwise. */
#include "stats.h"

#include <inttypes.h>

enum {
    CALLS_SHOWN = 8,
    RANKS_SHOWN = 3,
    TRANSPORTS_SHOWN = 4,
    /* In percent of the run: the least that is worth naming a rank, trying a parameter, and
     * changing the program for. */
    NOTICEABLE = 2,
    WORTH_TRYING = 10,
    WORTH_REWRITING = 20,
};

/* A gain below this may be the noise of starting up. */
#define LEAST_GAIN (50 * ONWARD_MILLISECOND)

struct words {
    char text[32];
};

/* Three digits of a number, in the first of four units that it is below 1000 of. */
static struct words scaled(double number, double step, const char *const units[4])
{
    struct words words;
    int unit = 0;
    for (; number >= 999.5 && unit < 3; unit++)
        number /= step;
    int decimals = unit == 0 || number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2;
    snprintf(words.text, sizeof words.text, "%.*f %s", decimals, number, units[unit]);
    return words;
}

#define TIME(time) scaled((double)(time), 1000, (const char *[]){"ns", "us", "ms", "s"}).text
#define BYTES(bytes) scaled((double)(bytes), 1024, (const char *[]){"B", "KiB", "MiB", "GiB"}).text

static int64_t mean(const struct summary *summary, enum measure measure)
{
    return summary->sums[measure] / summary->heard;
}

static double percent(int64_t part, int64_t whole)
{
    return whole > 0 ? 100.0 * (double)part / (double)whole : 0;
}

static double share(const struct summary *summary, int64_t time)
{
    return percent(time, mean(summary, ELAPSED));
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Returns how many of the totals are calls. */
static size_t show_calls(const struct summary *summary, FILE *screen)
{
    struct row rest = {0};
    size_t count = 0;
    fprintf(screen, "  %-30.30s %9s %5s %8s %8s %8s %4s\n", "call", "count", "share", "mean",
            "least", "most", "rank");
    for (; count < summary->total_count && summary->totals[count].sum.kind == ROW_CALL; count++) {
        const struct total *call = &summary->totals[count];
        int64_t time = call->sum.time / summary->heard;
        if (count >= CALLS_SHOWN) {
            rest.count += call->sum.count;
            rest.time += time;
            continue;
        }
        fprintf(screen, "  %-30.30s %9" PRIu64 " %4.0f%% %8s %8s %8s %4d\n", call->sum.name,
                call->sum.count, share(summary, time), TIME(time),
                TIME(call->ranks < summary->heard ? 0 : call->least), TIME(call->most),
                call->rank_of_most);
    }
    if (count > CALLS_SHOWN) {
        snprintf(rest.name, sizeof rest.name, "%zu more", count - CALLS_SHOWN);
        fprintf(screen, "  %-30.30s %9" PRIu64 " %4.0f%% %8s\n", rest.name, rest.count,
                share(summary, rest.time), TIME(rest.time));
    }
    return count;
}

/* How many ranks were late by at least this much. */
static int count_late(const struct summary *summary, int64_t least)
{
    int count = 0;
    while (count < summary->size && stats_lateness(&summary->ranks[count]) >= least)
        count++;
    return count;
}

static void show_late_peers(const struct summary *summary, FILE *screen)
{
    int64_t lost = mean(summary, LOST);
    int late = count_late(summary, 1 + mean(summary, ELAPSED) * NOTICEABLE / 100);
    fprintf(screen, "Lost to late peers: %s (%.0f%%)%s\n", TIME(lost), share(summary, lost),
            late || share(summary, lost) < NOTICEABLE ? "" : ", and no rank stands out");
    for (int i = 0; i < late && i < RANKS_SHOWN; i++)
        fprintf(screen, "  rank %d was late by %s\n", summary->ranks[i].rank,
                TIME(stats_lateness(&summary->ranks[i])));
    if (late > RANKS_SHOWN)
        fprintf(screen, "  %d more by up to %s\n", late - RANKS_SHOWN,
                TIME(stats_lateness(&summary->ranks[RANKS_SHOWN])));
}

static void show_transports(const struct total *transports, size_t count, FILE *screen)
{
    fprintf(screen, "Moved by all ranks:%s\n", count ? "" : " nothing");
    for (size_t i = 0; i < count && i < TRANSPORTS_SHOWN; i++) {
        const struct row *sum = &transports[i].sum;
        fprintf(screen, "  %-8.16s %9s in %" PRIu64 " transfer%s\n", sum->name, BYTES(sum->bytes),
                sum->count, plural(sum->count));
    }
}

static void show_overlap(const struct summary *summary, FILE *screen)
{
    int64_t hidden = mean(summary, HIDDEN), all = hidden + mean(summary, EXPOSED);
    if (all == 0)
        fprintf(screen, "Overlap: no transfer of %d KiB or more had time to hide\n",
                LONG_TRANSFER >> 10);
    else
        fprintf(screen,
                "Overlap: long transfers took %s, of which %.0f%% was hidden behind computing\n",
                TIME(all), percent(hidden, all));
}

/* Names the latest rank, and counts those that computed nearly as long. They must be few, and it
 * must have been late for computing, rather than within its own calls. */
static bool advise_on_balance(const struct summary *summary, FILE *screen)
{
    const struct rank_summary *latest = &summary->ranks[0];
    int64_t worst = stats_lateness(latest);
    int64_t extra_work = mean(summary, IN_CALLS) - latest->times[IN_CALLS];
    int busy = 0;
    for (int i = 0; i < summary->size; i++)
        busy += summary->ranks[i].times[IN_CALLS] < latest->times[IN_CALLS] + worst / 2;
    if (worst < LEAST_GAIN || share(summary, worst) < WORTH_TRYING ||
        worst < mean(summary, EXPOSED) || busy > (summary->size + 1) / 2 || extra_work < worst / 4)
        return false;
    /* Time without a core looks like computing, but uses no CPU. */
    if (latest->times[QUEUED] >= worst / 2 &&
        latest->times[RUNNING] - mean(summary, RUNNING) < worst / 4) {
        fprintf(screen,
                "Advice: give rank %d a core of its own: it waited for one %.0f%% of the run\n",
                latest->rank, percent(latest->times[QUEUED], latest->times[ELAPSED]));
        return true;
    }
    fprintf(screen, "Advice: give less work to rank %d", latest->rank);
    if (busy > 1)
        fprintf(screen, " and %d like it", busy - 1);
    fprintf(screen, ": others waited %.0f%% of the run\n", share(summary, worst));
    return true;
}

static void advise_on_overlap(const struct summary *summary, FILE *screen)
{
    bool helped = summary->has_helper;
    if (helped && mean(summary, HIDDEN) >= mean(summary, EXPOSED))
        return;
    int64_t exposed = mean(summary, EXPOSED);
    int64_t stood = smaller(mean(summary, RECEIVES_UNATTENDED), mean(summary, SENDS_HELD));
    int64_t by_helper = smaller(stood, exposed + mean(summary, LOST));
    int64_t by_rewriting = smaller(exposed, mean(summary, ELAPSED) - mean(summary, IN_CALLS));
    if (!helped && by_helper >= LEAST_GAIN && share(summary, by_helper) >= WORTH_TRYING)
        fputs("Advice: try --mca progress async: transfers stood still while ranks computed\n",
              screen);
    else if (by_rewriting >= LEAST_GAIN && share(summary, by_rewriting) >= WORTH_REWRITING)
        fprintf(screen, "Advice: start long sends and receives before computing%s\n",
                helped ? ", and wait after it" : "; use --mca progress async");
}

void stats_show(const struct summary *summary, FILE *screen)
{
    fprintf(screen, "Onward: %d rank%s ran for %s, %.0f%% of it in calls", summary->heard,
            plural((uint64_t)summary->heard), TIME(mean(summary, ELAPSED)),
            share(summary, mean(summary, IN_CALLS)));
    if (summary->heard < summary->size)
        fprintf(screen, "; %d more gave no figures", summary->size - summary->heard);
    fputc('\n', screen);
    size_t calls = show_calls(summary, screen);
    show_late_peers(summary, screen);
    show_transports(summary->totals + calls, summary->total_count - calls, screen);
    show_overlap(summary, screen);
    /* A rank that gave no figures would seem never to have waited. */
    if (summary->heard == summary->size && !advise_on_balance(summary, screen))
        advise_on_overlap(summary, screen);
}
