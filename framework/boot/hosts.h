/* The first round of wire-up: who is on which host, and on which of its CPUs. */
#ifndef OW_HOSTS_H
#define OW_HOSTS_H

#include <onward/boot.h>
#include <onward/strategy.h>

enum { OW_SECRET = 16 };

struct ow_hosts {
    int rank, size, app_number;
    uint32_t tracers; /* a digest of their names, which all ranks must agree on */
    int *leaders;     /* for each rank, the lowest rank on its host; the caller frees it */
    uint8_t secret[OW_SECRET];
    struct onward_placement placement;
};

extern const struct onward_framework_spec ow_launch_framework;

/* Collective. The caller has filled in the rank, the size, the tracers and placement.allowed. */
int ow_hosts_exchange(struct ow_hosts *hosts, const struct onward_boot *boot);

#endif
