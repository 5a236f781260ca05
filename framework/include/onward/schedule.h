/* Schedules: requests made of steps. <onward.h> gives the rules for all calls.
 *
 * A step ends when its sub-requests are complete and its function has run; the function starts
 * the next operations and appends a step for them. The first error becomes the schedule's status.
 * On an error or onward_cancel(), the remaining sub-requests are cancelled, no more functions run,
 * and the schedule completes once they have drained. */
#ifndef ONWARD_SCHEDULE_H
#define ONWARD_SCHEDULE_H

#include <onward/request.h>

/* Runs as a callback. Returns ONWARD_OK or the schedule's error. */
typedef int onward_step_fn(onward_request *schedule, void *state);

/* Makes an empty schedule. It takes over `state`, even on failure: release(state), if not NULL,
 * runs just before the schedule completes, or when it is freed unstarted. `name` is static text
 * for hang reports. ONWARD_ERR_MEMORY. */
ONWARD_API int onward_schedule_create(onward_context *context, const char *name, void *state,
                                      void (*release)(void *state), onward_request **schedule);

/* Appends a step, before the start or from a step's function. `function` may be NULL. The schedule
 * takes over the sub-requests, which are of its context, and frees them. On ONWARD_ERR_MEMORY it
 * takes them too, and fails. ONWARD_ERR_STATE if it is complete or a sub-request has a
 * continuation; then nothing is taken. */
ONWARD_API int onward_schedule_append(onward_request *schedule, size_t count,
                                      onward_request *const *requests, onward_step_fn *function);

/* Starts it; from here it is waited for like any request. ONWARD_ERR_STATE a second time. */
ONWARD_API int onward_schedule_start(onward_request *schedule);

#endif
