/* Which CPUs each rank gets. They always lie within the launcher's own. */
#include "run.h"

static int list_cores(const struct onward_cpus *allowed, struct onward_cpus **cores)
{
    /* hwloc's plugins find only devices, and take longer to load than a job takes to start. No
     * other thread runs yet, and the variable is gone before the ranks could inherit it. */
    bool hide = !getenv("HWLOC_PLUGINS_PATH") && setenv("HWLOC_PLUGINS_PATH", "/dev/null", 0) == 0;
    int count = onward_topology_cores(allowed, cores);
    if (hide)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (count <= 0)
        die(EXIT_FAILURE, "%s; give -n and `--bind-to none`",
            count ? onward_last_error() : "hwloc knows none of the CPUs that this process may use");
    return count;
}

int count_cores(const struct onward_cpus *allowed)
{
    struct onward_cpus *cores;
    int count = list_cores(allowed, &cores);
    free(cores);
    return count;
}

static int nth_cpu(const struct onward_cpus *cpus, int nth)
{
    int cpu = 0;
    for (nth %= onward_cpus_count(cpus); !onward_cpus_has(cpus, cpu) || nth-- > 0;)
        cpu++;
    return cpu;
}

static void bind_ranks(struct job *job)
{
    struct onward_cpus *cores;
    int count = list_cores(&job->allowed, &cores);
    /* A job that takes all the cores or binds to none cannot crowd another while cores idle. */
    int share = count % job->size == 0 ? count / job->size : 0;
    for (int rank = 0; rank < job->size; rank++) {
        struct onward_cpus *cpus = &job->ranks[rank].cpus;
        if (job->binding == BIND_CORE)
            *cpus = cores[rank % count];
        else if (job->binding == BIND_HWTHREAD)
            onward_cpus_put(cpus, nth_cpu(&cores[rank % count], rank / count));
        else
            for (int i = 0; i < share; i++)
                onward_cpus_add(cpus, &cores[rank * share + i]);
    }
    free(cores);
}

void place_ranks(struct job *job)
{
    bool can_share = job->size > 1 && job->size <= onward_cpus_count(&job->allowed);
    if (job->binding == BIND_SHARE ? can_share : job->binding != BIND_NONE)
        bind_ranks(job);
    for (int rank = 0; job->report_bindings && rank < job->size; rank++) {
        const struct onward_cpus *cpus = &job->ranks[rank].cpus;
        bool bound = onward_cpus_count(cpus) > 0;
        char text[1024];
        fprintf(stderr, "onward-run: rank %d is %s CPUs %s\n", rank,
                bound ? "bound to" : "not bound, and may use",
                onward_cpus_format(bound ? cpus : &job->allowed, text, sizeof text));
    }
}
