/* The first round of wire-up: who is on which host, and on which of its CPUs. */
#ifndef OW_HOSTS_H
#define OW_HOSTS_H

#include "boot/store.h"

#include <onward/strategy.h>

enum { OW_SECRET = 16 };

struct ow_hosts {
    int rank, size, app_number;
    uint32_t tracers; /* a digest of their names, which all ranks must agree on */
    int *leaders;     /* for each rank, the lowest rank on its host; the caller frees it */
    uint8_t secret[OW_SECRET];
    struct onward_placement placement;
};

/* What begins a rank's first blob. The names are hashed. */
struct ow_host_record {
    uint32_t version, tracers;
    uint64_t name, boot_id; /* machines may share a name; the second is 0 without /proc */
};

extern const struct onward_framework_spec ow_launch_framework;

/* Collective, and the store's first round: it also decides whether that is large. The caller has
 * filled in the rank, the size, the tracers and placement.allowed. */
int ow_hosts_exchange(struct ow_hosts *hosts, struct ow_store *store);

#endif
