/* A rank's part of a timeline. It is a file that the rank maps, so what it has recorded is safe
 * however it ends. onward-trace makes one Trace Event file of the parts.
 *
 * Rank 0 starts `onward-trace --watch FILE`, which prepares a folder beside FILE and says its path.
 * Each rank makes its part there, named by its rank, and holds a lock on it for as long as it
 * records. The watcher writes FILE once rank 0 has hung up and every lock is free. */
#ifndef PART_H
#define PART_H

#include <onward/trace.h>
#include <stdatomic.h>

#define PART_MAGIC UINT64_C(0x316c6d7477726e6f)

/* A rank's times are at least SPACING apart, so a mark has room for a slice of its own. */
enum { OPEN_MAX = 1024, NAMES_SIZE = 1 << 16, SPACING = 16 };

enum record_kind {
    /* Spans, which are recorded as they end */
    CALL,
    WAIT,
    SLEEP,
    VISIT,
    /* Marks */
    POST,
    SEND,
    RECEIVE,
    ACCESS,
    RECORD_KINDS
};

/* Times are nanoseconds since rank 0 began to trace. A name is an offset into the part's names. */
struct record {
    int64_t time;
    union {
        struct {
            int64_t end;
            uint64_t repeats; /* how many more of the same followed at once */
            int64_t events;
        } span;
        struct {
            uint64_t number, length;
            int32_t peer, tag;
        } mark;
    };
    uint32_t thread;
    uint16_t name; /* of the call, or the transport */
    uint16_t thread_name, group_name, context_id;
    uint8_t kind, purpose;
    uint8_t helper, failed;
};

struct part {
    uint64_t magic;
    int64_t origin; /* when rank 0 began, by its own clock; it also tells jobs apart */
    int32_t ranks;
    uint32_t started; /* in rank 0's: every rank has a part */
    uint64_t capacity;
    /* Each count is stored after what it covers. The oldest slot of a full ring may be torn. */
    _Atomic uint64_t recorded, open_count;
    uint64_t refused; /* spans that found no room among the open ones */
    char host[72];
    struct record open[OPEN_MAX]; /* spans that have not ended */
    char names[NAMES_SIZE];
    struct record ring[];
};

static inline bool is_span(const struct record *record)
{
    return record->kind <= VISIT;
}

/* The bytes that are in use. */
static inline size_t part_extent(const struct part *part)
{
    uint64_t recorded = part->recorded;
    return sizeof *part +
           (recorded < part->capacity ? recorded : part->capacity) * sizeof *part->ring;
}

#endif
