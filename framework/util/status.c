#include "util/util.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static _Thread_local char last_error[OW_ERROR_MAX];
static atomic_int own_rank = -1;

int64_t onward_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * ONWARD_SECOND + now.tv_nsec;
}

int64_t ow_deadline(int64_t delay)
{
    if (delay == ONWARD_FOREVER)
        return ONWARD_FOREVER;
    int64_t now = onward_now();
    return delay > ONWARD_FOREVER - now ? ONWARD_FOREVER : now + delay;
}

const char *onward_version(void)
{
    return PACKAGE_VERSION;
}

const char *onward_status_text(int status)
{
    static const char *const texts[] = {
        [-ONWARD_OK] = "success",
        [-ONWARD_AGAIN] = "not yet",
        [-ONWARD_ERR_ARGUMENT] = "bad argument",
        [-ONWARD_ERR_RANK] = "no such rank",
        [-ONWARD_ERR_MEMORY] = "out of memory",
        [-ONWARD_ERR_SYSTEM] = "a system call failed",
        [-ONWARD_ERR_PARAM] = "bad parameter",
        [-ONWARD_ERR_NOT_FOUND] = "not found",
        [-ONWARD_ERR_UNSUPPORTED] = "not supported",
        [-ONWARD_ERR_STATE] = "not allowed now",
        [-ONWARD_ERR_IN_CALLBACK] = "a callback may not wait",
        [-ONWARD_ERR_TIMEOUT] = "timed out",
        [-ONWARD_ERR_CANCELLED] = "cancelled",
        [-ONWARD_ERR_TRUNCATED] = "message truncated",
        [-ONWARD_ERR_UNREACHABLE] = "no route to a peer",
        [-ONWARD_ERR_PEER_LOST] = "peer lost",
        [-ONWARD_ERR_PROTOCOL] = "a peer broke the protocol",
        [-ONWARD_ERR_RANGE] = "outside the window",
    };
    return status <= 0 && status >= ONWARD_ERR_RANGE ? texts[-status] : "the program's own error";
}

const char *onward_last_error(void)
{
    return last_error;
}

int ow_fail_plainly(int status, const char *text)
{
    memcpy(last_error, text, strlen(text) + 1);
    return status;
}

int onward_fail(int status, const char *format, ...)
{
    char text[OW_ERROR_MAX]; /* last_error may be among the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return ow_fail_plainly(status, text);
}

int onward_fail_errno(const char *format, ...)
{
    int cause = errno;
    char what[OW_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    if (cause == ENOMEM)
        return onward_fail(ONWARD_ERR_MEMORY, "%s: out of memory", what);
    if (cause == EMFILE)
        return onward_fail(ONWARD_ERR_SYSTEM,
                           "%s: out of file descriptors; raise the limit with `ulimit -n`", what);
    return onward_fail(ONWARD_ERR_SYSTEM, "%s: %s", what, strerror(cause));
}

void ow_flush_if_free(FILE *stream)
{
    if (ftrylockfile(stream) == 0) {
        fflush(stream);
        funlockfile(stream);
    }
}

void ow_log_set_rank(int rank)
{
    own_rank = rank;
}

void onward_log(const char *format, ...)
{
    char text[OW_ERROR_MAX], host[HOST_NAME_MAX + 1] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    gethostname(host, sizeof host - 1);
    /* Not through stdio: an abort logs too, and another thread may hold the lock of stderr. */
    char line[sizeof text + sizeof host + 32];
    int length = own_rank < 0 ? snprintf(line, sizeof line, "onward [%s]: %s\n", host, text)
                              : snprintf(line, sizeof line, "onward [%s, rank %d]: %s\n", host,
                                         own_rank, text);
    ONWARD_RETRY(write(STDERR_FILENO, line, (size_t)length));
}
