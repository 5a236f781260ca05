/* libonward-redirect.so, which onward-run preloads, so that a program uses Onward's MPI libraries
 * even where an RPATH names another's. Preloading those themselves would not do: which ABI a script
 * will load is not known, and the two give the same names different meanings.
 *
 * The dynamic linker never searches for a name that a loaded library already has. So a process that
 * may load more later gets Onward's libraries now, with their symbols out of sight; and one that
 * has started with another's starts again. This file uses the C library alone. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define SAVED_PRELOAD "ONWARD_SAVED_PRELOAD"

/* In the order in which their symbols must be found. */
static const char *const libraries[] = {"libmpi.so.12", "libmpifort.so.12", "libmpich.so.12",
                                        "libmpichfort.so.12", "libmpi_abi.so.1"};
enum { LIBRARIES = sizeof libraries / sizeof *libraries, STANDARD_ABI = LIBRARIES - 1 };

static char folder[PATH_MAX];

struct census {
    const char *foreign; /* one of `libraries` from another folder */
    bool mpich_abi, onward, calls_dlopen;
};

static const char *own_path(int library)
{
    static char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, libraries[library]);
    return path;
}

/* Whether the name is among the object's dynamic symbols. */
static bool mentions_dlopen(const struct dl_phdr_info *object)
{
    uintptr_t names = 0, size = 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++) {
            names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
            size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
        }
    }
    if (names < object->dlpi_addr) /* not every dynamic linker relocates the entry */
        names += object->dlpi_addr;
    return names && memmem((void *)names, size, "dlopen", sizeof "dlopen");
}

static int count_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct census *census = argument;
    const char *slash = strrchr(object->dlpi_name, '/'), *name = slash ? slash + 1 : "";
    for (int i = 0; i < LIBRARIES; i++) {
        struct stat loaded, own;
        if (strcmp(name, libraries[i]) != 0 || stat(own_path(i), &own) != 0)
            continue;
        census->mpich_abi |= i != STANDARD_ABI;
        if (stat(object->dlpi_name, &loaded) == 0 &&
            (loaded.st_dev != own.st_dev || loaded.st_ino != own.st_ino))
            census->foreign = object->dlpi_name;
    }
    census->onward |= strstr(name, "libonward.so") == name;
    if (!census->calls_dlopen && strstr(name, "libc.so") != name &&
        strstr(name, "libonward-redirect") != name)
        census->calls_dlopen = mentions_dlopen(object);
    return 0;
}

__attribute__((noreturn)) static void refuse(const char *why, const char *detail)
{
    fprintf(stderr, "onward-run: cannot run this rank: %s%s\n", why, detail);
    _exit(126);
}

/* Onward's libraries go last, so that a preloaded profiler still comes first. */
static void start_again(const struct census *census, char **argv)
{
    const char *before = getenv("LD_PRELOAD");
    char *list = NULL, program[PATH_MAX] = "";
    size_t length;
    FILE *stream = open_memstream(&list, &length);
    if (!stream || !before)
        return;
    fputs(before, stream);
    for (int i = census->mpich_abi ? 0 : STANDARD_ABI; i < LIBRARIES; i++)
        fprintf(stream, ":%s", own_path(i));
    if (fclose(stream) == 0 && readlink("/proc/self/exe", program, sizeof program - 1) > 0 &&
        setenv(SAVED_PRELOAD, before, 1) == 0 && setenv("LD_PRELOAD", list, 1) == 0)
        execv(program, argv);
    free(list);
}

/* Libraries that were built with a sanitizer load only into a program that has it. */
static bool can_load_onward(void)
{
    return !SANITIZED || dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace");
}

/* glibc passes a constructor main()'s arguments. musl does not, but there LD_LIBRARY_PATH outranks
 * an RPATH, and no process needs to start again. */
__attribute__((constructor)) static void redirect(int argc, char **argv)
{
    (void)argc;
    Dl_info self;
    if (!dladdr(folder, &self) || !strchr(self.dli_fname, '/'))
        return;
    snprintf(folder, sizeof folder, "%s", self.dli_fname);
    *strrchr(folder, '/') = '\0';
    const char *saved = getenv(SAVED_PRELOAD);
    if (saved) { /* the program's children may be of another ABI */
        setenv("LD_PRELOAD", saved, 1);
        unsetenv(SAVED_PRELOAD);
    }
    struct census census = {0};
    dl_iterate_phdr(count_object, &census);
    if (census.foreign && !saved)
        start_again(&census, argv);
    if (census.foreign)
        refuse("Onward's library cannot be put in the place of ", census.foreign);
    if (!census.calls_dlopen || (census.onward && !census.mpich_abi) || !can_load_onward())
        return;
    for (int i = STANDARD_ABI; i >= 0; i--)
        if (!dlopen(own_path(i), RTLD_LAZY | RTLD_LOCAL))
            dlerror(); /* which the program must not find */
}

/* For a program that sets ASAN_OPTIONS anew; environment.c says why. */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* Open MPI's ABI is not offered, and its programs would each run as a job of one. */

static bool file_has(const char *name, int pid, const char *text, char *line, int size)
{
    snprintf(line, (size_t)size, "/proc/%d/%s", pid, name);
    FILE *file = fopen(line, "re");
    bool found = false;
    while (file && !found && fgets(line, size, file))
        found = strstr(line, text);
    if (file)
        fclose(file);
    return found;
}

/* A child of a program that has joined the job is rightly a job of one. */
static bool stands_for_a_rank(void)
{
    const char *size = getenv("ONWARD_SIZE");
    if (!size || strcmp(size, "1") == 0 || getenv("PMIX_RANK"))
        return false;
    char line[PATH_MAX + 128];
    for (int pid = getppid(); pid > 1 && !file_has("comm", pid, "onward-run", line, sizeof line);) {
        if (file_has("maps", pid, "/mca_boot_", line, sizeof line))
            return false;
        if (!file_has("status", pid, "PPid:", line, sizeof line))
            break;
        pid = (int)strtol(line + strlen("PPid:"), NULL, 10);
    }
    return true;
}

static void refuse_open_mpi(void)
{
    if (stands_for_a_rank())
        refuse("it is linked with another MPI, Open MPI, so each rank would be a job of one; ",
               "take a build for MPICH, or build it with onward-mpicc");
}

/* What MPI_Init() calls there. */
EXPORT int ompi_mpi_init(int argc, char **argv, int requested, int *provided, bool again);
int ompi_mpi_init(int argc, char **argv, int requested, int *provided, bool again)
{
    refuse_open_mpi();
    Dl_info caller;
    void *library = dladdr(__builtin_return_address(0), &caller)
                        ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    __typeof__(ompi_mpi_init) *real = library ? dlsym(library, "ompi_mpi_init") : NULL;
    if (!real || real == ompi_mpi_init)
        refuse("Open MPI's library cannot be found; ", "use `--mca launch_base_redirect false`");
    return real(argc, argv, requested, provided, again);
}

static int find_open_mpi(struct dl_phdr_info *object, size_t size, void *path)
{
    (void)size;
    *(const char **)path = object->dlpi_name;
    return strstr(object->dlpi_name, "/libmpi.so") && !strstr(object->dlpi_name, "/libmpi.so.12");
}

/* Some builds of Open MPI bind that call within the library. Their job at least fails. */
__attribute__((destructor)) static void refuse_open_mpi_at_exit(void)
{
    const char *path;
    void *library =
        dl_iterate_phdr(find_open_mpi, &path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    int (*ask)(int *) = library ? dlsym(library, "PMPI_Initialized") : NULL;
    int initialized = 0;
    if (ask && ask(&initialized) == 0 && initialized)
        refuse_open_mpi();
}
