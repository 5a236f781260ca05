/* Ending the job at once, whatever the process's other threads are in the middle of. */
#include "runtime/job.h"
#include "util/util.h"

#include <onward/runtime.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static void *flush_every_stream(void *unused)
{
    fflush(NULL);
    return unused;
}

/* fflush(NULL) takes the lock of each stream, and a thread that is blocked reading one holds its
 * lock for good. So it runs on a thread that the abort can leave behind. */
static void flush_streams(void)
{
    ow_flush_if_free(stdout);
    ow_flush_if_free(stderr);
    pthread_t flusher;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_create(&flusher, NULL, flush_every_stream, NULL) == 0)
        pthread_timedjoin_np(flusher, NULL, &deadline);
}

void onward_abort(int status, const char *format, ...)
{
    char message[OW_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    status = status & 0xff ? status & 0xff : 1;
    flush_streams();
    const struct onward_boot *boot = ow_job.boot;
    if (!boot || !boot->abort(status, message))
        onward_log("%s", message);
    _exit(status);
}
