/* Which CPUs each rank gets. They always lie within the launcher's own.
 *
 * As in Open MPI, a rank is first mapped to an object, such as a package, and to the next cores
 * there. Then it is bound to the objects, of any level, that those cores lie in. */
#include "run.h"

#define LEVELS "hwthread, core, l1cache, l2cache, l3cache, numa or package"

static const struct {
    const char *name;
    int level;
} level_names[] = {
    {"hwthread", ONWARD_LEVEL_HWTHREAD}, {"core", ONWARD_LEVEL_CORE},
    {"l1cache", ONWARD_LEVEL_L1},        {"l2cache", ONWARD_LEVEL_L2},
    {"l3cache", ONWARD_LEVEL_L3},        {"numa", ONWARD_LEVEL_NUMA},
    {"package", ONWARD_LEVEL_PACKAGE},   {"socket", ONWARD_LEVEL_PACKAGE},
    {"node", ONWARD_LEVEL_HOST},         {"board", ONWARD_LEVEL_HOST},
    {"machine", ONWARD_LEVEL_HOST},      {"none", LEVEL_NONE},
};

static bool is(const char *word, const char *name)
{
    return word && strcasecmp(word, name) == 0;
}

static int level_named(const char *word)
{
    for (size_t i = 0; i < sizeof level_names / sizeof *level_names; i++)
        if (is(word, level_names[i].name))
            return level_names[i].level;
    return LEVEL_UNSET;
}

/* What follows a colon. Ranks may always outnumber the cores. */
static bool take_modifiers(struct mapping *mapping, char *rest)
{
    for (const char *word; (word = strsep(&rest, ":,"));) {
        int cpus = to_count(strncasecmp(word, "pe=", 3) == 0 ? word + 3 : word);
        if (cpus)
            mapping->cpus_per_rank = cpus;
        else if (is(word, "hwtcpus") || is(word, "corecpus"))
            mapping->hwthreads_are_cpus = is(word, "hwtcpus");
        else if (is(word, "span"))
            mapping->by_host = true;
        else if (!is(word, "oversubscribe") && !is(word, "overload-allowed") &&
                 !is(word, "if-supported"))
            return false;
    }
    return true;
}

void parse_map_by(struct mapping *mapping, const char *text)
{
    char *copy = must_have(strdup(text)), *rest = copy;
    const char *word = strsep(&rest, ":");
    int count = 0;
    if (is(word, "ppr")) {
        count = rest ? to_count(strsep(&rest, ":")) : 0;
        word = count && rest ? strsep(&rest, ":") : "ppr";
    }
    int level = !count && (!*word || is(word, "slot")) ? ONWARD_LEVEL_HOST : level_named(word);
    mapping->by_host = !count && is(word, "node");
    if (level < 0 || !take_modifiers(mapping, rest))
        die(EXIT_USAGE,
            "--map-by takes slot, node, " LEVELS ", or ppr:N: and one of them, and then perhaps "
            ":PE=N; not '%s'",
            text);
    mapping->map_level = level;
    mapping->per_object = count;
    free(copy);
}

void parse_bind_to(struct mapping *mapping, const char *text)
{
    char *copy = must_have(strdup(text)), *rest = copy;
    mapping->bind_level = level_named(strsep(&rest, ":"));
    if (mapping->bind_level == LEVEL_UNSET || !take_modifiers(mapping, rest))
        die(EXIT_USAGE, "--bind-to takes none, " LEVELS ", not '%s'", text);
    free(copy);
}

void parse_rank_by(struct mapping *mapping, const char *text)
{
    if (is(text, "node"))
        mapping->by_host = true;
    else if (is(text, "slot") || is(text, "core") || is(text, "fill"))
        mapping->fill = true;
    else
        die(EXIT_USAGE, "--rank-by takes node, slot, core or fill, not '%s'", text);
}

struct objects {
    struct onward_cpus *cpus;
    int count;
};

static const struct objects *objects_at(const struct job *job, int level)
{
    static struct objects known[ONWARD_LEVEL_HOST + 1];
    struct objects *objects = &known[level];
    if (objects->count)
        return objects;
    /* hwloc's plugins find only devices, and take longer to load than a job takes to start. No
     * other thread runs yet, and the variable is gone before the ranks could inherit it. */
    bool hide = !getenv("HWLOC_PLUGINS_PATH") && setenv("HWLOC_PLUGINS_PATH", "/dev/null", 0) == 0;
    objects->count = onward_topology_split((enum onward_level)level, &job->allowed, &objects->cpus);
    if (hide)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (objects->count == 0 && level > ONWARD_LEVEL_CORE && level < ONWARD_LEVEL_HOST)
        die(EXIT_USAGE, "hwloc knows of no %s on this host; name another level",
            level_names[level].name);
    if (objects->count <= 0)
        die(EXIT_FAILURE, "%s; give -n and `--bind-to none`",
            objects->count ? onward_last_error()
                           : "hwloc knows none of the CPUs that this process may use");
    return objects;
}

/* The level of what a rank gets one or more of. */
static int unit_level(const struct mapping *mapping)
{
    return mapping->hwthreads_are_cpus || mapping->map_level == ONWARD_LEVEL_HWTHREAD
               ? ONWARD_LEVEL_HWTHREAD
               : ONWARD_LEVEL_CORE;
}

static int units_per_rank(const struct mapping *mapping)
{
    return mapping->cpus_per_rank ? mapping->cpus_per_rank : 1;
}

int count_slots(const struct job *job)
{
    const struct mapping *mapping = &job->mapping;
    if (mapping->per_host)
        return mapping->per_host;
    int64_t slots = mapping->per_object
                        ? (int64_t)mapping->per_object * objects_at(job, mapping->map_level)->count
                        : objects_at(job, unit_level(mapping))->count / units_per_rank(mapping);
    return slots < 1 ? 1 : slots > JOB_RANKS_MAX ? JOB_RANKS_MAX : (int)slots;
}

/* A job that takes all the cores or binds to none cannot crowd another while cores idle. */
static struct onward_cpus equal_share(const struct job *job, int rank, int size)
{
    struct onward_cpus cpus = {0};
    if (size == 1 || size > onward_cpus_count(&job->allowed))
        return cpus;
    const struct objects *units = objects_at(job, unit_level(&job->mapping));
    int share = units->count % size == 0 ? units->count / size : 0;
    for (int i = 0; i < share; i++)
        onward_cpus_add(&cpus, &units->cpus[rank * share + i]);
    return cpus;
}

static int nth_cpu(const struct onward_cpus *cpus, int nth)
{
    int cpu = 0;
    for (nth %= onward_cpus_count(cpus); !onward_cpus_has(cpus, cpu) || nth-- > 0;)
        cpu++;
    return cpu;
}

/* The rank's object, and in *turn how many ranks were mapped there before it. */
static const struct onward_cpus *map_rank(const struct job *job, int rank, int size, int *turn)
{
    const struct mapping *mapping = &job->mapping;
    int level = mapping->map_level == LEVEL_UNSET ? mapping->bind_level : mapping->map_level;
    if (level <= ONWARD_LEVEL_CORE && !mapping->per_object) {
        *turn = rank;
        return &job->allowed;
    }
    const struct objects *objects = objects_at(job, level);
    int block = mapping->per_object ? mapping->per_object
                : mapping->fill     ? (size + objects->count - 1) / objects->count
                                    : 1;
    *turn = rank / block / objects->count * block + rank % block;
    return &objects->cpus[rank / block % objects->count];
}

static struct onward_cpus map_and_bind(const struct job *job, int rank, int size, int level)
{
    int turn, count = 0, wanted = units_per_rank(&job->mapping);
    const struct onward_cpus *object = map_rank(job, rank, size, &turn), *within[ONWARD_CPUS_MAX];
    const struct objects *units = objects_at(job, unit_level(&job->mapping));
    for (int i = 0; i < units->count; i++)
        if (onward_cpus_overlap(&units->cpus[i], object))
            within[count++] = &units->cpus[i];
    if (count == 0 || wanted > count)
        die(EXIT_USAGE, "each rank is to have %d %ss, but is mapped where there are %d", wanted,
            level_names[unit_level(&job->mapping)].name, count);

    struct onward_cpus mapped = {0}, bound = {0};
    for (int index = turn * wanted; index < (turn + 1) * wanted; index++)
        onward_cpus_put(&mapped, nth_cpu(within[index % count], index / count));
    const struct objects *objects = objects_at(job, level);
    for (int i = 0; i < objects->count; i++)
        if (onward_cpus_overlap(&objects->cpus[i], &mapped))
            onward_cpus_add(&bound, &objects->cpus[i]);
    return bound;
}

struct onward_cpus cpus_of_rank(const struct job *job, struct position position)
{
    const struct mapping *mapping = &job->mapping;
    int level = mapping->bind_level;
    if (level == LEVEL_UNSET && mapping->cpus_per_rank)
        level = unit_level(mapping);
    else if (level == LEVEL_UNSET && mapping->map_level != ONWARD_LEVEL_HOST)
        level = mapping->map_level;

    struct onward_cpus cpus = {0};
    if (level >= 0)
        cpus = map_and_bind(job, position.local_rank, position.local_size, level);
    else if (level == LEVEL_UNSET && (!job->in_place || job->handed_on))
        cpus = equal_share(job, position.local_rank, position.local_size);
    if (job->report_bindings) {
        bool bound = onward_cpus_count(&cpus) > 0;
        char text[1024];
        fprintf(stderr, "onward-run: rank %d is %s CPUs %s\n", position.rank,
                bound ? "bound to" : "not bound, and may use",
                onward_cpus_format(bound ? &cpus : &job->allowed, text, sizeof text));
    }
    return cpus;
}
