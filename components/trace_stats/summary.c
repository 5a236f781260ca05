/* The rows of all ranks, added up as they come. */
#include "stats.h"

#include <stdlib.h>
#include <string.h>

static struct total *find_total(struct summary *summary, const struct row *row)
{
    for (size_t i = 0; i < summary->total_count; i++) {
        const struct row *sum = &summary->totals[i].sum;
        if (sum->kind == row->kind && strcmp(sum->name, row->name) == 0)
            return &summary->totals[i];
    }
    struct total *totals = realloc(summary->totals, (summary->total_count + 1) * sizeof *totals);
    if (!totals)
        return NULL;
    summary->totals = totals;
    struct total *total = &totals[summary->total_count++];
    *total = (struct total){.sum.kind = row->kind, .least = INT64_MAX, .most = -1};
    memcpy(total->sum.name, row->name, sizeof row->name);
    return total;
}

static void add_to_total(struct total *total, int rank, const struct row *row)
{
    total->sum.time += row->time;
    total->sum.count += row->count;
    total->sum.bytes += row->bytes;
    total->ranks++;
    if (row->time < total->least)
        total->least = row->time;
    if (row->time > total->most) {
        total->most = row->time;
        total->rank_of_most = rank;
    }
}

bool stats_add(struct summary *summary, int rank, const struct row *rows, size_t count)
{
    summary->heard++;
    for (const struct row *row = rows; row < rows + count; row++) {
        struct total *total;
        if (row->kind == ROW_TIME) {
            summary->sums[row->index] += row->time;
            summary->ranks[rank].times[row->index] = row->time;
        } else if (row->kind == ROW_LATE_PEER) {
            if (row->index != rank && row->time > summary->ranks[row->index].awaited)
                summary->ranks[row->index].awaited = row->time;
        } else if ((total = find_total(summary, row))) {
            add_to_total(total, rank, row);
        } else {
            return false;
        }
    }
    return true;
}

static int descending(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int by_kind_then_size(const void *first, const void *second)
{
    const struct row *a = &((const struct total *)first)->sum;
    const struct row *b = &((const struct total *)second)->sum;
    if (a->kind != b->kind)
        return descending(b->kind, a->kind);
    return a->kind == ROW_CALL ? descending(a->time, b->time)
                               : descending((int64_t)a->bytes, (int64_t)b->bytes);
}

static int by_lateness(const void *first, const void *second)
{
    return descending(stats_lateness(first), stats_lateness(second));
}

void stats_sort(struct summary *summary)
{
    for (int rank = 0; rank < summary->size; rank++)
        summary->ranks[rank].rank = rank;
    qsort(summary->ranks, (size_t)summary->size, sizeof *summary->ranks, by_lateness);
    if (summary->total_count > 0)
        qsort(summary->totals, summary->total_count, sizeof *summary->totals, by_kind_then_size);
}
