/* Reading programs and libraries without loading them. */
#include "mca/internal.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char cut_short[] = "the file is cut short; build or copy it again";

struct elf {
    int fd;
    size_t size;
    ElfW(Ehdr) header;
};

static bool read_at(const struct elf *elf, void *to, size_t length, uint64_t offset)
{
    return pread(elf->fd, to, length, (off_t)offset) == (ssize_t)length;
}

/* Returns what is wrong, or NULL. */
static const char *read_header(int fd, struct elf *elf)
{
    struct stat about;
    if (fstat(fd, &about) != 0 || !S_ISREG(about.st_mode))
        return "it is not an ordinary file";
    *elf = (struct elf){.fd = fd, .size = (size_t)about.st_size};
    ssize_t got = pread(fd, &elf->header, sizeof elf->header, 0);
    if (got < 0 || memcmp(elf->header.e_ident, ELFMAG, (size_t)OW_MIN(got, SELFMAG)) != 0)
        return "it is not a shared library";
    if (got < (ssize_t)sizeof elf->header)
        return cut_short;
    if (elf->header.e_phentsize != sizeof(ElfW(Phdr)))
        return "it is not a shared library for this kind of machine";
    return NULL;
}

static bool read_segment(const struct elf *elf, size_t index, ElfW(Phdr) * segment)
{
    return read_at(elf, segment, sizeof *segment, elf->header.e_phoff + index * sizeof *segment);
}

/* The dynamic linker maps a file that was cut short, and then dies of SIGBUS. */
const char *ow_elf_flaw(int fd)
{
    struct elf elf;
    const char *flaw = read_header(fd, &elf);
    if (flaw)
        return flaw;
    ElfW(Phdr) segment;
    for (size_t i = 0; i < elf.header.e_phnum; i++)
        if (!read_segment(&elf, i, &segment) || segment.p_offset + segment.p_filesz > elf.size)
            return cut_short;
    size_t sections = (size_t)elf.header.e_shnum * elf.header.e_shentsize;
    return elf.header.e_shoff + sections > elf.size ? cut_short : NULL;
}

/* The segment of this type; for PT_LOAD, the one that has `address`. */
static bool find_segment(const struct elf *elf, unsigned type, uint64_t address,
                         ElfW(Phdr) * segment)
{
    for (size_t i = 0; i < elf->header.e_phnum; i++)
        if (read_segment(elf, i, segment) && segment->p_type == type &&
            (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
            return true;
    return false;
}

/* Reads on to the next dynamic entry with this tag. */
static bool next_entry(const struct elf *elf, uint64_t *offset, int tag, ElfW(Dyn) * entry)
{
    while (read_at(elf, entry, sizeof *entry, *offset) && entry->d_tag != DT_NULL) {
        *offset += sizeof *entry;
        if (entry->d_tag == tag)
            return true;
    }
    return false;
}

static bool needs(const struct elf *elf, const char *library)
{
    ElfW(Phdr) dynamic, loaded;
    ElfW(Dyn) entry, strings;
    if (!find_segment(elf, PT_DYNAMIC, 0, &dynamic) ||
        !next_entry(elf, &(uint64_t){dynamic.p_offset}, DT_STRTAB, &strings) ||
        !find_segment(elf, PT_LOAD, strings.d_un.d_ptr, &loaded))
        return false;
    uint64_t names = strings.d_un.d_ptr - loaded.p_vaddr + loaded.p_offset;
    char name[63];
    size_t length = strnlen(library, sizeof name);
    for (uint64_t offset = dynamic.p_offset; next_entry(elf, &offset, DT_NEEDED, &entry);)
        if (read_at(elf, name, length, names + entry.d_un.d_val) &&
            memcmp(name, library, length) == 0)
            return true;
    return false;
}

bool onward_file_needs(const char *path, const char *library)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    struct elf elf;
    bool found = !read_header(fd, &elf) && needs(&elf, library);
    close(fd);
    return found;
}
