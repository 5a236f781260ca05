/* Onward: messages that keep moving while a program computes.
 *
 * These rules hold for every call, unless its comment says otherwise.
 *
 * Errors     A call that returns int gives ONWARD_OK or a negative enum onward_status, and
 *            onward_last_error() then has the cause in words. Outputs come last and are written
 *            only on success.
 * Ownership  Arguments are borrowed for the length of the call. A buffer given to an operation
 *            is borrowed until that operation completes.
 * Threads    A context, and whatever belongs to it, is used by one thread at a time if it was
 *            made with ONWARD_THREAD_SINGLE, and by any thread with ONWARD_THREAD_MULTIPLE.
 * Callbacks  A callback runs with its context locked, perhaps on a helper thread. It may make any
 *            call on that context except those marked "Blocks", which fail with
 *            ONWARD_ERR_IN_CALLBACK. It reaches other contexts by onward_post(). */
#ifndef ONWARD_H
#define ONWARD_H

#include <onward/active.h>
#include <onward/coll.h>
#include <onward/group.h>
#include <onward/message.h>
#include <onward/param.h>
#include <onward/progress.h>
#include <onward/request.h>
#include <onward/rma.h>
#include <onward/runtime.h>
#include <onward/schedule.h>
#include <onward/segment.h>
#include <onward/status.h>

#endif
