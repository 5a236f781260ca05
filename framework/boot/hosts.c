#include "boot/hosts.h"
#include "boot/keepalive.h"
#include "progress/context.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* Changes with anything that ranks say to each other. It also reads wrong in another byte order. */
enum { WIRE_VERSION = 2 };

const struct onward_framework_spec onward_boot_framework = {
    .name = "boot",
    .help = "How the ranks of a job find each other",
    ONWARD_REQUIRES(ONWARD_OPERATION(onward_boot, join), ONWARD_OPERATION(onward_boot, attach),
                    ONWARD_OPERATION(onward_boot, exchange), ONWARD_OPERATION(onward_boot, leave),
                    ONWARD_OPERATION(onward_boot, abort)),
};

/* Sent without the zeros that end it. */
struct introduction {
    uint32_t version, tracers;
    uint8_t secret[OW_SECRET]; /* rank 0's is the job's */
    struct host {
        char name[HOST_NAME_MAX + 1];
        char boot_id[40]; /* machines may share a name */
    } host;
    struct ow_keepalive_address keepalive;
    struct onward_cpus cpus;
};

enum { SHORTEST = offsetof(struct introduction, cpus) };

static struct introduction read_introduction(struct onward_blob blob)
{
    struct introduction introduction = {0};
    memcpy(&introduction, blob.data, OW_MIN(blob.length, sizeof introduction));
    return introduction;
}

static int introduce(struct introduction *self)
{
    gethostname(self->host.name, sizeof self->host.name - 1);
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, self->host.boot_id, sizeof self->host.boot_id) <= 0)
        self->host.boot_id[0] = '\0';
    if (fd >= 0)
        close(fd);
    if (getentropy(self->secret, sizeof self->secret) != 0)
        return onward_fail_errno("cannot make the job's secret");
    return onward_cpus_get(&self->cpus);
}

struct comparison {
    const struct onward_blob *all;
    size_t length; /* of a struct host: the name alone if some rank has no /proc */
};

static int compare_hosts(const struct comparison *by, int a, int b)
{
    const size_t at = offsetof(struct introduction, host);
    return memcmp((const char *)by->all[a].data + at, (const char *)by->all[b].data + at,
                  by->length);
}

static int by_host_then_rank(const void *first, const void *second, void *by)
{
    int a = *(const int *)first, b = *(const int *)second, order = compare_hosts(by, a, b);
    return order ? order : a - b;
}

static void find_leaders(struct ow_hosts *hosts, const struct onward_blob *all, int *sorted)
{
    struct comparison by = {all, sizeof(struct host)};
    for (int rank = 0; rank < hosts->size; rank++) {
        sorted[rank] = rank;
        if (!((const char *)all[rank].data)[offsetof(struct introduction, host.boot_id)])
            by.length = offsetof(struct host, boot_id);
    }
    qsort_r(sorted, (size_t)hosts->size, sizeof *sorted, by_host_then_rank, &by);
    for (int i = 0, leader = sorted[0]; i < hosts->size; i++) {
        if (compare_hosts(&by, leader, sorted[i]) != 0)
            leader = sorted[i];
        hosts->leaders[sorted[i]] = leader;
    }
}

static void find_placement(struct ow_hosts *hosts, const struct onward_blob *all)
{
    struct onward_placement *placement = &hosts->placement;
    struct onward_cpus contested = {0};
    int rivals = 0;
    for (int rank = 0; rank < hosts->size; rank++) {
        if (hosts->leaders[rank] != hosts->leaders[hosts->rank])
            continue;
        struct introduction neighbour = read_introduction(all[rank]);
        placement->sharing_index += rank < hosts->rank;
        placement->sharing_count++;
        onward_cpus_add(&placement->taken, &neighbour.cpus);
        if (onward_cpus_overlap(&placement->mine, &neighbour.cpus)) {
            onward_cpus_add(&contested, &neighbour.cpus);
            rivals++;
        }
    }
    onward_cpus_add(&placement->allowed, &placement->taken);
    placement->crowded =
        rivals > onward_cpus_count(&contested) || ow_over_quota(placement->sharing_count);
}

static int meet(struct ow_hosts *hosts, const struct onward_boot *boot, struct onward_blob *all,
                int *sorted)
{
    struct introduction self = {
        .version = WIRE_VERSION, .tracers = hosts->tracers, .keepalive = ow_keepalive_address()};
    int status = introduce(&self);
    size_t length = sizeof self;
    while (length > SHORTEST && ((const char *)&self)[length - 1] == 0)
        length--;
    if (status == ONWARD_OK)
        status = boot->exchange((struct onward_blob){&self, length}, all);
    if (status != ONWARD_OK)
        return status;
    for (int rank = 0; rank < hosts->size; rank++)
        if (all[rank].length < SHORTEST || read_introduction(all[rank]).version != WIRE_VERSION)
            return onward_fail(ONWARD_ERR_PROTOCOL,
                               "rank %d runs another version of Onward, or has another "
                               "byte order; install the same one on every host",
                               rank);
    struct introduction first = read_introduction(all[0]);
    for (int rank = 1; rank < hosts->size; rank++)
        if (read_introduction(all[rank]).tracers != first.tracers)
            return onward_fail(ONWARD_ERR_PARAM,
                               "ranks 0 and %d have different tracers; give every rank the same "
                               "value of the parameter trace",
                               rank);
    memcpy(hosts->secret, first.secret, sizeof hosts->secret);
    hosts->placement.mine = self.cpus;
    int next = (hosts->rank + 1) % hosts->size;
    struct introduction neighbour = read_introduction(all[next]);
    ow_keepalive_connect(next, &neighbour.keepalive);
    find_leaders(hosts, all, sorted);
    find_placement(hosts, all);
    return ONWARD_OK;
}

static bool variable_is(const char *name, int number)
{
    const char *text = getenv(name);
    return text && strtol(text, NULL, 10) == number;
}

/* onward-run's word holds also where another launcher started the job for it, but not in a job
 * that has only inherited its variables. */
static int find_app_number(const struct ow_hosts *hosts, const struct onward_boot *boot)
{
    const char *text = getenv("ONWARD_APPNUM");
    if (text && variable_is("ONWARD_RANK", hosts->rank) && variable_is("ONWARD_SIZE", hosts->size))
        return (int)strtol(text, NULL, 10);
    bool knows = boot->size > offsetof(struct onward_boot, app_number) && boot->app_number;
    return knows ? boot->app_number() : 0;
}

/* A launcher reads its ranks through pipes, for which stdio holds whole blocks back, and it kills
 * them all when one fails. So that their lines reach the log, each leaves as it ends. A buffer of
 * another size than stdio's own is the program's choice, and stays. */
static void buffer_output_by_line(void)
{
    struct stat file;
    if (fstat(STDOUT_FILENO, &file) != 0 || !(S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)))
        return;
    size_t size = __fbufsize(stdout);
    bool usual = size == 0 || size == (size_t)file.st_blksize || size == BUFSIZ;
    /* A stream that has been used changes its mode only with its buffer, which must outlive this
     * library. */
    static char *buffer;
    if (usual && !buffer && (buffer = malloc(BUFSIZ))) {
        fflush(stdout);
        setvbuf(stdout, buffer, _IOLBF, BUFSIZ);
    }
}

int ow_hosts_exchange(struct ow_hosts *hosts, const struct onward_boot *boot)
{
    if (hosts->size > 1 || getenv("ONWARD_RANK"))
        buffer_output_by_line();
    hosts->app_number = find_app_number(hosts, boot);
    size_t size = (size_t)hosts->size;
    struct onward_blob *all = calloc(size, sizeof *all);
    int *sorted = calloc(size, sizeof *sorted);
    hosts->leaders = calloc(size, sizeof *hosts->leaders);
    int status = all && sorted && hosts->leaders
                     ? meet(hosts, boot, all, sorted)
                     : onward_fail(ONWARD_ERR_MEMORY, "cannot list the job's hosts: out of memory");
    free(sorted);
    free(all);
    return status;
}
