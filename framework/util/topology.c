#include "util/util.h"

#include <hwloc.h>
#include <onward/topology.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORD_BITS = 8 * sizeof(unsigned long), WORDS = ONWARD_CPUS_MAX / WORD_BITS };

int onward_cpus_get(struct onward_cpus *cpus)
{
    if (sched_getaffinity(0, sizeof *cpus, (cpu_set_t *)cpus) != 0)
        return onward_fail_errno("cannot learn which CPUs this thread may use");
    return ONWARD_OK;
}

int onward_cpus_bind(const struct onward_cpus *cpus)
{
    char text[128];
    onward_cpus_format(cpus, text, sizeof text);
    if (sched_setaffinity(0, sizeof *cpus, (const cpu_set_t *)cpus) != 0)
        return onward_fail_errno("cannot bind to CPUs %s", text);
    return ONWARD_OK;
}

int onward_cpus_count(const struct onward_cpus *cpus)
{
    return CPU_COUNT_S(sizeof *cpus, (const cpu_set_t *)cpus);
}

bool onward_cpus_overlap(const struct onward_cpus *a, const struct onward_cpus *b)
{
    for (int i = 0; i < WORDS; i++)
        if (a->words[i] & b->words[i])
            return true;
    return false;
}

void onward_cpus_add(struct onward_cpus *sum, const struct onward_cpus *more)
{
    for (int i = 0; i < WORDS; i++)
        sum->words[i] |= more->words[i];
}

bool onward_cpus_has(const struct onward_cpus *cpus, int cpu)
{
    return cpu >= 0 && cpu < ONWARD_CPUS_MAX &&
           (cpus->words[cpu / WORD_BITS] >> cpu % WORD_BITS & 1);
}

void onward_cpus_put(struct onward_cpus *cpus, int cpu)
{
    if (cpu >= 0 && cpu < ONWARD_CPUS_MAX)
        cpus->words[cpu / WORD_BITS] |= 1UL << cpu % WORD_BITS;
}

const char *onward_cpus_format(const struct onward_cpus *cpus, char *text, size_t size)
{
    size_t used = (size_t)snprintf(text, size, "%s", "");
    for (int cpu = 0; cpu < ONWARD_CPUS_MAX && used < size; cpu++) {
        if (!onward_cpus_has(cpus, cpu))
            continue;
        if (!onward_cpus_has(cpus, cpu - 1))
            used += (size_t)snprintf(text + used, size - used, used ? ",%d" : "%d", cpu);
        else if (!onward_cpus_has(cpus, cpu + 1))
            used += (size_t)snprintf(text + used, size - used, "-%d", cpu);
    }
    return text;
}

static int load(hwloc_topology_t *topology)
{
    if (hwloc_topology_init(topology) != 0)
        return onward_fail_errno("hwloc cannot start");
#if HWLOC_API_VERSION >= 0x20800
    hwloc_topology_set_flags(
        *topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                       HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
#endif
    if (hwloc_topology_load(*topology) == 0)
        return ONWARD_OK;
    int status = onward_fail_errno("hwloc cannot read this host's topology");
    hwloc_topology_destroy(*topology);
    return status;
}

/* Where hwloc knows no cores, each hardware thread counts as one. */
static hwloc_obj_t next_core(hwloc_topology_t topology, hwloc_obj_t previous)
{
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    return hwloc_get_next_obj_by_depth(topology, depth, previous);
}

/* The CPUs of `object` that are among `cpus`; false if there are none. */
static bool part_of(const struct hwloc_obj *object, const struct onward_cpus *cpus,
                    struct onward_cpus *part)
{
    for (unsigned i = 0; i < WORDS; i++)
        part->words[i] = hwloc_bitmap_to_ith_ulong(object->cpuset, i) & cpus->words[i];
    return onward_cpus_count(part) > 0;
}

int onward_topology_describe(char *text, size_t size)
{
    static const struct {
        hwloc_obj_type_t type;
        const char *name;
    } levels[] = {{HWLOC_OBJ_PACKAGE, "package"},
                  {HWLOC_OBJ_NUMANODE, "NUMA node"},
                  {HWLOC_OBJ_CORE, "core"},
                  {HWLOC_OBJ_PU, "hardware thread"}};
    hwloc_topology_t topology;
    int status = load(&topology);
    if (status != ONWARD_OK)
        return status;
    for (size_t i = 0, used = 0; i < sizeof levels / sizeof *levels && used < size; i++) {
        int count = hwloc_get_nbobjs_by_type(topology, levels[i].type);
        if (count > 0)
            used += (size_t)snprintf(text + used, size - used, "%s%d %s%s", used ? ", " : "", count,
                                     levels[i].name, count == 1 ? "" : "s");
    }
    hwloc_topology_destroy(topology);
    return ONWARD_OK;
}

int onward_topology_split(enum onward_level level, const struct onward_cpus *allowed,
                          struct onward_cpus **parts)
{
    static const hwloc_obj_type_t types[] = {
        [ONWARD_LEVEL_HWTHREAD] = HWLOC_OBJ_PU,     [ONWARD_LEVEL_CORE] = HWLOC_OBJ_CORE,
        [ONWARD_LEVEL_L1] = HWLOC_OBJ_L1CACHE,      [ONWARD_LEVEL_L2] = HWLOC_OBJ_L2CACHE,
        [ONWARD_LEVEL_L3] = HWLOC_OBJ_L3CACHE,      [ONWARD_LEVEL_NUMA] = HWLOC_OBJ_NUMANODE,
        [ONWARD_LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE, [ONWARD_LEVEL_HOST] = HWLOC_OBJ_MACHINE};
    if (level > ONWARD_LEVEL_HOST)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a host has no level %d", (int)level);
    hwloc_topology_t topology;
    int count = load(&topology);
    if (count != ONWARD_OK)
        return count;
    /* CPUs with two kinds of memory lie in two NUMA nodes, and count for the first. */
    struct onward_cpus *found = calloc((size_t)onward_cpus_count(allowed) + 1, sizeof *found);
    struct onward_cpus seen = {0};
    for (hwloc_obj_t object = NULL; found;) {
        object = level == ONWARD_LEVEL_CORE
                     ? next_core(topology, object)
                     : hwloc_get_next_obj_by_type(topology, types[level], object);
        if (!object)
            break;
        if (part_of(object, allowed, &found[count]) && !onward_cpus_overlap(&found[count], &seen))
            onward_cpus_add(&seen, &found[count++]);
    }
    if (found)
        *parts = found;
    else
        count = onward_fail_errno("cannot list this host's CPUs");
    hwloc_topology_destroy(topology);
    return count;
}

int onward_topology_cores(const struct onward_cpus *allowed, struct onward_cpus **cores)
{
    return onward_topology_split(ONWARD_LEVEL_CORE, allowed, cores);
}

/* How many levels above `object` one must climb to meet `near`. */
static int distance(const struct hwloc_obj *object, const struct onward_cpus *near)
{
    struct onward_cpus shared;
    int levels = 0;
    for (; object->parent && !part_of(object, near, &shared); object = object->parent)
        levels++;
    return levels;
}

static bool find_spare(hwloc_topology_t topology, const struct onward_cpus *near,
                       const struct onward_cpus *unused, const struct onward_cpus *taken, int nth,
                       struct onward_cpus *spare)
{
    struct onward_cpus place, busy;
    int depth = hwloc_topology_get_depth(topology);
    for (int round = 0; round < 2 * depth; round++) {
        bool whole = round < depth;
        for (hwloc_obj_t core = NULL; (core = next_core(topology, core));) {
            if (!part_of(core, unused, &place) || part_of(core, taken, &busy) == whole ||
                distance(core, near) != round % depth)
                continue;
            if (whole && nth-- == 0) {
                *spare = place;
                return true;
            }
            for (int cpu = 0; !whole && cpu < ONWARD_CPUS_MAX; cpu++) {
                if (onward_cpus_has(&place, cpu) && nth-- == 0) {
                    *spare = (struct onward_cpus){0};
                    onward_cpus_put(spare, cpu);
                    return true;
                }
            }
        }
    }
    return false;
}

int onward_topology_spare(const struct onward_cpus *near, const struct onward_cpus *allowed,
                          const struct onward_cpus *taken, int nth, struct onward_cpus *spare)
{
    struct onward_cpus unused;
    for (int i = 0; i < WORDS; i++)
        unused.words[i] = allowed->words[i] & ~taken->words[i];
    /* A job that fills its host learns so without loading hwloc. */
    if (nth < onward_cpus_count(&unused)) {
        hwloc_topology_t topology;
        int status = load(&topology);
        if (status != ONWARD_OK)
            return status;
        bool found = find_spare(topology, near, &unused, taken, nth, spare);
        hwloc_topology_destroy(topology);
        if (found)
            return ONWARD_OK;
    }
    return onward_fail(ONWARD_ERR_NOT_FOUND, "too few cores or hardware threads are spare");
}
