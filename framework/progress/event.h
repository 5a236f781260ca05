/* A watch or a timer, and the heap that orders timers. */
#ifndef OW_EVENT_H
#define OW_EVENT_H

#include "progress/pass.h"

#include <event2/event.h>
#include <event2/event_struct.h>

struct onward_event {
    struct onward_list node;
    onward_context *context;
    onward_event_fn *function;
    void *argument;
    unsigned flags;
    unsigned served; /* the directions that are watched; for a timer, whether it is in the heap */
    bool counted;    /* as the context's work */
    int fd;          /* -1 for a timer */
    int64_t deadline;
    uint64_t setting; /* of two timers with one deadline, the one set first has the lower */
    size_t position;  /* in the heap */
    struct event watch;
};

/* Makes room for one more timer, so that setting it cannot fail. */
int ow_timers_reserve(struct ow_timers *timers);
void ow_timers_insert(struct ow_timers *timers, onward_event *timer);
void ow_timers_remove(struct ow_timers *timers, onward_event *timer);

#endif
