/* The launcher of a simulated job. A phantom says what a process of its host said, or else rank 0.
 * Of the blobs' contents, this knows only where the host's name is, and what a row is. */
#include "boot/hosts.h"
#include "simulation.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int64_t descriptor, place;
static struct simulation *job;
static struct process *self;
static const struct onward_boot_setup *setup;

static int join(int *rank, int *size, struct onward_cpus *allowed)
{
    (void)allowed;
    job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED, (int)descriptor, 0);
    if (job == MAP_FAILED)
        return onward_fail_errno("cannot join the simulation");
    self = &job->processes[place];
    *rank = self->rank;
    *size = job->size;
    return ONWARD_OK;
}

static int attach(const struct onward_boot_setup *given)
{
    setup = given;
    return ONWARD_OK;
}

static bool all_have_arrived(void *unused)
{
    (void)unused;
    return job->arrivals >= self->rounds * PROCESSES || job->broken;
}

/* It cannot arm, so the wait looks again after each nap. */
static int keep_awake(onward_callback *callback, void *unused)
{
    (void)callback, (void)unused;
    return 0;
}

static int publish(unsigned round, struct onward_blob mine)
{
    size_t at = atomic_fetch_add(&job->used, mine.length);
    if (round != self->rounds++ || round >= ROUNDS_MAX || at + mine.length > BLOBS_SIZE)
        return onward_fail(ONWARD_ERR_STATE, "round %u is out of order or finds no room", round);
    if (mine.data)
        memcpy(job->blobs + at, mine.data, mine.length);
    self->blobs[round].stored = mine.data;
    self->blobs[round].at = at;
    self->blobs[round].length = mine.length;
    self->published += mine.length;
    job->arrivals++;
    onward_callback *callback = NULL;
    int status = onward_callback_add(setup->context,
                                     &(struct onward_callback_spec){.poll = keep_awake}, &callback);
    if (status == ONWARD_OK)
        status = onward_boot_wait(setup, all_have_arrived);
    onward_callback_remove(callback);
    return job->broken ? onward_fail(ONWARD_ERR_PEER_LOST, "another rank has failed") : status;
}

static const struct process *speaker_for(int rank)
{
    const struct process *found = job->processes;
    int host = job->host_of(rank);
    for (const struct process *each = job->processes + PROCESSES; each-- > job->processes;) {
        if (each->rank == rank)
            return each;
        if (job->host_of(each->rank) == host)
            found = each;
    }
    return found;
}

static void copy_blob(unsigned round, int rank, char *to, size_t length)
{
    memcpy(to, job->blobs + speaker_for(rank)->blobs[round].at, length);
    uint64_t name = (uint64_t)job->host_of(rank) * 0x9e3779b97f4a7c15;
    if (round == 0)
        memcpy(to + offsetof(struct ow_host_record, name), &name, sizeof name);
}

/* A row has the start of each of its ranks' blobs of the round before. */
static char *make_row(unsigned round, int first, size_t *length)
{
    int width = ow_row_width(job->size),
        count = job->size - first < width ? job->size - first : width;
    size_t record = job->processes[0].blobs[round].length / (size_t)width;
    char *row = malloc(*length = (size_t)count * record);
    for (int i = 0; row && i < count; i++)
        copy_blob(round - 1, first + i, row + (size_t)i * record, record);
    return row;
}

static int fetch(unsigned round, int rank, struct onward_blob *blob)
{
    const struct process *speaker = speaker_for(rank);
    if (round >= self->rounds || rank == job->forgotten ||
        (speaker->rank == rank && !speaker->blobs[round].stored))
        return onward_fail(ONWARD_ERR_STATE, "rank %d has no blob of round %u", rank, round);
    size_t length = speaker->blobs[round].length;
    char *bytes;
    if (self->rank == 0 && !job->processes[1].blobs[round].stored && speaker->rank != rank)
        bytes = make_row(round, rank, &length);
    else if ((bytes = malloc(length + 1)))
        copy_blob(round, rank, bytes, length);
    *blob = (struct onward_blob){bytes, length};
    self->fetches++;
    self->fetched += length;
    self->fetched_from_afar += job->host_of(rank) != job->host_of(self->rank) ? length : 0;
    return bytes ? ONWARD_OK : onward_fail_errno("cannot fetch");
}

static void leave(bool finalized)
{
    (void)finalized;
}

static bool abort_job(int status, const char *message)
{
    (void)status, (void)message;
    return false;
}

static int query(void)
{
    return descriptor ? ONWARD_OK : onward_fail(ONWARD_ERR_UNSUPPORTED, "nothing is simulated");
}

static const struct onward_boot operations = {.size = sizeof operations,
                                              .join = join,
                                              .attach = attach,
                                              .leave = leave,
                                              .abort = abort_job,
                                              .publish = publish,
                                              .fetch = fetch};

static const struct onward_param params[] = {
    {"descriptor", ONWARD_PARAM_INT, &descriptor, "0", .level = 9, .help = "Of the simulation"},
    {"place", ONWARD_PARAM_INT, &place, "0", .level = 9, .help = "Which of its processes this is"},
    {0},
};

ONWARD_COMPONENT(boot, simulated) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "boot",
    .name = "simulated",
    .version = "1",
    .summary = "Stands for a launcher, and for most ranks of its job",
    .priority = 100,
    .params = params,
    .query = query,
    .ops = &operations,
};
