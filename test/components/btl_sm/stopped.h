#ifndef TEST_STOPPED_H
#define TEST_STOPPED_H

#include "support/support.h"

#include <stdio.h>
#include <string.h>

static inline bool is_stopped(int pid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *stat = fopen(text, "re");
    bool stopped = fgets(text, sizeof text, stat) && strstr(text, ") T ");
    fclose(stat);
    return stopped;
}

#endif
