/* The CPUs of this host. Any thread may make these calls. Those named onward_topology_ load
 * hwloc's view of the machine, which takes milliseconds, and fail with ONWARD_ERR_SYSTEM. */
#ifndef ONWARD_TOPOLOGY_H
#define ONWARD_TOPOLOGY_H

#include <onward/status.h>

enum { ONWARD_CPUS_MAX = 4096 };

/* Hardware threads by their kernel numbers, laid out as sched_setaffinity() takes them. */
struct onward_cpus {
    unsigned long words[ONWARD_CPUS_MAX / (8 * sizeof(unsigned long))];
};

/* Reads and sets the CPUs that the calling thread may run on. ONWARD_ERR_SYSTEM. */
ONWARD_API int onward_cpus_get(struct onward_cpus *cpus);
ONWARD_API int onward_cpus_bind(const struct onward_cpus *cpus);

/* Set arithmetic, which cannot fail. */
ONWARD_API int onward_cpus_count(const struct onward_cpus *cpus);
ONWARD_API bool onward_cpus_overlap(const struct onward_cpus *a, const struct onward_cpus *b);
ONWARD_API void onward_cpus_add(struct onward_cpus *sum, const struct onward_cpus *more);

/* How many CPUs' worth of time this process's control groups allow; 0 when there is no quota. */
ONWARD_API double onward_cpu_quota(void);

/* Finds the nth nearest place to `near` that is in `allowed` and not in `taken`: whole spare
 * cores first, then spare hardware threads. ONWARD_ERR_NOT_FOUND when there are too few. */
ONWARD_API int onward_topology_spare(const struct onward_cpus *near,
                                     const struct onward_cpus *allowed,
                                     const struct onward_cpus *taken, int nth,
                                     struct onward_cpus *spare);

#endif
