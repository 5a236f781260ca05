/* Lets a rank read what it has logged. */
#ifndef TEST_HANG_LOG_H
#define TEST_HANG_LOG_H

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Returns what standard error was. */
static inline int capture_log(void)
{
    int before = dup(STDERR_FILENO);
    dup2(memfd_create("log", 0), STDERR_FILENO);
    return before;
}

static inline const char *logged(void)
{
    static _Thread_local char text[8 << 10];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    text[length < 0 ? 0 : length] = '\0';
    return text;
}

static inline int count_of(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

#endif
