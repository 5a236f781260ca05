/* The `checksum` framework: what the program and its components agree on. */
#ifndef CHECKSUM_H
#define CHECKSUM_H

#include <onward/mca.h>

struct checksum {
    size_t size; /* first, so that the table can grow */
    uint32_t (*sum)(const void *data, size_t length);
};

#endif
