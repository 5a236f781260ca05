#include "inherit.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static int number_of(const struct dirent *entry)
{
    return (int)strtol(entry->d_name, NULL, 10);
}

static int is_inheritable(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && fcntl(number_of(entry), F_GETFD) == 0;
}

static mode_t type_of(int fd)
{
    struct stat about;
    return fstat(fd, &about) == 0 ? about.st_mode & S_IFMT : S_IFREG;
}

static void free_list(struct inheritable list)
{
    for (int i = 0; i < list.count; i++)
        free(list.entries[i]);
    free(list.entries);
}

struct inheritable inherit_note(void)
{
    struct inheritable list = {0};
    list.count = scandir("/proc/self/fd", &list.entries, is_inheritable, versionsort);
    return list;
}

void inherit_none_since(struct inheritable before)
{
    struct inheritable now = inherit_note();
    for (int i = 0, old = 0; before.count >= 0 && i < now.count; i++) {
        int fd = number_of(now.entries[i]);
        while (old < before.count && number_of(before.entries[old]) < fd)
            old++;
        if ((old == before.count || number_of(before.entries[old]) != fd) &&
            type_of(fd) != S_IFREG && type_of(fd) != S_IFIFO)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    free_list(now);
    free_list(before);
}

void inherit_none_under(int epoll)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/self/fdinfo/%d", epoll);
    FILE *watched = fopen(line, "re");
    if (!watched)
        return;
    while (fgets(line, sizeof line, watched)) {
        if (strncmp(line, "tfd:", strlen("tfd:")) != 0)
            continue;
        int fd = (int)strtol(line + strlen("tfd:"), NULL, 10);
        if (type_of(fd) == S_IFSOCK)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
        else
            inherit_none_under(fd);
    }
    fclose(watched);
}
