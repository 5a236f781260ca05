/* Turning events into a part's records. */
#ifndef RECORD_H
#define RECORD_H

#include "part.h"

/* The part is zeroed but for its capacity. `zero` is its time 0, by this host's clock. */
void record_into(struct part *part, int64_t zero);
void record_event(const struct onward_trace_event *event);

#endif
