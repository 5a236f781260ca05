/* What programs are linked with. One that another MPI built against the standard ABI must load
 * Onward's libmpi_abi here. With the other's, each rank would silently be a job of its own. */
#include "run.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

#define LIBRARY "libmpi_abi.so.1"

static bool read_at(int fd, void *to, size_t length, uint64_t offset)
{
    return pread(fd, to, length, (off_t)offset) == (ssize_t)length;
}

/* The segment of this type; for PT_LOAD, the one that has `address`. */
static bool find_segment(int fd, unsigned type, uint64_t address, ElfW(Phdr) * segment)
{
    ElfW(Ehdr) header;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (read_at(fd, segment, sizeof *segment, header.e_phoff + i * sizeof *segment) &&
            segment->p_type == type &&
            (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
            return true;
    return false;
}

/* Reads on to the next dynamic entry with this tag. */
static bool next_entry(int fd, uint64_t *offset, int tag, ElfW(Dyn) * entry)
{
    while (read_at(fd, entry, sizeof *entry, *offset) && entry->d_tag != DT_NULL) {
        *offset += sizeof *entry;
        if (entry->d_tag == tag)
            return true;
    }
    return false;
}

/* Whether the program is linked with a library whose name starts like this. */
static bool needs(int fd, const char *library)
{
    ElfW(Phdr) dynamic, loaded;
    ElfW(Dyn) entry, strings;
    if (!find_segment(fd, PT_DYNAMIC, 0, &dynamic) ||
        !next_entry(fd, &(uint64_t){dynamic.p_offset}, DT_STRTAB, &strings) ||
        !find_segment(fd, PT_LOAD, strings.d_un.d_ptr, &loaded))
        return false;
    uint64_t names = strings.d_un.d_ptr - loaded.p_vaddr + loaded.p_offset;
    char name[sizeof LIBRARY];
    for (uint64_t offset = dynamic.p_offset; next_entry(fd, &offset, DT_NEEDED, &entry);)
        if (read_at(fd, name, strlen(library), names + entry.d_un.d_val) &&
            memcmp(name, library, strlen(library)) == 0)
            return true;
    return false;
}

/* Whether the program needs the library and has an RPATH, which outranks LD_LIBRARY_PATH. */
static bool overrides_path(int fd)
{
    ElfW(Phdr) dynamic;
    ElfW(Dyn) entry;
    return needs(fd, LIBRARY) && find_segment(fd, PT_DYNAMIC, 0, &dynamic) &&
           next_entry(fd, &(uint64_t){dynamic.p_offset}, DT_RPATH, &entry);
}

bool runs_onward_program(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool linked = needs(fd, LIBRARY) || needs(fd, "libonward.so");
    close(fd);
    return linked;
}

/* Opens the file that a rank will run. */
static int open_program(const char *name)
{
    const char *folders = strchr(name, '/') ? NULL : getenv("PATH");
    while (folders && *folders) {
        char path[PATH_MAX];
        size_t length = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)length, folders, name);
        if (access(path, X_OK) == 0)
            return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        folders += length + (folders[length] == ':');
    }
    return open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Sets a list to two parts, either of which may be missing. */
static void set_list(const char *variable, const char *first, const char *second)
{
    char *list;
    bool both = first && *first && second && *second;
    must(asprintf(&list, "%s%s%s", first ? first : "", both ? ":" : "", second ? second : ""),
         "set a variable");
    must(setenv(variable, list, 1), "set a variable");
    free(list);
}

static bool belongs_to_another_mpi(int fd)
{
    return (needs(fd, "libmpi.so") || needs(fd, "libmpich.so")) && !needs(fd, LIBRARY) &&
           !needs(fd, "libonward.so");
}

void prefer_own_mpi(const struct job *job)
{
    Dl_info onward;
    char found[PATH_MAX], folder[PATH_MAX + 16], library[PATH_MAX + 32];
    if (!dladdr(onward_version(), &onward) || !realpath(onward.dli_fname, found))
        return;
    *strrchr(found, '/') = '\0';
    snprintf(folder, sizeof folder, "%s/onward-mpi", found);
    snprintf(library, sizeof library, "%s/" LIBRARY, folder);
    set_list("LD_LIBRARY_PATH", folder, getenv("LD_LIBRARY_PATH"));

    bool preload = false;
    for (int rank = 0; rank < job->size; rank++) {
        if (rank && job->ranks[rank].command == job->ranks[rank - 1].command)
            continue;
        int fd = open_program(job->ranks[rank].command[0]);
        if (fd < 0)
            continue;
        if (job->size > 1 && belongs_to_another_mpi(fd))
            die(EXIT_CANNOT_RUN,
                "cannot run '%s': it is linked with another MPI, so each rank would be a job of "
                "one; build it with onward-mpicc",
                job->ranks[rank].command[0]);
        preload |= overrides_path(fd);
        close(fd);
    }
    /* Last, so that a preloaded profiler still comes first. */
    if (preload)
        set_list("LD_PRELOAD", getenv("LD_PRELOAD"), library);
}
