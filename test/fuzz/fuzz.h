/* A fuzzer's input, read a piece at a time. Past its end it reads as zeros. */
#ifndef TEST_FUZZ_H
#define TEST_FUZZ_H

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
    const uint8_t *at;
    size_t left;
};

static inline size_t take(struct input *input, void *bytes, size_t length)
{
    size_t have = length < input->left ? length : input->left;
    memset(bytes, 0, length);
    memcpy(bytes, input->at, have);
    input->at += have;
    input->left -= have;
    return have;
}

/* One of `count` choices, at most 256. */
static inline unsigned pick(struct input *input, unsigned count)
{
    uint8_t byte;
    take(input, &byte, 1);
    return byte % count;
}

/* Has the sanitizer check that all of these bytes may be read. */
static inline void touch(const void *bytes, size_t length)
{
    void *volatile copy = malloc(length + 1);
    if (length > 0)
        memcpy(copy, bytes, length);
    free(copy);
}

#endif
