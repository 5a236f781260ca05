/* The progress engine. It works alone, with no job. <onward.h> gives the rules for all calls. */
#ifndef ONWARD_PROGRESS_H
#define ONWARD_PROGRESS_H

#include <onward/status.h>

typedef struct onward_context onward_context;
typedef struct onward_callback onward_callback;
typedef struct onward_event onward_event;

enum onward_threads { ONWARD_THREAD_SINGLE, ONWARD_THREAD_MULTIPLE };

/* Contexts */

/* Makes a context with no transports, driven by the strategy that `progress` selects. Any thread
 * may call it. ONWARD_ERR_PARAM, _NOT_FOUND, _MEMORY, _SYSTEM. */
ONWARD_API int onward_context_create(enum onward_threads threads, onward_context **context);

/* Frees a context from onward_context_create(), with its callbacks, events and requests. No other
 * thread may be using it. Not from a callback. NULL is ignored. */
ONWARD_API void onward_context_destroy(onward_context *context);

/* Keeps other threads and helpers out across several calls. Pairs nest. A wait in between lets
 * them in while it waits, and so does a pass or test where helpers alone drive the context. Both do
 * nothing where the strategy asked for no lock. */
ONWARD_API void onward_context_lock(onward_context *context);
ONWARD_API void onward_context_unlock(onward_context *context);

/* Each setter returns the previous value. The tick is how often an event loop without users
 * runs; the period is how many passes the low tier sits out, plus one. */
enum onward_loop_flags { ONWARD_LOOP_NONBLOCK = 1, ONWARD_LOOP_ONCE = 2 };
ONWARD_API bool onward_context_set_yield(onward_context *context, bool when_idle);
ONWARD_API unsigned onward_context_set_low_period(onward_context *context, unsigned passes);
ONWARD_API int64_t onward_loop_set_tick(onward_context *context, int64_t tick);
/* No flags turns the loop off, but for what messages may depend on: passive events, and watches
 * for room to write. Without ONWARD_LOOP_NONBLOCK, an idle onward_progress() blocks for an event.
 * Without ONWARD_LOOP_ONCE, a run goes on while descriptors are ready, for at most 64 rounds. */
ONWARD_API unsigned onward_loop_set_flags(onward_context *context, unsigned flags);
/* Counts users in (1) or out (-1). With any, the loop runs on every pass. */
ONWARD_API int onward_loop_add_users(onward_context *context, int change);

/* Passes and waits */

/* Runs one pass and returns the number of events, or the first error that a callback reported.
 * Returns 0 at once inside a callback, or while another thread runs a pass. */
ONWARD_API int onward_progress(onward_context *context);

/* Runs passes until *flag is set or `passes` have run, then looks once more: ONWARD_OK,
 * ONWARD_AGAIN or a callback's error. The flag is read with the context locked. */
ONWARD_API int onward_spin(onward_context *context, const bool *flag, unsigned long passes);

/* Blocks until done(argument), which is asked with the context locked, perhaps on another thread.
 * Only the context's callbacks, or a thread that holds its lock, may make it true. A timeout of 0
 * runs one pass. ONWARD_ERR_TIMEOUT, or a callback's error. */
ONWARD_API int onward_wait_until(onward_context *context, bool (*done)(void *argument),
                                 void *argument, int64_t timeout);

/* To sleep in your own loop: run passes until one returns 0, then arm. On ONWARD_OK, wait for the
 * descriptor to be readable; on ONWARD_AGAIN, do not. Either way, start over. From the arming to
 * its next pass, the thread stands in for other waiters and for helpers; onward_request_peek() is
 * free meanwhile, and other calls end the sleep. One thread at a time may do this. The descriptor
 * stays the context's: never read or close it. */
ONWARD_API int onward_context_fd(const onward_context *context);
ONWARD_API int onward_context_arm(onward_context *context);

/* Hands an armed context back to helpers and other waiters, when the loop wakes for long work of
 * its own. Arm again before the next sleep. It does nothing if the context is not armed. */
ONWARD_API void onward_context_disarm(onward_context *context);

/* Callbacks. A C++ exception that leaves one ends the process, as if it were `noexcept`. */

/* Whether this thread is inside a callback of the context, or of one that shares its lock, and so
 * may not wait. It takes no lock. */
ONWARD_API bool onward_in_callback(const onward_context *context);

enum onward_tier { ONWARD_TIER_HIGH, ONWARD_TIER_LOW };

/* Lets passes skip a poll, and waits watch one word in its place: there is nothing to poll for
 * while *word equals `shut`. Anyone may store to the word, atomically; the gate itself is changed
 * with the context locked. */
struct onward_gate {
    const uint64_t *word;
    uint64_t shut;
};

struct onward_callback_spec {
    /* Returns how many events it handled, or an error, which the pass hands to its caller. */
    int (*poll)(onward_callback *self, void *argument);
    /* Called before a sleep. Makes new work wake a watched descriptor, and then looks once more.
     * Returns ONWARD_OK, ONWARD_AGAIN if there is work, or the longest safe sleep in microseconds.
     * Without it, a sleep lasts at most progress_base_nap. */
    int (*arm)(void *argument);
    void (*release)(void *argument); /* optional: the callback is gone for good */
    void *argument;
    const struct onward_gate *gate; /* optional; borrowed until the callback is removed */
    enum onward_tier tier;
    bool hook;    /* starts inactive */
    bool passive; /* serves other work: no reason by itself to keep a helper watching */
};

/* Adds a callback, which first runs in the next pass. `callback` may be NULL. ONWARD_ERR_MEMORY,
 * ONWARD_ERR_ARGUMENT. */
ONWARD_API int onward_callback_add(onward_context *context, const struct onward_callback_spec *spec,
                                   onward_callback **callback);

/* Switches a callback on or off, in a few nanoseconds. Returns its previous state. */
ONWARD_API bool onward_callback_activate(onward_callback *callback, bool active);

/* Frees a callback, which never runs again. Outside a callback, it is not running and has been
 * released when this returns; one that removes itself is released after it returns. NULL is
 * ignored. */
ONWARD_API void onward_callback_remove(onward_callback *callback);

/* Descriptors and timers */

enum onward_event_flags {
    ONWARD_READABLE = 1,
    ONWARD_WRITABLE = 2,
    ONWARD_PASSIVE = 4, /* as for a callback */
};

/* `ready` is ONWARD_READABLE, ONWARD_WRITABLE or both, and 0 for a timer. Returns as a poll does.
 */
typedef int onward_event_fn(onward_event *self, unsigned ready, void *argument);

/* Runs `function` from the event loop for as long as `fd` is ready. A descriptor has one watch,
 * which must be removed before it is closed. ONWARD_ERR_MEMORY, ONWARD_ERR_SYSTEM. */
ONWARD_API int onward_watch_add(onward_context *context, int fd, unsigned flags,
                                onward_event_fn *function, void *argument, onward_event **watch);
ONWARD_API int onward_watch_change(onward_event *watch, unsigned flags);

/* Makes a timer that is not yet set; `flags` is 0 or ONWARD_PASSIVE. ONWARD_ERR_MEMORY. */
ONWARD_API int onward_timer_add(onward_context *context, unsigned flags, onward_event_fn *function,
                                void *argument, onward_event **timer);
/* Makes it run once, no sooner than `delay` from now. ONWARD_FOREVER unsets it. */
ONWARD_API int onward_timer_set(onward_event *timer, int64_t delay);

/* Frees a watch or timer, which never runs again, even from its own function. NULL is ignored. */
ONWARD_API void onward_event_remove(onward_event *event);

/* Posting, and asynchronous progress */

/* Hands a function to whoever drives the context, to run as a callback, in the order posted. Any
 * thread may call it. From a callback, the function is always queued. Otherwise it is called
 * directly in two cases: with ONWARD_THREAD_SINGLE and no active helper, if this thread ran the
 * context's last pass, or made it and none has run; and on other contexts, if progress_base_post is
 * off. ONWARD_ERR_MEMORY. */
ONWARD_API int onward_post(onward_context *context, void (*function)(void *argument),
                           void *argument);

/* Has `function` run as the program's own code, and not as a callback: with no lock held, so that
 * it may block. One of the program's threads runs it, in its next pass or wait; a helper does so
 * only with ONWARD_THREAD_MULTIPLE. ONWARD_ERR_MEMORY. */
ONWARD_API int onward_post_unlocked(onward_context *context, void (*function)(void *argument),
                                    void *argument);

/* Once a pause returns, no helper runs a pass of this context until it is resumed. Neither nests.
 * ONWARD_ERR_UNSUPPORTED if the strategy has no helpers. */
ONWARD_API int onward_async_pause(onward_context *context);
ONWARD_API int onward_async_resume(onward_context *context);

/* Sets the one callback that is told of each pause and resume; NULL for none. */
ONWARD_API void onward_async_observe(onward_context *context,
                                     void (*changed)(bool active, void *argument), void *argument);

/* In how many contexts helpers are active. Any thread may ask. */
ONWARD_API int onward_async_count(void);

/* Logs what the context waits for and what it holds, to explain a hang. */
ONWARD_API void onward_context_report(onward_context *context);

#endif
