/* The likeliest cause of a hang: different collectives or roots, else a rank that has finished
 * while others need it, else a cycle of waits. */
#include "hang/report.h"

#include <stdlib.h>

enum { NOBODY = -2, CYCLE_SHOWN = 6 };

struct job {
    const struct ow_account *const *accounts;
    int size;
    struct ow_cause *cause;
    const struct ow_item *lock; /* the last one that was looked for, */
    int holder;                 /* and who has it */
};

static void name_ranks(struct ow_cause *cause, int first, int second)
{
    cause->named[0] = first;
    cause->named[1] = second;
    cause->named_count = 2;
}

/* Different collectives */

/* A rank has called this collective: it waits in it, or has sent its part. */
struct call {
    int rank;
    const struct ow_account *witness;
    const struct ow_item *item;
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_places(const struct call *a, const struct call *b)
{
    return a->item->group != b->item->group ? COMPARE(a->item->group, b->item->group)
                                            : COMPARE(a->item->tag, b->item->tag);
}

static int compare_calls(const void *left, const void *right)
{
    const struct call *a = left, *b = right;
    if (compare_places(a, b) != 0)
        return compare_places(a, b);
    if (a->item->collective != b->item->collective)
        return COMPARE(a->item->collective, b->item->collective);
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->item->kind, b->item->kind);
}

static size_t list_calls(const struct job *job, struct call *calls)
{
    size_t count = 0;
    for (int rank = 0; rank < job->size; rank++) {
        const struct ow_account *account = job->accounts[rank];
        for (const struct ow_item *item = account->items; item < account->items + account->count;
             item++)
            if (ow_is_of_collective(item) && item->tag >= 0 &&
                item->collective != ONWARD_COLLECTIVE_KINDS)
                calls[count++] = (struct call){ow_is_awaited(item) ? rank : OW_MAX(item->rank, 0),
                                               account, item};
    }
    qsort(calls, count, sizeof *calls, compare_calls);
    return count;
}

/* They are for one place in one group's order, and sorted. */
static void name_collectives(struct ow_cause *cause, const struct call *call,
                             const struct call *end)
{
    name_ranks(cause, call->rank, end[-1].rank);
    ow_append(&cause->words, "ranks called different collectives on %s: ", call->item->group_name);
    for (const struct call *first = call; first < end; first = call) {
        struct ow_ranks ranks = {0};
        for (; call < end && call->item->collective == first->item->collective; call++)
            ow_ranks_add(&ranks, call->rank);
        ow_append_ranks(&cause->words, &ranks);
        ow_append(&cause->words, " called %s%s", ow_collective_of(first->witness, first->item),
                  call < end ? ", but " : "");
    }
}

/* The same for calls of one kind. Returns whether two have different roots. */
static bool name_roots(struct ow_cause *cause, const struct call *call, const struct call *end)
{
    while (call < end && call->item->root < 0)
        call++;
    for (const struct call *other = call; other < end; other++) {
        if (other->item->root < 0 || other->item->root == call->item->root)
            continue;
        name_ranks(cause, call->rank, other->rank);
        ow_append(&cause->words,
                  "ranks gave %s different roots on %s: rank %d gave %d, but rank %d gave %d",
                  ow_collective_of(call->witness, call->item), call->item->group_name, call->rank,
                  call->item->root, other->rank, other->item->root);
        return true;
    }
    return false;
}

static bool find_different_collectives(const struct job *job)
{
    struct call *calls = calloc((size_t)job->size, sizeof *calls * 2 * OW_ITEMS_OF_A_SORT);
    size_t count = calls ? list_calls(job, calls) : 0;
    bool found = false;
    for (size_t first = 0, end = 0; first < count && !found; first = end) {
        while (end < count && compare_places(&calls[first], &calls[end]) == 0)
            end++;
        found = calls[first].item->collective != calls[end - 1].item->collective;
        if (found)
            name_collectives(job->cause, calls + first, calls + end);
        else
            found = name_roots(job->cause, calls + first, calls + end);
    }
    free(calls);
    return found;
}

/* Who waits for whom */

static bool is_same_lock(const struct ow_item *a, const struct ow_item *b)
{
    return a->rank == b->rank && a->group == b->group;
}

static int holder_of(struct job *job, const struct ow_item *lock)
{
    if (job->lock && is_same_lock(job->lock, lock))
        return job->holder;
    job->lock = lock;
    for (job->holder = 0; job->holder < job->size; job->holder++) {
        const struct ow_account *account = job->accounts[job->holder];
        for (int i = 0; i < account->count; i++)
            if (account->items[i].kind == OW_ITEM_HELD_LOCK &&
                is_same_lock(&account->items[i], lock))
                return job->holder;
    }
    return job->holder = NOBODY;
}

/* A rank that this one waits for, and one in finalize if it can. Else ONWARD_ANY_SOURCE or NOBODY.
 */
static int awaited_by(struct job *job, int rank)
{
    const struct ow_account *account = job->accounts[rank];
    int best = NOBODY;
    for (const struct ow_item *item = account->items;
         item < account->items + account->count && !account->finalizing; item++) {
        int other = !ow_is_awaited(item)         ? NOBODY
                    : item->kind == OW_ITEM_LOCK ? holder_of(job, item)
                                                 : item->rank;
        if (other >= 0 && job->accounts[other]->finalizing)
            return other;
        best = best >= 0 ? best : OW_MAX(best, other);
    }
    return best;
}

/* With `anyone`, it takes a wait for any rank to be for those in finalize. `marks` is by rank. */
static bool find_missing_ranks(struct job *job, bool anyone, bool *marks)
{
    struct ow_ranks waiting = {0}, missing = {0};
    for (int rank = 0; rank < job->size; rank++)
        marks[rank] = anyone && job->accounts[rank]->finalizing;
    for (int rank = 0; rank < job->size; rank++) {
        int other = awaited_by(job, rank);
        bool finished = other >= 0 && job->accounts[other]->finalizing;
        if (finished)
            marks[other] = true;
        if (finished || (anyone && other == ONWARD_ANY_SOURCE))
            ow_ranks_add(&waiting, rank);
    }
    for (int rank = 0; rank < job->size; rank++)
        if (marks[rank])
            ow_ranks_add(&missing, rank);
    if (waiting.count == 0 || missing.count == 0)
        return false;
    struct ow_text *words = &job->cause->words;
    name_ranks(job->cause, waiting.runs->first, missing.runs->first);
    ow_append_ranks(words, &missing);
    ow_append(words, " %s reached %s, while ", missing.count == 1 ? "has" : "have",
              ow_call_of(job->accounts[missing.runs->first]));
    ow_append_ranks(words, &waiting);
    ow_append(words, " still %s for %s", waiting.count == 1 ? "waits" : "wait",
              anyone               ? "any rank"
              : missing.count == 1 ? "it"
                                   : "them");
    return true;
}

static void name_cycle(struct job *job, int start)
{
    struct ow_text *words = &job->cause->words;
    int length = 1, second = awaited_by(job, start);
    for (int rank = second; rank != start; rank = awaited_by(job, rank))
        length++;
    name_ranks(job->cause, start, second);
    if (length == 1) {
        ow_append(words, "rank %d waits for itself", start);
    } else if (length == 2) {
        ow_append(words, "ranks %d and %d wait for each other", start, second);
    } else {
        ow_append(words, "%d ranks wait in a cycle, each for the next: ", length);
        for (int i = 0, rank = start; i < length; i++, rank = awaited_by(job, rank))
            if (i < CYCLE_SHOWN || i == length - 1)
                ow_append(words, "%s%d -> ", i > CYCLE_SHOWN ? "... -> " : "", rank);
        ow_append(words, "%d", start);
    }
}

static bool find_cycle(struct job *job)
{
    int *walks = calloc((size_t)job->size, sizeof *walks); /* which one came to each rank first */
    bool found = false;
    for (int start = 0; walks && start < job->size && !found; start++) {
        int rank = start;
        for (; rank >= 0 && !walks[rank]; rank = awaited_by(job, rank))
            walks[rank] = start + 1;
        found = rank >= 0 && walks[rank] == start + 1;
        if (found)
            name_cycle(job, rank);
    }
    free(walks);
    return found;
}

void ow_find_cause(const struct ow_account *const *accounts, int size, struct ow_cause *cause)
{
    struct job job = {accounts, size, cause};
    bool *marks = malloc((size_t)size * sizeof *marks);
    *cause = (struct ow_cause){0};
    if (!find_different_collectives(&job) && !(marks && find_missing_ranks(&job, false, marks)) &&
        !find_cycle(&job) && !(marks && find_missing_ranks(&job, true, marks)))
        ow_append(&cause->words, "every rank waits, and no message is on its way");
    free(marks);
}
