/* Jobs that another launcher starts. It is asked only for so many copies of onward-run on each
 * host. Each copy reads the original command line again and becomes its rank, so every option means
 * the same under each launcher. */
#include "run.h"

#include <fnmatch.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

/* Goes before each argument, so that no launcher takes it for its own or drops an empty one. */
#define SHIELD "+"

static bool resolves_to(const char *path, const char *pattern)
{
    char real[PATH_MAX];
    return realpath(path, real) && fnmatch(pattern, strrchr(real, '/') + 1, 0) == 0;
}

static bool is_onward_run(const char *path)
{
    return resolves_to(path, "*onward-run");
}

/* The launcher's path, and any options that the user gave it. */
static struct words find_launcher(const struct job *job, const char *host)
{
    static const char *const known[] = {"mpiexec.hydra", "mpirun.openmpi", "mpirun", "srun"};
    char *rest = format_text("%s", job->params.remote), *path = NULL;
    const char *chosen = strtok_r(rest, " \t", &rest);
    if (chosen && !(path = find_in_path(chosen, is_onward_run)))
        die(EXIT_USAGE, "launch_base_remote names '%s', and there is no such program", chosen);
    if (!path && getenv("SLURM_JOB_ID"))
        path = find_in_path("srun", NULL);
    for (size_t i = 0; !path && i < sizeof known / sizeof *known; i++)
        path = find_in_path(known[i], is_onward_run);
    if (!path)
        die(EXIT_USAGE,
            "to start ranks on other hosts, such as %s, install MPICH's mpiexec.hydra, Open MPI's "
            "mpirun or Slurm's srun, or name one in the parameter launch_base_remote",
            host);
    struct words command = {0};
    for (const char *word = path; word; word = strtok_r(rest, " \t", &rest))
        add_word(&command, word);
    return command;
}

/* After how many ranks their hosts repeat. */
static int find_period(char **hosts, int size)
{
    for (int period = 1;; period++) {
        int rank = period;
        while (rank < size && strcasecmp(hosts[rank], hosts[rank - period]) == 0)
            rank++;
        if (rank >= size)
            return period;
    }
}

/* Writes each program's count, and then one period of the ranks' hosts, as in "3,2/0x2,2x1": each
 * run is a host, known by its lowest rank, and how many ranks in a row it has. */
static char *describe_job(const struct job *job, char **hosts, int period)
{
    char *text;
    size_t length;
    FILE *stream = must_have(open_memstream(&text, &length));
    for (int i = 0; i < job->program_count; i++)
        fprintf(stream, "%s%d", i ? "," : HANDED_ON, job->programs[i].count);
    for (int start = 0, end = 0; start < period; start = end) {
        int lowest = 0;
        while (strcasecmp(hosts[lowest], hosts[start]) != 0)
            lowest++;
        while (end < period && strcasecmp(hosts[end], hosts[start]) == 0)
            end++;
        fprintf(stream, "%c%dx%d", start ? ',' : '/', lowest, end - start);
    }
    must(fclose(stream), "describe the job");
    return text;
}

/* Launchers differ on which ranks share a host when it is listed twice, so this counts them. */
static void count_local_ranks(const char *runs, struct position *position)
{
    long own = -1;
    position->local_rank = position->local_size = 0;
    for (int pass = 0; pass < 2; pass++) {
        const char *at = runs;
        for (long rank = 0, count; rank < position->size; rank += count) {
            char *end;
            long host = strtol(at, &end, 10);
            if (*end != 'x' || (count = strtol(end + 1, &end, 10)) < 1)
                die(EXIT_USAGE, HANDED_ON " is for onward-run's own use");
            at = *end ? end + 1 : runs;
            count = count < position->size - rank ? count : position->size - rank;
            if (pass == 0 && rank <= position->rank)
                own = host;
            if (pass == 0 || host != own)
                continue;
            long before = position->rank - rank;
            position->local_rank += (int)(before < 0 ? 0 : before < count ? before : count);
            position->local_size += (int)count;
        }
    }
}

/* Each of the launchers reads a line for each rank as that rank's host. */
static char *write_host_file(char **hosts, int size)
{
    int fd = must(memfd_create("hosts", 0), "make a host file");
    for (int rank = 0; rank < size; rank++)
        must(dprintf(fd, "%s\n", hosts[rank]), "write a host file");
    return format_text("/proc/%d/fd/%d", getpid(), fd);
}

static void add_words(struct words *command, const char *const *words)
{
    for (; *words; words++)
        add_word(command, *words);
}

#define ADD_WORDS(command, ...) add_words(command, (const char *const[]){__VA_ARGS__, NULL})

/* Every Slurm has PMI-2, whose server also speaks PMI-1; PMIx is the site's to set up. */
static void ask_srun(struct words *command, const struct job *job, const char *host_file)
{
    bool chosen = getenv("SLURM_MPI_TYPE");
    for (size_t i = 0; i < command->count; i++)
        chosen |= fnmatch("--mpi*", command->items[i], 0) == 0;
    if (!chosen)
        add_word(command, "--mpi=pmi2");
    must(setenv("SLURM_HOSTFILE", host_file, 1), "set a variable");
    ADD_WORDS(command, "--distribution=arbitrary", "--kill-on-bad-exit", "--overcommit",
              "--cpu-bind=none", "--export=ALL");
    if (job->tag_output)
        add_word(command, "--label");
}

static void ask_hydra(struct words *command, const struct job *job, const char *host_file)
{
    ADD_WORDS(command, "-f", host_file, "-bind-to", "none");
    if (job->tag_output)
        add_word(command, "-prepend-rank");
}

/* It passes on only the variables that are named. Those that describe this host or this login
 * stay behind. */
static void ask_open_mpi(struct words *command, const struct job *job, const char *host_file)
{
    static const char *const own[] = {"OMPI_*", "PMIX_*",   "PRTE_*", "SLURM_*", "SSH_*",
                                      "XDG_*",  "HOSTNAME", "TMPDIR", "_",       "*[!A-Za-z0-9_]*"};
    ADD_WORDS(command, "--allow-run-as-root", "--hostfile", host_file, "--map-by",
              "seq:oversubscribe", "--bind-to", "none");
    if (job->tag_output)
        add_word(command, "--tag-output");
    for (char **entry = environ; *entry; entry++) {
        char *name = must_have(strndup(*entry, strcspn(*entry, "=")));
        bool stays = !*name;
        for (size_t i = 0; i < sizeof own / sizeof *own; i++)
            stays |= fnmatch(own[i], name, 0) == 0;
        if (!stays)
            ADD_WORDS(command, "-x", name);
        /* Such as `--mca plm_rsh_agent`, which says how to reach a host. */
        if (fnmatch("ONWARD_CLI_plm*", name, 0) == 0 || fnmatch("ONWARD_CLI_oob*", name, 0) == 0)
            ADD_WORDS(command, "--mca", name + strlen("ONWARD_CLI_"), getenv(name));
        free(name);
    }
}

/* The launchers' own limits differ in their units and in the status that they give. */
static struct words with_timeout(const struct words *command, int64_t limit)
{
    struct words timed = {0};
    add_word(&timed, "timeout");
    ADD_WORDS(&timed, "--foreground", "--kill-after=10", format_text("%.9f", (double)limit / 1e9));
    add_words(&timed, (const char *const *)command->items);
    return timed;
}

void hand_on(const struct job *job, char **hosts, char **arguments)
{
    struct words command = find_launcher(job, hosts[job->size - 1]);
    int period = find_period(hosts, job->size);
    if (resolves_to(command.items[0], "srun*"))
        ask_srun(&command, job, write_host_file(hosts, job->size));
    else if (resolves_to(command.items[0], "*hydra*"))
        ask_hydra(&command, job, write_host_file(hosts, period)); /* it logs in for each line */
    else
        ask_open_mpi(&command, job, write_host_file(hosts, job->size));

    char self[PATH_MAX] = "";
    must((int)readlink("/proc/self/exe", self, sizeof self - 1), "find onward-run's own path");
    ADD_WORDS(&command, "-n", format_text("%d", job->size), self, describe_job(job, hosts, period));
    for (; *arguments; arguments++)
        add_word(&command, format_text(SHIELD "%s", *arguments));

    unsetenv(ONWARD_LAUNCH_VARIABLE);
    unsetenv("MPIEXEC_TIMEOUT");
    if (job->timeout)
        command = with_timeout(&command, job->timeout);
    execvp(command.items[0], command.items);
    die(EXIT_CANNOT_RUN, "cannot run '%s': %s", command.items[0], strerror(errno));
}

void parse_handed_on(struct job *job, char **words)
{
    char *runs = *words++ + strlen(HANDED_ON), *counts = strsep(&runs, "/");
    for (char **word = words; *word; word++)
        *word += **word == *SHIELD;
    job->in_place = true;
    job->handed_on = runs ? runs : "";
    parse_options(job, words);
    for (int i = 0; counts && i < job->program_count; i++)
        job->programs[i].count = to_count(strsep(&counts, ","));
}

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

/* Within a batch job of Slurm's, its variables reach the ranks of the others too. */
static struct position find_position(void)
{
    if (getenv("OMPI_COMM_WORLD_RANK"))
        return (struct position){
            number_in("OMPI_COMM_WORLD_RANK"), number_in("OMPI_COMM_WORLD_SIZE"),
            number_in("OMPI_COMM_WORLD_LOCAL_RANK"), number_in("OMPI_COMM_WORLD_LOCAL_SIZE")};
    if (getenv("MPI_LOCALRANKID") && getenv("PMI_RANK"))
        return (struct position){number_in("PMI_RANK"), number_in("PMI_SIZE"),
                                 number_in("MPI_LOCALRANKID"), number_in("MPI_LOCALNRANKS")};
    if (getenv("SLURM_STEP_NUM_TASKS"))
        return (struct position){
            number_in("SLURM_PROCID"), number_in("SLURM_STEP_NUM_TASKS"),
            number_in("SLURM_LOCALID"),
            slurm_count(getenv("SLURM_STEP_TASKS_PER_NODE"), number_in("SLURM_NODEID"))};
    return (struct position){0};
}

static const struct program *program_at(const struct job *job, struct position position)
{
    const struct program *found = job->programs;
    int64_t first = 0;
    for (int i = 0; i < job->program_count; i++) {
        if (first <= position.rank)
            found = &job->programs[i];
        first += job->programs[i].count ? job->programs[i].count : 1;
    }
    if ((job->program_count > 1 || found->count) && first != position.size)
        die(EXIT_USAGE, "the command line has %" PRId64 " ranks, and the launcher started %d",
            first, position.size);
    return found;
}

void run_in_place(struct job *job)
{
    struct position position = find_position();
    if (job->handed_on)
        count_local_ranks(job->handed_on, &position);
    bool known = position.local_rank >= 0 && position.local_rank < position.local_size;
    bool hosts = job->common.hosts.count || job->mapping.per_host || job->mapping.by_host;
    for (int i = 0; i < job->program_count; i++)
        hosts |= job->programs[i].hosts.count > 0;
    if (!job->handed_on && (hosts || job->tag_output || job->timeout))
        die(EXIT_USAGE,
            "with --in-place, give hosts, labels and time limits to the other launcher");
    const struct mapping *mapping = &job->mapping;
    if (!known && (mapping->map_level >= 0 || mapping->bind_level >= 0 || mapping->cpus_per_rank))
        die(EXIT_USAGE, "this launcher does not say which ranks share a host; have it bind them");
    struct rank rank = {.program = program_at(job, position)};
    if (known)
        rank.cpus = cpus_of_rank(job, position);
    die_of(job, &rank, become_rank(job, &rank, position));
}
