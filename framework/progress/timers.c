/* The heap of timers that are set. */
#include "progress/event.h"

#include <stdlib.h>

int ow_timers_reserve(struct ow_timers *timers)
{
    if (timers->existing == timers->capacity) {
        size_t capacity = 2 * timers->capacity + 8;
        onward_event **heap = reallocarray(timers->heap, capacity, sizeof(onward_event *));
        if (!heap)
            return onward_fail_errno("cannot add a timer");
        timers->heap = heap;
        timers->capacity = capacity;
    }
    timers->existing++;
    return ONWARD_OK;
}

static bool is_sooner(const onward_event *a, const onward_event *b)
{
    return a->deadline != b->deadline ? a->deadline < b->deadline : a->setting < b->setting;
}

static void put(struct ow_timers *timers, onward_event *timer, size_t position)
{
    timers->heap[position] = timer;
    timer->position = position;
}

/* Moves a hole up or down to where the timer belongs, and fills it. */
static void sift(struct ow_timers *timers, onward_event *timer, size_t hole)
{
    onward_event **heap = timers->heap;
    for (; hole > 0 && is_sooner(timer, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        put(timers, heap[(hole - 1) / 2], hole);
    for (size_t child; (child = 2 * hole + 1) < timers->count; hole = child) {
        child += child + 1 < timers->count && is_sooner(heap[child + 1], heap[child]);
        if (!is_sooner(heap[child], timer))
            break;
        put(timers, heap[child], hole);
    }
    put(timers, timer, hole);
}

void ow_timers_insert(struct ow_timers *timers, onward_event *timer)
{
    timer->setting = timers->settings++;
    sift(timers, timer, timers->count++);
}

void ow_timers_remove(struct ow_timers *timers, onward_event *timer)
{
    onward_event *last = timers->heap[--timers->count];
    if (last != timer)
        sift(timers, last, timer->position);
}
