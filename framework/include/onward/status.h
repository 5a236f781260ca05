/* Status codes, error text and the clock. Any thread may make these calls, at any time. */
#ifndef ONWARD_STATUS_H
#define ONWARD_STATUS_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define ONWARD_API extern "C" __attribute__((visibility("default")))
#else
#define ONWARD_API extern __attribute__((visibility("default")))
#endif
#define ONWARD_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* Makes a system call again for as long as a signal interrupts it, and gives its result. */
#define ONWARD_RETRY(call) \
    __extension__({ \
        long onward_retried; \
        while ((onward_retried = (call)) == -1 && errno == EINTR) { \
        } \
        onward_retried; \
    })

enum onward_status {
    ONWARD_OK = 0,
    ONWARD_AGAIN = -1, /* not yet, which is no error */
    ONWARD_ERR_ARGUMENT = -2,
    ONWARD_ERR_RANK = -3,
    ONWARD_ERR_MEMORY = -4,
    ONWARD_ERR_SYSTEM = -5,
    ONWARD_ERR_PARAM = -6,
    ONWARD_ERR_NOT_FOUND = -7,
    ONWARD_ERR_UNSUPPORTED = -8,
    ONWARD_ERR_STATE = -9,
    ONWARD_ERR_IN_CALLBACK = -10,
    ONWARD_ERR_TIMEOUT = -11,
    ONWARD_ERR_CANCELLED = -12,
    ONWARD_ERR_TRUNCATED = -13,
    ONWARD_ERR_UNREACHABLE = -14,
    ONWARD_ERR_PEER_LOST = -15,
    ONWARD_ERR_PROTOCOL = -16,
    ONWARD_ERR_RANGE = -17,
};

/* Times and timeouts are nanoseconds in an int64_t. */
#define ONWARD_MICROSECOND INT64_C(1000)
#define ONWARD_MILLISECOND INT64_C(1000000)
#define ONWARD_SECOND INT64_C(1000000000)
#define ONWARD_FOREVER INT64_MAX

/* The monotonic clock. */
ONWARD_API int64_t onward_now(void);

/* The library's version, as static text. */
ONWARD_API const char *onward_version(void);

/* A few static words for a status. */
ONWARD_API const char *onward_status_text(int status);

/* The cause and remedy of this thread's latest error; valid until its next one. */
ONWARD_API const char *onward_last_error(void);

/* Sets this thread's latest error and returns status. onward_last_error() may be an argument. */
ONWARD_API int onward_fail(int status, const char *format, ...) ONWARD_PRINTF(2, 3);

/* The same for a failed system call or allocation: appends errno's meaning, with the remedy for
 * exhausted descriptors. Returns ONWARD_ERR_MEMORY or ONWARD_ERR_SYSTEM. */
ONWARD_API int onward_fail_errno(const char *format, ...) ONWARD_PRINTF(1, 2);

/* Writes one line to standard error, behind the host's name and this process's rank. */
ONWARD_API void onward_log(const char *format, ...) ONWARD_PRINTF(1, 2);

#endif
