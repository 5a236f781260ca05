#include "boot/store.h"
#include "util/util.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static int out_of_memory(void)
{
    return onward_fail(ONWARD_ERR_MEMORY, "cannot hear from the job's other ranks: out of memory");
}

int onward_boot_wait(const struct onward_boot_setup *setup, bool (*done)(void *unused))
{
    onward_loop_add_users(setup->context, 1);
    int status = onward_wait_until(setup->context, done, NULL, ONWARD_FOREVER);
    onward_loop_add_users(setup->context, -1);
    return status;
}

/* Rounds */

static atomic_int fetches;

bool ow_store_is_fetching(void)
{
    return fetches > 0;
}

static bool can_fetch(const struct onward_boot *boot)
{
    return boot->size > offsetof(struct onward_boot, fetch) && boot->fetch;
}

/* The component's bytes last only until its next call, so the round takes a copy. */
static int exchange(struct ow_round *round, struct onward_blob mine)
{
    const struct ow_store *store = round->store;
    if (!store->boot->exchange)
        return onward_fail(ONWARD_ERR_STATE,
                           "the boot component needs exchange(), or publish() and fetch()");
    struct onward_blob *all = round->all = calloc((size_t)store->size, sizeof *all);
    int status = all ? store->boot->exchange(mine.data ? mine : (struct onward_blob){"", 0}, all)
                     : out_of_memory();
    if (!all || status != ONWARD_OK)
        return status;
    size_t total = 1;
    for (int rank = 0; rank < store->size; rank++)
        total += all[rank].length;
    char *copy = round->bytes = malloc(total);
    for (int rank = 0; copy && rank < store->size; copy += all[rank++].length) {
        if (all[rank].length)
            memcpy(copy, all[rank].data, all[rank].length);
        all[rank].data = copy;
    }
    return copy ? ONWARD_OK : out_of_memory();
}

int ow_round_publish(struct ow_store *store, struct onward_blob mine, struct ow_round *round)
{
    ow_round_free(round);
    *round = (struct ow_round){store, store->rounds++};
    return can_fetch(store->boot) ? store->boot->publish(round->number, mine)
                                  : exchange(round, mine);
}

int ow_round_fetch(struct ow_round *round, int rank, struct onward_blob *blob)
{
    const struct onward_boot *boot = round->store->boot;
    *blob = round->all ? round->all[rank] : (struct onward_blob){"", 0};
    if (round->all)
        return ONWARD_OK;
    if (!boot)
        return onward_fail(ONWARD_ERR_STATE, "this rank has left the job");
    fetches++;
    int status = boot->fetch(round->number, rank, blob);
    fetches--;
    free(round->bytes);
    round->bytes = status == ONWARD_OK ? (void *)blob->data : NULL;
    return status;
}

int ow_round_read(struct ow_round *round, int rank, void *head, size_t length)
{
    struct onward_blob blob;
    int status = ow_round_fetch(round, rank, &blob);
    memset(head, 0, length);
    if (status == ONWARD_OK)
        memcpy(head, blob.data, OW_MIN(blob.length, length));
    return status;
}

void ow_round_free(struct ow_round *round)
{
    free(round->all);
    free(round->bytes);
    *round = (struct ow_round){0};
}

int ow_store_fence(struct ow_store *store)
{
    struct ow_round round = {0};
    int status = ow_round_publish(store, (struct onward_blob){0}, &round);
    ow_round_free(&round);
    return status;
}

/* Summaries */

/* The records of the ranks from `first` to before `end`, of which each blob has `width`. */
struct span {
    int first, end, width;
};

static size_t size_of(struct span span, size_t record_size)
{
    return (size_t)(span.end - span.first) * record_size;
}

/* *records is from ow_sparse_alloc(), after an error too: malloc() might never give it back. */
static int gather(struct ow_round *round, struct span span, size_t record_size, char **records)
{
    char *next = *records = ow_sparse_alloc(size_of(span, record_size));
    int status = next ? ONWARD_OK : out_of_memory();
    for (int rank = span.first; next && rank < span.end && status == ONWARD_OK;
         rank += span.width) {
        size_t length = (size_t)OW_MIN(span.width, span.end - rank) * record_size;
        status = ow_round_read(round, rank, next, length);
        next += length;
    }
    return status;
}

static int summarize_alone(struct ow_round *round, int width, size_t record_size,
                           ow_summarize_fn *summarize, struct onward_blob *summary)
{
    char *records;
    struct span all = {0, round->store->size, width};
    int status = gather(round, all, record_size, &records);
    if (status == ONWARD_OK)
        status = summarize(records, round->store->size, summary);
    ow_sparse_free(records, size_of(all, record_size));
    return status;
}

static int publish_rows(struct ow_round *round, int width, size_t record_size,
                        struct ow_round *rows)
{
    struct ow_store *store = round->store;
    struct span row = {store->rank, OW_MIN(store->rank + width, store->size), 1};
    char *records = NULL;
    int status = store->rank % width ? ONWARD_OK : gather(round, row, record_size, &records);
    struct onward_blob mine = {records, records ? size_of(row, record_size) : 0};
    if (status == ONWARD_OK)
        status = ow_round_publish(store, mine, rows);
    ow_sparse_free(records, mine.length);
    return status;
}

int ow_round_summarize(struct ow_round *round, size_t record_size, ow_summarize_fn *summarize,
                       struct onward_blob *summary)
{
    struct ow_store *store = round->store;
    if (!store->large || round->all)
        return summarize_alone(round, 1, record_size, summarize, summary);
    int width = ow_row_width(store->size);
    struct ow_round later = {0};
    struct onward_blob made = {0};
    int status = publish_rows(round, width, record_size, &later);
    if (status == ONWARD_OK && store->rank == 0)
        status = summarize_alone(&later, width, record_size, summarize, &made);
    if (status == ONWARD_OK)
        status = ow_round_publish(store, made, &later);
    free((void *)made.data);
    unsigned number = later.number;
    ow_round_free(&later);
    return status == ONWARD_OK ? store->boot->fetch(number, 0, summary) : status;
}

/* Votes */

static int count_votes(const void *records, int size, struct onward_blob *summary)
{
    const struct ow_vote *votes = records;
    struct ow_tally *tally = malloc(sizeof *tally);
    if (!tally)
        return out_of_memory();
    tally->unanimous = true;
    memset(tally->first, -1, sizeof tally->first);
    for (int rank = size; rank-- > 0;) {
        tally->unanimous &= votes[rank].value == votes[0].value;
        for (int flag = 0; flag < OW_FLAGS; flag++)
            if (votes[rank].flags[flag])
                tally->first[flag] = rank;
    }
    *summary = (struct onward_blob){tally, sizeof *tally};
    return ONWARD_OK;
}

int ow_round_vote(struct ow_store *store, struct onward_blob mine, struct ow_round *round,
                  struct ow_tally *tally)
{
    struct onward_blob summary = {0};
    int status = ow_round_publish(store, mine, round);
    if (status == ONWARD_OK)
        status = ow_round_summarize(round, sizeof(struct ow_vote), count_votes, &summary);
    if (status != ONWARD_OK)
        return status;
    bool sound = summary.length == sizeof *tally;
    if (sound)
        memcpy(tally, summary.data, sizeof *tally);
    free((void *)summary.data);
    for (int flag = 0; sound && flag < OW_FLAGS; flag++)
        sound = tally->first[flag] < store->size;
    return sound ? ONWARD_OK : onward_fail(ONWARD_ERR_PROTOCOL, "rank 0 sent a malformed tally");
}

int ow_round_fetch_remark(struct ow_round *round, int rank, struct onward_blob *remark)
{
    int status = ow_round_fetch(round, rank, remark);
    size_t vote = OW_MIN(remark->length, sizeof(struct ow_vote));
    *remark = (struct onward_blob){(const char *)remark->data + vote, remark->length - vote};
    return status;
}
