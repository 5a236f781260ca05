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
ONWARD_API bool onward_cpus_has(const struct onward_cpus *cpus, int cpu);
ONWARD_API void onward_cpus_put(struct onward_cpus *cpus, int cpu);

/* Writes "0-3,8", cut to fit `size` bytes, and returns `text`. */
ONWARD_API const char *onward_cpus_format(const struct onward_cpus *cpus, char *text, size_t size);

/* How many CPUs' worth of time this process's control groups allow; 0 when there is no quota. */
ONWARD_API double onward_cpu_quota(void);

/* Writes "1 package, 1 NUMA node, 4 cores, 8 hardware threads", cut to fit `size` bytes. */
ONWARD_API int onward_topology_describe(char *text, size_t size);

/* Splits `allowed` into cores, with neighbours side by side. Returns how many there are, and an
 * array for the caller to free(). ONWARD_ERR_MEMORY. */
ONWARD_API int onward_topology_cores(const struct onward_cpus *allowed, struct onward_cpus **cores);

enum onward_level {
    ONWARD_LEVEL_HWTHREAD,
    ONWARD_LEVEL_CORE,
    ONWARD_LEVEL_L1,
    ONWARD_LEVEL_L2,
    ONWARD_LEVEL_L3,
    ONWARD_LEVEL_NUMA,
    ONWARD_LEVEL_PACKAGE,
    ONWARD_LEVEL_HOST,
};

/* The same for the objects of any level. There are none if hwloc knows no such level here.
 * ONWARD_ERR_ARGUMENT. */
ONWARD_API int onward_topology_split(enum onward_level level, const struct onward_cpus *allowed,
                                     struct onward_cpus **parts);

/* Finds the nth nearest place to `near`, from 0, that is in `allowed` and not in `taken`: whole
 * spare cores first, then spare hardware threads. ONWARD_ERR_NOT_FOUND when there are too few. */
ONWARD_API int onward_topology_spare(const struct onward_cpus *near,
                                     const struct onward_cpus *allowed,
                                     const struct onward_cpus *taken, int nth,
                                     struct onward_cpus *spare);

#endif
