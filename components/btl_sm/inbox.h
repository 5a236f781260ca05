/* An inbox: the queue in shared memory through which all peers reach one endpoint.
 *
 * A record takes a slot of one cache line, and room in a ring of data if its payload is too long
 * for that. A sender claims both with one compare-and-swap on `head`, fills them, and stores the
 * slot's label last. So the owner watches one word, however many peers there are. */
#ifndef SM_INBOX_H
#define SM_INBOX_H

#include <onward/component.h>

#include <stdatomic.h>

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum {
    LINE = 64,
    APART = 2 * LINE, /* processors fetch lines in pairs */
    INLINE_MAX = 40,
    SLOTS_MAX = 1024,
};

/* A position in an inbox is one word: a count of the ring's bytes above, and of slots below. In
 * `head`, this bit of the slots' count closes the inbox, by making it look full. */
static const uint64_t CLOSED = UINT64_C(1) << 31;

/* In `armed`, for a closed inbox: every sender rings. */
static const uint64_t ALWAYS_ARMED = UINT64_MAX;

struct counters {
    _Alignas(APART) _Atomic uint64_t head;
    /* Odd while the owner wants its doorbell rung. Each arming has a new value. */
    _Atomic uint64_t armed;
    _Alignas(APART) _Atomic uint64_t tail; /* a little behind the owner's true position */
    atomic_bool anyone_waiting;            /* for room */
};

enum kind { FRAGMENT, CHUNK };

struct slot {
    /* From the top: 16 bits of stamp, 1 of kind, 21 of length, 26 of the sender's rank. */
    _Alignas(LINE) _Atomic uint64_t label;
    struct onward_header header; /* of a chunk: the ticket and the offset */
    union {
        char payload[INLINE_MAX];
        uint32_t ring_end; /* the count of bytes after a longer payload */
    };
};

/* One process's view of an inbox. Both sizes are powers of two. */
struct inbox {
    struct counters *counters;
    struct slot *slots;
    char *ring;
    uint32_t slot_count, ring_size;
    _Atomic uint64_t *waiting;     /* a bit for each local rank that sleeps until there is room */
    struct onward_segment segment; /* not mapped if this is the one in the home segment */
};

static inline uint32_t slots_of(uint64_t position)
{
    return (uint32_t)position;
}

static inline uint32_t bytes_of(uint64_t position)
{
    return (uint32_t)(position >> 32);
}

static inline struct slot *slot_at(const struct inbox *inbox, uint32_t count)
{
    return &inbox->slots[count & (inbox->slot_count - 1)];
}

static inline uint32_t whole_lines(size_t length)
{
    return ((uint32_t)length + LINE - 1) / LINE * LINE;
}

/* Differs from the slot's stamp in the lap before, and from fresh memory. */
static inline uint64_t stamp_of(uint32_t count)
{
    return (uint16_t)(2 * count + 1);
}

static inline uint64_t label_of(uint32_t count, enum kind kind, size_t length, int sender)
{
    return stamp_of(count) << 48 | (uint64_t)kind << 47 | (uint64_t)length << 26 | (uint64_t)sender;
}

static inline enum kind kind_of(uint64_t label)
{
    return (enum kind)(label >> 47 & 1);
}

static inline size_t length_of(uint64_t label)
{
    return label >> 26 & 0x1fffff;
}

static inline int sender_of(uint64_t label)
{
    return (int)(label & 0x3ffffff);
}

/* The label of slot number `count`, or 0 if its sender has not finished it. */
INLINE uint64_t label_at(const struct inbox *inbox, uint32_t count)
{
    /* Acquire pairs with the store in publish_record(). */
    uint64_t label = atomic_load_explicit(&slot_at(inbox, count)->label, memory_order_acquire);
    return label >> 48 == stamp_of(count) ? label : 0;
}

#endif
