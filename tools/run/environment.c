/* What a rank starts with: its variables, its folder, and Onward in place of another MPI. */
#include "run.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <onward/inspect.h>
#include <unistd.h>

#define REDIRECT "libonward-redirect.so"

static void set_text(const char *variable, const char *text)
{
    must(setenv(variable, text, 1), "set a variable");
}

static void set_number(const char *variable, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    set_text(variable, text);
}

/* Puts `item` first or last in a list with colons. */
static void extend_list(const char *variable, const char *item, bool first)
{
    const char *old = getenv(variable);
    char *list = !old || !*old ? format_text("%s", item)
                               : format_text("%s:%s", first ? item : old, first ? old : item);
    set_text(variable, list);
    free(list);
}

/* Tune files go after those of any launcher that started this one. */
void set_variables(const struct program *program)
{
    for (size_t i = 0; i < program->variables.count; i++)
        if (strchr(program->variables.items[i], '='))
            must(putenv(program->variables.items[i]), "set a variable");
    for (size_t i = 0, index = 0; i < program->tune_files.count; i++) {
        char variable[48];
        do
            snprintf(variable, sizeof variable, "ONWARD_TUNE_%zu", index++);
        while (getenv(variable));
        set_text(variable, program->tune_files.items[i]);
    }
}

static bool matches_any(const char *entry, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, entry, 0) == 0)
            return true;
    return false;
}

static const char *const launcher_variables[] = {
    "PMIX_*", "PMI_*", "OMPI_COMM_WORLD_*", "MPI_LOCAL*", "SLURM_STEP_NUM_TASKS=*", NULL};

/* Ranks must not take a launcher that started this one for their own. */
void hide_outer_launcher(void)
{
    char **kept = environ;
    for (char **entry = environ; entry && *entry; entry++)
        if (!matches_any(*entry, launcher_variables) || fnmatch("PMIX_MCA_*", *entry, 0) == 0)
            *kept++ = *entry;
    if (kept)
        *kept = NULL;
}

static bool is_named_by(const struct program *program, const char *entry)
{
    for (size_t i = 0; i < program->variables.count; i++) {
        const char *name = program->variables.items[i];
        size_t length = strcspn(name, "=*");
        if (strncmp(entry, name, length) == 0 && (entry[length] == '=' || name[length] == '*'))
            return true;
    }
    return false;
}

static void keep_only_named(const struct job *job, const struct program *program)
{
    static const char *const needed[] = {"ONWARD_*", "PATH=*", "SLURM_*", NULL};
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (matches_any(*entry, needed) || matches_any(*entry, launcher_variables) ||
            is_named_by(&job->common, *entry) || is_named_by(program, *entry))
            *kept++ = *entry;
    *kept = NULL;
}

/* glibc gives the top of the heap back to the kernel as soon as a little is free, so a program that
 * allocates in every step takes the same page faults in every step. These are the limits that glibc
 * reaches by itself once a large block has been freed. */
static void keep_the_heap(void)
{
    static const char *const own_settings[] = {"MALLOC_TRIM_THRESHOLD_=*", "MALLOC_TOP_PAD_=*",
                                               "MALLOC_MMAP_*", "GLIBC_TUNABLES=*glibc.malloc.*",
                                               NULL};
    for (char **entry = environ; entry && *entry; entry++)
        if (matches_any(*entry, own_settings))
            return;
    set_number("MALLOC_MMAP_THRESHOLD_", 32 << 20);
    set_number("MALLOC_TRIM_THRESHOLD_", 64 << 20);
}

const char *library_folder(void)
{
    static char found[PATH_MAX];
    Dl_info onward;
    if (!dladdr(onward_version(), &onward) || !realpath(onward.dli_fname, found))
        die(EXIT_FAILURE, "cannot find libonward's folder: %s", strerror(errno));
    *strrchr(found, '/') = '\0';
    return found;
}

/* The path wins over the system's libraries and a RUNPATH, and redirect.c deals with an RPATH. */
static void redirect_to_onward(void)
{
    char folder[PATH_MAX + 16], library[PATH_MAX + 48];
    snprintf(folder, sizeof folder, "%s/onward-mpi", library_folder());
    snprintf(library, sizeof library, "%s/" REDIRECT, folder);
    extend_list("LD_LIBRARY_PATH", folder, true);
    const char *preloaded = getenv("LD_PRELOAD");
    if (preloaded && strstr(preloaded, REDIRECT))
        return;
    /* A space would split the path. */
    extend_list("LD_PRELOAD", strchr(library, ' ') ? REDIRECT : library, false);
    /* AddressSanitizer insists on being loaded first, lest a library replace its functions. This
     * one replaces none. */
    extend_list("ASAN_OPTIONS", "verify_asan_link_order=0", true);
}

char *find_in_path(const char *name, bool (*skip)(const char *path))
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? format_text("%s", name) : NULL;
    for (const char *folders = getenv("PATH"); folders && *folders;) {
        size_t length = strcspn(folders, ":");
        char *path = format_text("%.*s/%s", (int)length, folders, name);
        if (access(path, X_OK) == 0 && !(skip && skip(path)))
            return path;
        free(path);
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

static bool is_for_onward(const char *path)
{
    static const char *const libraries[] = {"libonward.so", "libmpi_abi.so",  "libmpifort",
                                            "libmpi.so.12", "libmpich.so.12", "libmpichfort.so.12"};
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        if (onward_file_needs(path, libraries[i]))
            return true;
    return false;
}

bool runs_onward_program(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return is_for_onward(path);
}

/* redirect.c finds one that is wrapped or loaded later. */
void refuse_open_mpi(const struct job *job)
{
    for (int i = 0; job->size > 1 && i < job->program_count; i++) {
        const char *name = job->programs[i].command[0];
        char *found = find_in_path(name, NULL);
        const char *path = found ? found : name;
        if (onward_file_needs(path, "libmpi.so") && !is_for_onward(path))
            die(EXIT_CANNOT_RUN,
                "cannot run '%s': it is linked with another MPI, so each rank would be a job of "
                "one; take a build for MPICH, or build it with onward-mpicc",
                name);
        free(found);
    }
}

/* MPICH and its kin, however they were linked, begin by writing to the descriptor in PMI_FD. */
int listen_for_other_mpi(const struct job *job)
{
    int ends[2];
    if (job->size == 1)
        return -1;
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "make a socket");
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    set_number("PMI_FD", ends[1]);
    return ends[0];
}

static const char *folder_of(const struct job *job, const struct program *program)
{
    return program->folder ? program->folder : job->common.folder;
}

static bool enter_folder(const char *folder)
{
    char path[PATH_MAX];
    if (chdir(folder) != 0 || !getcwd(path, sizeof path))
        return false;
    set_text("PWD", path);
    return true;
}

/* Like other launchers, it looks in the current folder last. Returns the error. */
static int run_command(char **command, const char *first_folder)
{
    bool bare = !strchr(command[0], '/');
    if (bare && first_folder) {
        char *path = format_text("%s/%s", first_folder, command[0]);
        execv(path, command);
        free(path);
    }
    execvp(command[0], command);
    int error = errno;
    if (bare && access(command[0], F_OK) == 0) {
        execv(command[0], command);
        error = errno;
    }
    return error;
}

/* A launcher that is not one of those known leaves the size 0. */
static void set_position(const struct job *job, const struct program *program,
                         struct position position)
{
    if (position.size) {
        set_number("ONWARD_RANK", position.rank);
        set_number("ONWARD_SIZE", position.size);
        set_number("ONWARD_LOCAL_RANK", position.local_rank);
        set_number("ONWARD_LOCAL_SIZE", position.local_size);
    }
    if (job->program_count > 1)
        set_number("ONWARD_APPNUM", (int)(program - job->programs));
    else
        unsetenv("ONWARD_APPNUM");
}

/* Those that options ask for join those of the parameter, whatever its source. */
static void set_tracers(const char *asked)
{
    char *others = NULL;
    onward_param_get("trace", &others); /* the rank will report any mistake */
    bool joins = others && *others && !strchr(others, '^');
    char *list = format_text("%s%s%s", asked, joins ? "," : "", joins ? others : "");
    set_text("ONWARD_CLI_trace", list);
    free(list);
    free(others);
}

struct failure become_rank(const struct job *job, const struct rank *rank, struct position position)
{
    const struct program *program = rank->program;
    if (onward_cpus_count(&rank->cpus) && onward_cpus_bind(&rank->cpus) != ONWARD_OK)
        return (struct failure){CANNOT_BIND, position.rank, errno};
    set_position(job, program, position);
    if (environ && (job->common.inherits_nothing || program->inherits_nothing))
        keep_only_named(job, program);
    set_variables(program);
    if (job->tracers)
        set_tracers(job->tracers);
    /* Python holds its output back from a pipe, and would lose it when a peer's crash ends it. */
    must(setenv("PYTHONUNBUFFERED", "1", 0), "set a variable");
    keep_the_heap();
    struct onward_launch_params params = job->params;
    if (program->variables.count || program->tune_files.count)
        onward_launch_params(&params); /* the rank will report any mistake */
    if (params.redirect)
        redirect_to_onward();
    if (folder_of(job, program) && !enter_folder(folder_of(job, program)))
        return (struct failure){CANNOT_ENTER, position.rank, errno};
    int error = run_command(program->command, program->path ? program->path : job->common.path);
    if (error == ENOENT && access(program->command[0], F_OK) == 0)
        return (struct failure){CANNOT_INTERPRET, position.rank, error};
    return (struct failure){CANNOT_RUN, position.rank, error};
}

void die_of(const struct job *job, const struct rank *rank, struct failure failure)
{
    const char *name = rank->program->command[0], *why = strerror(failure.error);
    if (failure.step == CANNOT_BIND)
        die(EXIT_FAILURE, "cannot bind rank %d: %s; try `--bind-to none`", failure.rank, why);
    if (failure.step == CANNOT_ENTER)
        die(EXIT_USAGE, "cannot enter the --wdir folder '%s': %s", folder_of(job, rank->program),
            why);
    if (failure.step == CANNOT_INTERPRET)
        die(EXIT_CANNOT_RUN,
            "cannot run '%s': its interpreter is missing; check its #! line and line endings",
            name);
    if (failure.error != ENOENT)
        die(EXIT_CANNOT_RUN, "cannot run '%s': %s%s", name, why,
            failure.error == EACCES ? "; it must be a file with execute permission" : "");
    die(EXIT_NOT_FOUND, "cannot run '%s': no such %s", name,
        strchr(name, '/') ? "file" : "program in PATH or in the current folder");
}
