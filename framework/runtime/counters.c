/* The counters' table. Each row names a word that a layer keeps anyway, or adds to on a slow path,
 * so a message pays nothing for being counted. */
#include "runtime/job.h"

#include <onward/inspect.h>

enum owner { CONTEXT, PEERS, MESSENGER };

#define WORD_OF(owner, type, field) owner, offsetof(type, field), sizeof((type *)NULL)->field
#define OF_CONTEXT(field) WORD_OF(CONTEXT, onward_context, field)
#define OF_PEERS(field) WORD_OF(PEERS, struct ow_peers, field)
#define OF_MESSENGER(field) WORD_OF(MESSENGER, struct ow_messenger, field)

static const struct row {
    struct onward_counter counter;
    enum owner owner;
    size_t offset, width;
} rows[] = {
    {{"progress_passes", ONWARD_COUNTER_EVENTS, 4, "Passes that have polled the transports"},
     OF_CONTEXT(passes)},
    {{"progress_events", ONWARD_COUNTER_EVENTS, 4, "Events that passes have found"},
     OF_CONTEXT(events)},
    {{"progress_helper_events", ONWARD_COUNTER_EVENTS, 2, "Events that a helper has found"},
     OF_CONTEXT(helper_events)},
    {{"progress_yields", ONWARD_COUNTER_EVENTS, 2, "Times that a wait has yielded the CPU"},
     OF_CONTEXT(yields)},
    {{"progress_sleeps", ONWARD_COUNTER_EVENTS, 2, "Times that a wait has gone to sleep"},
     OF_CONTEXT(sleeps)},
    {{"progress_sleep_time", ONWARD_COUNTER_TIME, 1, "The length of the sleeps that have ended"},
     OF_CONTEXT(slept)},
    {{"progress_pending", ONWARD_COUNTER_LEVEL, 2, "Operations that a helper could advance"},
     OF_CONTEXT(work)},
    {{"message_unexpected", ONWARD_COUNTER_LEVEL, 1, "Messages that wait for their receives"},
     OF_MESSENGER(unexpected.count)},
    {{"message_posted", ONWARD_COUNTER_EVENTS, 2, "Receives that came before their messages"},
     OF_MESSENGER(posted.next_order)},
    {{"message_budget", ONWARD_COUNTER_SIZE, 3, "Room for unexpected messages, with any growth"},
     OF_PEERS(budget.total)},
    {{"btl_bulk_receives", ONWARD_COUNTER_EVENTS, 4, "Receives offered to a transport's bulk path"},
     OF_PEERS(bulk_ids)},
    {{"btl_failed_peers", ONWARD_COUNTER_EVENTS, 2, "Peers that have failed"},
     OF_PEERS(failed_count)},
};

enum { ROWS = sizeof rows / sizeof *rows };

/* Keeps the worlds from being freed under a reader. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool frozen;
static uint64_t last_values[ROWS];

/* A context may have no lock for a reader to take, and its owner's stores are plain ones. An
 * aligned word cannot be torn, so the reader gets a recent value. */
__attribute__((no_sanitize_thread)) static uint64_t peek(const char *word, size_t width)
{
    return width == sizeof(uint64_t) ? *(const volatile uint64_t *)(const void *)word
                                     : *(const volatile uint32_t *)(const void *)word;
}

static uint64_t sum(const struct row *row)
{
    uint64_t total = 0;
    for (const struct ow_world *world = ow_job.worlds; world; world = world->next) {
        const char *owners[] = {
            [CONTEXT] = (const char *)world->context,
            [PEERS] = (const char *)world->peers,
            [MESSENGER] = world->peers->protocols[OW_PROTOCOL_MESSAGE].state,
        };
        total += peek(owners[row->owner] + row->offset, row->width);
    }
    return total;
}

void ow_counters_freeze(void)
{
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < ROWS; i++)
        last_values[i] = rows[i].counter.kind <= ONWARD_COUNTER_TIME ? sum(&rows[i]) : 0;
    frozen = true;
    pthread_mutex_unlock(&mutex);
}

const struct onward_counter *onward_counter_at(size_t index)
{
    return index < ROWS ? &rows[index].counter : NULL;
}

uint64_t onward_counter_read(const struct onward_counter *counter)
{
    const struct row *row = (const struct row *)counter;
    pthread_mutex_lock(&mutex);
    uint64_t value = frozen ? last_values[row - rows] : sum(row);
    pthread_mutex_unlock(&mutex);
    return value;
}
