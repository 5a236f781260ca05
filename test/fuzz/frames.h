/* What either side of the launcher's protocol may be sent. */
#ifndef TEST_FUZZ_FRAMES_H
#define TEST_FUZZ_FRAMES_H

#include "fuzz.h"
#include <onward/launch.h>

/* Any bytes at all, but mostly a frame. Zeros stand for data that is too long to spell. */
static inline void send_something(int fd, struct input *input)
{
    static const char zeros[100000];
    char bytes[256];
    unsigned form = pick(input, 16);
    size_t length = form == 0 ? sizeof zeros : take(input, bytes, pick(input, sizeof bytes));
    if (form != 1) {
        struct onward_launch_header header = {pick(input, ONWARD_LAUNCH_REPORT + 2), 0, length};
        header.value = (int)pick(input, 256) - 1;
        send(fd, &header, sizeof header, MSG_NOSIGNAL);
    }
    send(fd, form == 0 ? zeros : bytes, length, MSG_NOSIGNAL);
}

#endif
