/* The active tracers, as the library's layers see them. Any thread may tell them things.
 *
 * A path that must be fast does not ask whether there are any. Instead, a traced context turns it
 * aside at a test that it makes anyway, and the general path tells. */
#ifndef OW_TRACE_H
#define OW_TRACE_H

#include <onward/trace.h>

/* Loads the tracers that the user has named. *digest is 0 for none, and tells lists apart. */
int ow_tracers_open(uint32_t *digest);
/* The first keeps `setup`. After an error too, the second has those finish that have started. */
int ow_tracers_start(const struct onward_trace_setup *setup);
void ow_tracers_finish(void);
void ow_tracers_close(void);

/* The beginning or end of a wait or a sleep. */
void ow_trace_span(enum onward_trace_kind kind);

/* The last two do nothing outside a visit that was begun. */
void ow_trace_visit_begin(void);
void ow_trace_visit_pass(int events);
void ow_trace_visit_end(void);

/* Tells the START and END of a transfer that takes no time of its own. */
void ow_trace_whole(struct onward_trace_transfer transfer);
/* `rank` is one of the job's. */
void ow_trace_await(int rank);

#endif
