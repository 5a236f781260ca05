/* The CPU quota of this process's control groups, version 1 or 2. */
#include "util/quota.h"

#include <limits.h>
#include <onward/topology.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* The first two numbers of a file. "max", or no file, reads as 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char line[64] = "", *rest;
    FILE *file = open_in(folder, name);
    if (file) {
        if (!fgets(line, sizeof line, file))
            *line = '\0';
        fclose(file);
    }
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static double quota_of(const char *folder, bool unified)
{
    long long quota[2], period[2];
    read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (quota[0] <= 0)
        return 0;
    if (unified)
        period[0] = quota[1];
    else
        read_numbers(folder, "cpu.cfs_period_us", period);
    return period[0] > 0 ? (double)quota[0] / (double)period[0] : 0;
}

static double tighter(double a, double b)
{
    return a == 0 || (b > 0 && b < a) ? b : a;
}

static bool lists_cpu(char *names)
{
    for (char *name; (name = strsep(&names, ",\n"));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* mountinfo writes a space or a backslash as \ooo, and systemd's group names hold backslashes. */
static void unescape(char *text)
{
    for (char *from = text; (*text = *from++); text++) {
        if (*text == '\\' && strspn(from, "01234567") >= 3) {
            *text = (char)((from[0] - '0') << 6 | (from[1] - '0') << 3 | (from[2] - '0'));
            from += 3;
        }
    }
}

/* The tightest quota from `group` up to the top of the mount that this line of mountinfo shows. */
static double quota_in_mount(const char *root, char *line, const char *group, bool unified)
{
    char *fields[5], *kind = strstr(line, unified ? " - cgroup2 " : " - cgroup ");
    if (!kind || (!unified && !lists_cpu(strrchr(kind, ' ') + 1)))
        return 0;
    for (int i = 0; i < 5; i++)
        if (!(fields[i] = strsep(&line, " ")))
            return 0;
    char *top = fields[3], *mount = fields[4], folder[PATH_MAX];
    unescape(top);
    unescape(mount);
    size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top), stem = strlen(root) + strlen(mount);
    if (strncmp(group, top, hidden) != 0 || (group[hidden] && group[hidden] != '/') ||
        snprintf(folder, sizeof folder, "%s%s%s", root, mount, group + hidden) >= PATH_MAX)
        return 0;
    double quota = quota_of(folder, unified);
    for (char *slash; (slash = strrchr(folder + stem, '/'));) {
        *slash = '\0';
        quota = tighter(quota, quota_of(folder, unified));
    }
    return quota;
}

double ow_cpu_quota_under(const char *root)
{
    FILE *groups = open_in(root, "proc/self/cgroup");
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    char line[PATH_MAX], mount[PATH_MAX];
    double quota = 0;
    while (groups && mounts && fgets(line, sizeof line, groups)) {
        char *group = line; /* "id:controllers:group" */
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        bool unified = group && !*controllers;
        if (!group || !(unified || lists_cpu(controllers)))
            continue;
        for (rewind(mounts); fgets(mount, sizeof mount, mounts);)
            quota = tighter(quota, quota_in_mount(root, mount, group, unified));
    }
    if (groups)
        fclose(groups);
    if (mounts)
        fclose(mounts);
    return quota;
}

double onward_cpu_quota(void)
{
    return ow_cpu_quota_under("");
}
