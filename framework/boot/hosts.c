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
enum { WIRE_VERSION = 3 };

static int64_t eager_ranks;

const struct onward_framework_spec onward_boot_framework = {
    .name = "boot",
    .help = "How the ranks of a job find each other",
    .params =
        (const struct onward_param[]){
            {"eager_ranks", ONWARD_PARAM_INT, &eager_ranks, "64", .max = INT32_MAX, .level = 4,
             .help = "Up to this many ranks all read each other's addresses at the start; in a "
                     "larger job, those of other hosts are fetched on first use"},
            {0},
        },
    ONWARD_REQUIRES(ONWARD_OPERATION(onward_boot, join), ONWARD_OPERATION(onward_boot, attach),
                    ONWARD_OPERATION(onward_boot, leave), ONWARD_OPERATION(onward_boot, abort),
                    ONWARD_OPERATION_WITH(onward_boot, publish, fetch),
                    ONWARD_OPERATION_WITH(onward_boot, fetch, publish)),
};

/* Sent without the zeros that end it. */
struct introduction {
    struct ow_host_record host;
    uint8_t secret[OW_SECRET]; /* rank 0's is the job's, */
    int32_t eager_ranks;       /* as is this */
    struct ow_keepalive_address keepalive;
    struct onward_cpus cpus;
};

static int introduce(struct introduction *self)
{
    char name[HOST_NAME_MAX + 1] = "", boot_id[40] = "";
    gethostname(name, sizeof name - 1);
    self->host.name = ow_hash_text(0, name);
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, boot_id, sizeof boot_id - 1) > 0)
        self->host.boot_id = ow_hash_text(0, boot_id);
    if (fd >= 0)
        close(fd);
    if (getentropy(self->secret, sizeof self->secret) != 0)
        return onward_fail_errno("cannot make the job's secret");
    return onward_cpus_get(&self->cpus);
}

static int check_version(const struct ow_host_record *record, int rank)
{
    if (record->version == WIRE_VERSION)
        return ONWARD_OK;
    return onward_fail(ONWARD_ERR_PROTOCOL,
                       "rank %d runs another version of Onward, or has another byte order; install "
                       "the same one on every host",
                       rank);
}

static int out_of_memory(void)
{
    return onward_fail(ONWARD_ERR_MEMORY, "cannot list the job's hosts: out of memory");
}

/* Each rank's leader */

/* The next `count` ranks have the leaders `first`, `first + step`, and so on. Ranks that are placed
 * in blocks take a run for each host, and those that are dealt round a run for each turn. */
struct run {
    int32_t count, first, step;
};

static size_t append_leader(struct run *runs, size_t count, int leader)
{
    struct run *last = count ? &runs[count - 1] : NULL;
    if (last && last->count == 1)
        last->step = leader - last->first;
    if (last && leader == last->first + (int64_t)last->count * last->step)
        last->count++;
    else
        runs[count++] = (struct run){1, leader};
    return count;
}

/* `table` is a hash table of the leaders so far, each plus 1, with more slots than there are ranks.
 */
static int find_leader(const struct ow_host_record *records, int rank, bool by_name_alone,
                       int *table, size_t slots)
{
    const struct ow_host_record *own = &records[rank];
    size_t slot = (by_name_alone ? own->name : own->name ^ own->boot_id) % slots;
    for (; table[slot]; slot = (slot + 1) % slots) {
        const struct ow_host_record *other = &records[table[slot] - 1];
        if (other->name == own->name && (by_name_alone || other->boot_id == own->boot_id))
            return table[slot] - 1;
    }
    table[slot] = rank + 1;
    return rank;
}

static int encode_leaders(const void *all, int size, struct onward_blob *summary)
{
    const struct ow_host_record *records = all;
    bool by_name_alone = false;
    for (int rank = 0; rank < size; rank++) {
        if (check_version(&records[rank], rank) != ONWARD_OK)
            return ONWARD_ERR_PROTOCOL;
        if (records[rank].tracers != records[0].tracers)
            return onward_fail(ONWARD_ERR_PARAM,
                               "ranks 0 and %d have different tracers; give every rank the same "
                               "value of the parameter trace",
                               rank);
        by_name_alone |= !records[rank].boot_id;
    }
    size_t slots = 2 * (size_t)size + 1, count = 0;
    int *table = ow_sparse_alloc(slots * sizeof *table);
    struct run *runs = table ? malloc(((size_t)size / 2 + 1) * sizeof *runs) : NULL;
    for (int rank = 0; runs && rank < size; rank++)
        count = append_leader(runs, count, find_leader(records, rank, by_name_alone, table, slots));
    ow_sparse_free(table, slots * sizeof *table);
    *summary = (struct onward_blob){runs, count * sizeof *runs};
    return runs ? ONWARD_OK : out_of_memory();
}

static bool decode_leaders(struct ow_hosts *hosts, const struct run *runs, size_t count)
{
    int rank = 0;
    for (const struct run *run = runs; run < runs + count; run++) {
        for (int64_t i = 0, leader = run->first; i < run->count; i++, leader += run->step) {
            if (rank == hosts->size || leader < 0 || leader > rank)
                return false;
            hosts->leaders[rank++] = (int)leader;
        }
    }
    return rank == hosts->size;
}

static int find_leaders(struct ow_hosts *hosts, struct ow_round *round)
{
    struct onward_blob runs;
    int status = ow_round_summarize(round, sizeof(struct ow_host_record), encode_leaders, &runs);
    if (status != ONWARD_OK)
        return status;
    if (!(hosts->leaders = calloc((size_t)hosts->size, sizeof *hosts->leaders)))
        status = out_of_memory();
    else if (!decode_leaders(hosts, runs.data, runs.length / sizeof(struct run)))
        status = onward_fail(ONWARD_ERR_PROTOCOL, "rank 0 sent a malformed list of hosts");
    free((void *)runs.data);
    return status;
}

/* This rank's neighbours */

static int find_placement(struct ow_hosts *hosts, struct ow_round *round)
{
    struct onward_placement *placement = &hosts->placement;
    struct onward_cpus contested = {0};
    int rivals = 0;
    for (int rank = 0; rank < hosts->size; rank++) {
        if (hosts->leaders[rank] != hosts->leaders[hosts->rank])
            continue;
        struct introduction neighbour;
        int status = ow_round_read(round, rank, &neighbour, sizeof neighbour);
        if (status != ONWARD_OK)
            return status;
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
    return ONWARD_OK;
}

static int follow_rank_0(struct ow_hosts *hosts, struct ow_round *round)
{
    struct introduction first;
    int status = ow_round_read(round, 0, &first, sizeof first);
    memcpy(hosts->secret, first.secret, sizeof hosts->secret);
    round->store->large = hosts->size > first.eager_ranks;
    return status == ONWARD_OK ? check_version(&first.host, 0) : status;
}

static int watch_next_rank(const struct ow_hosts *hosts, struct ow_round *round)
{
    struct introduction next;
    int rank = (hosts->rank + 1) % hosts->size;
    int status = ow_round_read(round, rank, &next, sizeof next);
    if (status == ONWARD_OK && next.host.version == WIRE_VERSION)
        ow_keepalive_connect(rank, &next.keepalive);
    return status;
}

static int meet(struct ow_hosts *hosts, struct ow_store *store, struct ow_round *round)
{
    struct introduction self = {.host = {WIRE_VERSION, hosts->tracers},
                                .eager_ranks = (int32_t)eager_ranks,
                                .keepalive = ow_keepalive_address()};
    int status = introduce(&self);
    size_t length = sizeof self;
    while (length > sizeof self.host && ((const char *)&self)[length - 1] == 0)
        length--;
    hosts->placement.mine = self.cpus;
    if (status == ONWARD_OK)
        status = ow_round_publish(store, (struct onward_blob){&self, length}, round);
    if (status == ONWARD_OK)
        status = follow_rank_0(hosts, round);
    if (status == ONWARD_OK)
        status = watch_next_rank(hosts, round);
    if (status == ONWARD_OK)
        status = find_leaders(hosts, round);
    return status == ONWARD_OK ? find_placement(hosts, round) : status;
}

/* What the launcher implies */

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

int ow_hosts_exchange(struct ow_hosts *hosts, struct ow_store *store)
{
    if (hosts->size > 1 || getenv("ONWARD_RANK"))
        buffer_output_by_line();
    hosts->app_number = find_app_number(hosts, store->boot);
    struct ow_round round = {0};
    int status = meet(hosts, store, &round);
    ow_round_free(&round);
    return status;
}
