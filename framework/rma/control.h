/* What guards one rank's part of a window. The ranks of a host keep these in one segment, so each
 * can take any other's locks without its help. A rank that shares no memory has a private one. */
#ifndef OW_RMA_CONTROL_H
#define OW_RMA_CONTROL_H

#include "util/util.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

/* A short lock among processes. It is a robust mutex, so the kernel frees that of a dead holder. */
typedef pthread_mutex_t ow_guard;

/* An atomic access holds the stripes of the memory that it touches. */
enum { OW_STRIPES = 8, OW_STRIPE_BYTES = 16 << 10 };

enum { OW_HANDOFF_MAX = 12 << 10 };

/* One origin's dealings with the part. */
struct ow_slot {
    uint32_t ticket; /* its place in the order of lock requests */
    uint8_t mode;    /* an enum onward_lock_mode, or 0 */
    _Atomic uint8_t state;
    _Atomic uint16_t claim; /* see handoff.c */
};

enum ow_slot_state { OW_SLOT_WAITING, OW_SLOT_GRANTED, OW_SLOT_TOLD /* granted, and it knows */ };

struct ow_control {
    struct {
        alignas(64) ow_guard guard;
    } stripes[OW_STRIPES];

    /* The memory attached to a dynamic window: an array in the owner's private memory. */
    struct {
        alignas(64) ow_guard guard;
        _Atomic uint64_t version;
        uint64_t address, count;
    } regions;

    /* The fence, where all ranks share their controls. Only the owner writes these. */
    alignas(OW_CACHE_LINE) _Atomic uint64_t rounds; /* that it has begun */
    alignas(OW_CACHE_LINE) atomic_bool wants_ring;  /* it may sleep until another's count grows */

    /* The part's lock. The counts follow from the slots. */
    struct {
        alignas(OW_CACHE_LINE) ow_guard guard;
        uint32_t next_ticket;
        uint32_t users, writers, waiters;
        bool untold; /* a rank that cannot see its slot has been granted the lock */
    } lock;

    /* Where a target answers this rank's hand-off. */
    struct {
        alignas(OW_CACHE_LINE) atomic_uint count;
        int status;
        char data[OW_HANDOFF_MAX];
    } answer;

    struct ow_slot slots[]; /* by rank */
};

/* The size of one, for a window of this many ranks. */
static inline size_t ow_control_size(int ranks)
{
    size_t size = sizeof(struct ow_control) + (size_t)ranks * sizeof(struct ow_slot);
    return size + -size % OW_CACHE_LINE;
}

/* The owner calls it before anyone uses the control. */
void ow_control_init(struct ow_control *control, int ranks);

bool ow_guard_contend(ow_guard *guard, int error);

/* Returns whether its last holder died with it. */
static inline bool ow_guard_take(ow_guard *guard)
{
    int error = pthread_mutex_trylock(guard);
    return OW_UNLIKELY(error) && ow_guard_contend(guard, error);
}

static inline void ow_guard_drop(ow_guard *guard)
{
    pthread_mutex_unlock(guard);
}

#endif
