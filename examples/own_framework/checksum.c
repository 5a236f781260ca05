/* A program with a framework of its own: it sums its arguments with the best component found. */
#include "checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool hex;

static const struct onward_param params[] = {
    {.name = "hex",
     .type = ONWARD_PARAM_BOOL,
     .value = &hex,
     .initial = "true",
     .level = 1,
     .help = "Whether sums are printed in hexadecimal"},
    {0},
};

static const struct onward_framework_spec spec = {
    .name = "checksum",
    .help = "Ways to sum bytes",
    .params = params,
    .ops_size = sizeof(struct checksum),
    ONWARD_REQUIRES(ONWARD_OPERATION(checksum, sum)),
};

int main(int argc, char **argv)
{
    onward_framework *framework;
    if (onward_framework_open(&spec, &framework) != ONWARD_OK) {
        fprintf(stderr, "checksum: %s\n", onward_last_error());
        return 1;
    }
    const struct onward_component *best = onward_framework_candidate(framework, 0)->component;
    const struct checksum *checksum = best->ops;
    for (int i = 1; i < argc; i++)
        printf(hex ? "%s %08" PRIx32 " %s\n" : "%s %" PRIu32 " %s\n", best->name,
               checksum->sum(argv[i], strlen(argv[i])), argv[i]);
    onward_framework_close(framework);
    return 0;
}
