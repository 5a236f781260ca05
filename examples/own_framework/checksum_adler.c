/* A component of the `checksum` framework: Adler-32. */
#include "checksum.h"

enum { MODULUS = 65521 };

static uint32_t adler_sum(const void *data, size_t length)
{
    uint32_t low = 1, high = 0;
    for (size_t at = 0; at < length; at++) {
        low = (low + ((const uint8_t *)data)[at]) % MODULUS;
        high = (high + low) % MODULUS;
    }
    return high << 16 | low;
}

static const struct checksum operations = {.size = sizeof operations, .sum = adler_sum};

ONWARD_COMPONENT(checksum, adler) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "checksum",
    .name = "adler",
    .version = "1.0",
    .summary = "Adler-32",
    .priority = 10,
    .ops = &operations,
};
