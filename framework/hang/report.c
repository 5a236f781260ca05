/* The report of a hang: its cause in one line, and then the ranks, with those that are alike folded
 * together. Ranks are those of the job. */
#include "hang/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A larger job folds ranks that differ only in their peers, tags and lengths. */
enum { SMALL_JOB = 8, FOLDS_MAX = 16, PROCESSES_MAX = 32 };

/* Words */

void ow_append(struct ow_text *text, const char *format, ...)
{
    size_t length = strlen(text->bytes);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->bytes + length, sizeof text->bytes - length, format, arguments);
    va_end(arguments);
}

void ow_ranks_add(struct ow_ranks *ranks, int rank)
{
    struct ow_rank_run *last = ranks->run_count ? &ranks->runs[ranks->run_count - 1] : NULL;
    if (ranks->count > 0 && rank == ranks->highest)
        return;
    ranks->count++;
    ranks->highest = rank;
    if (last && last->last + 1 == rank)
        last->last = rank;
    else if (ranks->run_count < OW_RUNS_MAX)
        ranks->runs[ranks->run_count++] = (struct ow_rank_run){rank, rank};
}

void ow_append_ranks(struct ow_text *text, const struct ow_ranks *ranks)
{
    int left = ranks->count;
    ow_append(text, left == 1 ? "rank" : "ranks");
    for (const struct ow_rank_run *run = ranks->runs; run < ranks->runs + ranks->run_count; run++) {
        ow_append(text, run == ranks->runs ? " %d" : ", %d", run->first);
        if (run->last > run->first)
            ow_append(text, run->last == run->first + 1 ? ", %d" : "-%d", run->last);
        left -= run->last - run->first + 1;
    }
    if (left > 0)
        ow_append(text, " and %d more", left);
}

const char *ow_call_of(const struct ow_account *account)
{
    return *account->site.call ? account->site.call : account->finalizing ? "finalize" : "a wait";
}

const char *ow_collective_of(const struct ow_account *account, const struct ow_item *item)
{
    if (item->blocking && strncmp(account->site.call, "MPI", 3) == 0)
        return account->site.call;
    if (item->collective == ONWARD_COLLECTIVE_KINDS)
        return "a collective";
    return ow_front() ? ow_front()->name_collective(item->collective)
                      : onward_collective_name(item->collective);
}

static void append_rank(struct ow_text *text, int rank)
{
    if (rank == ONWARD_ANY_SOURCE)
        ow_append(text, "any rank");
    else
        ow_append(text, "rank %d", rank);
}

static void append_envelope(struct ow_text *text, const struct ow_item *item)
{
    append_rank(text, item->rank);
    if (item->tag == ONWARD_ANY_TAG)
        ow_append(text, " with any tag on %s", item->group_name);
    else
        ow_append(text, " with tag %d on %s", item->tag, item->group_name);
    if (item->group_rank != item->rank)
        ow_append(text, " (where that is rank %d)", item->group_rank);
}

static void append_collective(struct ow_text *text, const struct ow_account *account,
                              const struct ow_item *item)
{
    ow_append(text, "%s", ow_collective_of(account, item));
    if (item->root >= 0)
        ow_append(text, " with root %d", item->root);
    if (item->tag >= 0)
        ow_append(text, ", collective %d", item->tag);
    ow_append(text, " on %s", item->group_name);
}

static void append_item(struct ow_text *text, const struct ow_account *account,
                        const struct ow_item *item)
{
    static const char *const misses[OW_MISSES] = {
        [OW_MISS_NONE] = ", which no receive asks for",
        [OW_MISS_TAG] = ", which would match but for its tag",
        [OW_MISS_SOURCE] = ", which would match but for its source",
        [OW_MISS_GROUP] = ", which would match but for its ",
    };
    switch (item->kind) {
    case OW_ITEM_RECEIVE:
        ow_append(text, "waits for a message from ");
        append_envelope(text, item);
        break;
    case OW_ITEM_SEND:
    case OW_ITEM_STARVED_SEND:
        ow_append(text, "waits for a receive of the %" PRIu64 " bytes that it sends to ",
                  item->length);
        append_envelope(text, item);
        if (item->kind == OW_ITEM_STARVED_SEND)
            ow_append(text, "; the receiver's budget for early messages is spent");
        break;
    case OW_ITEM_COLLECTIVE:
        ow_append(text, "waits in ");
        append_collective(text, account, item);
        break;
    case OW_ITEM_WINDOW:
        ow_append(text, "waits on a window for ");
        append_rank(text, item->rank);
        break;
    case OW_ITEM_LOCK:
    case OW_ITEM_HELD_LOCK:
        ow_append(text, "%s the lock of rank %d's part of a window",
                  item->kind == OW_ITEM_LOCK ? "waits for" : "holds", item->rank);
        break;
    case OW_ITEM_MESSAGE:
        ow_append(text, "has a message of %" PRIu64 " bytes from ", item->length);
        append_envelope(text, item);
        ow_append(text, "%s", misses[item->miss]);
        if (item->miss == OW_MISS_GROUP)
            ow_append(text, ow_front() ? "communicator" : "group");
        break;
    default:
        ow_append(text, "has rank %d's part of ", item->rank);
        append_collective(text, account, item);
    }
}

/* Folding */

struct fold {
    const struct ow_account *example;
    struct ow_ranks ranks;
    bool varies;
};

enum likeness { UNLIKE, ALIKE, SAME };

static enum likeness compare_items(const struct ow_item *a, const struct ow_item *b)
{
    if (a->kind != b->kind || a->miss != b->miss || a->collective != b->collective ||
        strcmp(a->group_name, b->group_name) != 0)
        return UNLIKE;
    /* Whom it waits for within a collective is the algorithm's affair. */
    if (a->kind == OW_ITEM_COLLECTIVE)
        return a->tag != b->tag ? UNLIKE : a->root == b->root ? SAME : ALIKE;
    return a->rank == b->rank && a->group_rank == b->group_rank && a->tag == b->tag &&
                   a->length == b->length
               ? SAME
               : ALIKE;
}

static enum likeness compare(const struct ow_account *a, const struct ow_account *b)
{
    if (a->count != b->count || a->finalizing != b->finalizing || strcmp(a->doubt, b->doubt) != 0 ||
        strcmp(a->site.call, b->site.call) != 0 || strcmp(a->site.caller, b->site.caller) != 0)
        return UNLIKE;
    enum likeness likeness = a->unlisted == b->unlisted ? SAME : ALIKE;
    for (int i = 0; i < a->count; i++) {
        enum likeness of_item = compare_items(&a->items[i], &b->items[i]);
        likeness = OW_MIN(likeness, of_item);
    }
    return likeness;
}

struct folds {
    struct fold at[FOLDS_MAX];
    int count;
    struct ow_ranks rest;
};

/* Begins a new one if need be. NULL if there is no room for that. */
static struct fold *fold_for(struct folds *folds, const struct ow_account *account, int job_size)
{
    for (struct fold *fold = folds->at; fold < folds->at + folds->count; fold++) {
        enum likeness likeness = compare(fold->example, account);
        if (likeness == SAME || (likeness == ALIKE && job_size > SMALL_JOB)) {
            fold->varies |= likeness != SAME;
            return fold;
        }
    }
    if (folds->count == FOLDS_MAX)
        return NULL;
    folds->at[folds->count].example = account;
    return &folds->at[folds->count++];
}

static int by_first_rank(const void *left, const void *right)
{
    return ((const struct fold *)left)->ranks.runs->first -
           ((const struct fold *)right)->ranks.runs->first;
}

/* The ranks that the cause names get a place first, and are the examples. */
static void fold_ranks(struct folds *folds, const struct ow_account *const *accounts, int size,
                       const struct ow_cause *cause)
{
    for (int i = 0; i < cause->named_count; i++)
        fold_for(folds, accounts[cause->named[i]], size);
    for (int rank = 0; rank < size; rank++) {
        struct fold *fold = fold_for(folds, accounts[rank], size);
        ow_ranks_add(fold ? &fold->ranks : &folds->rest, rank);
    }
    qsort(folds->at, (size_t)folds->count, sizeof *folds->at, by_first_rank);
}

static void log_fold(const struct fold *fold)
{
    const struct ow_account *account = fold->example;
    struct ow_text text = {""};
    ow_append_ranks(&text, &fold->ranks);
    ow_append(&text, " %s in %s", fold->ranks.count == 1 ? "is" : "are", ow_call_of(account));
    if (*account->site.caller)
        ow_append(&text, ", called at %s", account->site.caller);
    onward_log("  %s", text.bytes);

    char subject[32] = "each";
    if (fold->varies || fold->ranks.count == 1)
        snprintf(subject, sizeof subject, fold->varies ? "rank %d, for one," : "it", account->rank);
    for (int awaited = 1; awaited >= 0; awaited--) {
        for (int i = 0; i < account->count; i++) {
            if (ow_is_awaited(&account->items[i]) != awaited)
                continue;
            text = (struct ow_text){""};
            append_item(&text, account, &account->items[i]);
            onward_log("    %s %s", subject, text.bytes);
        }
        if (awaited && account->unlisted)
            onward_log("    %s waits for %" PRIu32 " more", subject, account->unlisted);
    }
    if (*account->doubt)
        onward_log("    %s %s", subject, account->doubt);
}

static void log_process(const struct ow_account *account)
{
    onward_log("  rank %d is on %s: gdb -p %d", account->rank, account->host, account->pid);
}

static void log_processes(const struct ow_account *const *accounts, int size,
                          const struct folds *folds)
{
    onward_log("the job now waits for a debugger, and will not end by itself");
    for (int rank = 0; size <= PROCESSES_MAX && rank < size; rank++)
        log_process(accounts[rank]);
    for (int i = 0; size > PROCESSES_MAX && i < folds->count; i++)
        log_process(folds->at[i].example);
}

bool ow_report_hang(const struct ow_account *const *accounts, int size, bool for_debugger)
{
    struct ow_cause cause;
    struct folds folds = {0};
    int doubter = 0;
    while (doubter < size && !*accounts[doubter]->doubt)
        doubter++;
    ow_find_cause(accounts, size, &cause);
    if (doubter == size)
        onward_log("deadlock: %s", cause.words.bytes);
    else
        onward_log("the job may be stuck: %s", cause.words.bytes);
    fold_ranks(&folds, accounts, size, &cause);
    for (int i = 0; i < folds.count; i++)
        log_fold(&folds.at[i]);
    if (folds.rest.count > 0) {
        struct ow_text text = {""};
        ow_append_ranks(&text, &folds.rest);
        onward_log("  not shown: %s", text.bytes);
    }
    if (doubter < size)
        onward_log("the job runs on, since rank %d %s", doubter, accounts[doubter]->doubt);
    else if (for_debugger)
        log_processes(accounts, size, &folds);
    return doubter == size;
}
