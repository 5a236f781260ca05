/* Whether a thread of this process that is not waiting could still call the library. It reads
 * /proc, and without that it cannot rule one out. */
#ifndef OW_HANG_THREADS_H
#define OW_HANG_THREADS_H

#include <onward/progress.h>

/* Bracket calls in which components may start threads of their own, one such call at a time. */
void ow_own_threads_begin(void);
void ow_own_threads_end(void);

/* From best to worst. */
enum ow_threads {
    OW_THREADS_PARKED, /* there are none, or each sleeps until another thread wakes it */
    OW_THREADS_ASLEEP, /* time, input or a signal may wake one */
    OW_THREADS_BUSY,   /* one runs, or a debugger holds it */
};

/* For a timer of the context. If they are parked, *fingerprint stays the same until one wakes. */
enum ow_threads ow_look_at_threads(onward_context *context, uint64_t *fingerprint);

#endif
