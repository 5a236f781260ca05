/* Segments and bells. Both are anonymous, so that nothing is left behind, and a peer reopens them
 * through /proc. A bell is a pipe, since an eventfd cannot be reopened. */
#include "sm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BELLS_KEPT_OPEN = 64,
    RANKS_MAX = 1 << 26,
    SMALLEST_RING = 4 * MAX_PAYLOAD,
    LARGEST_RING = 16 << 20,
    /* A rank may touch all its peers' rings, so they shrink until they add up to this. */
    RINGS_TOGETHER = 4 << 20,
};

struct sm_params sm_params;

/* Read in place of a segment that is not mapped yet, and never written. */
static struct segment unmapped;

static size_t preamble_size(int ranks)
{
    size_t size = sizeof(struct segment) + (size_t)ranks * sizeof(struct intent) +
                  ((size_t)ranks + 63) / 64 * sizeof(uint64_t);
    return (size + PAGE - 1) / PAGE * PAGE;
}

static uint32_t slots_for(uint32_t data_size)
{
    return data_size >= 256 << 10 ? SLOTS_MAX : data_size / 512;
}

static size_t segment_size(const struct inbox *inbox, int ranks)
{
    return preamble_size(ranks) + slots_for(inbox->data_size) * sizeof(struct slot) +
           inbox->data_size;
}

/* The inbox has its data_size. */
static bool map_inbox(struct inbox *inbox, int fd, int ranks)
{
    char *base = mmap(NULL, segment_size(inbox, ranks), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return false;
    inbox->slot_count = slots_for(inbox->data_size);
    inbox->segment = (void *)base;
    inbox->wanting = (void *)&inbox->segment->intents[ranks];
    inbox->slots = (void *)(base + preamble_size(ranks));
    inbox->data = (char *)(inbox->slots + inbox->slot_count);
    return true;
}

static uint32_t ring_size(const struct onward_btl_setup *setup)
{
    size_t neighbours = 0, size = SMALLEST_RING;
    for (int rank = 0; rank < setup->size; rank++)
        neighbours += setup->hosts[rank] == setup->hosts[setup->rank];
    while (2 * size <= (size_t)sm_params.ring_size && 2 * size * neighbours <= RINGS_TOGETHER)
        size *= 2;
    return (uint32_t)size;
}

/* The inode proves that the number means the same process here, before anything is opened. Opening
 * a pipe for reading too means that writing to it never raises SIGPIPE. */
static int reopen(int pid, int fd, uint64_t inode)
{
    char path[48];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    if (stat(path, &file) != 0)
        return -1;
    errno = ESRCH;
    return file.st_ino == inode ? open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

static int reopen_at_any_cost(struct link *link, int fd, uint64_t inode)
{
    struct endpoint *endpoint = link->endpoint;
    int opened = reopen(link->address.pid, fd, inode);
    if (opened >= 0 || (errno != EMFILE && errno != ENFILE) || endpoint->spare < 0)
        return opened;
    close(endpoint->spare);
    endpoint->spare = -1;
    return reopen(link->address.pid, fd, inode);
}

static void give_back(struct endpoint *endpoint, int fd)
{
    close_if_open(fd);
    if (endpoint->spare < 0)
        endpoint->spare = fcntl(endpoint->memory, F_DUPFD_CLOEXEC, 0);
}

int sm_map(struct link *link)
{
    struct endpoint *endpoint = link->endpoint;
    const struct address *address = &link->address;
    int fd = reopen_at_any_cost(link, address->memory, address->memory_inode), status = ONWARD_OK;
    int ranks = endpoint->setup->size;
    /* Beyond the end of the file, a write would be a SIGBUS. */
    if (fd >= 0 && lseek(fd, 0, SEEK_END) != (off_t)segment_size(&link->inbox, ranks))
        status = onward_fail(ONWARD_ERR_PROTOCOL, "rank %d's address makes no sense", link->peer);
    else if (fd >= 0 && map_inbox(&link->inbox, fd, ranks))
        link->intent = &link->inbox.segment->intents[link->rank];
    else
        status = onward_fail_errno("cannot map rank %d's memory through /proc/%d%s", link->peer,
                                   address->pid, errno == ENOENT ? " (has it ended?)" : "");
    give_back(endpoint, fd);
    return status;
}

/* A bell that cannot be opened is that of a peer that has gone. */
void sm_ring(struct link *link)
{
    struct endpoint *endpoint = link->endpoint;
    int bell = link->bell >= 0
                   ? link->bell
                   : reopen_at_any_cost(link, link->address.bell, link->address.bell_inode);
    /* Only a full pipe refuses the byte, and that is ringing already. */
    while (bell >= 0 && write(bell, "", 1) < 0 && errno == EINTR) {
    }
    if (link->bell >= 0)
        return;
    if (bell >= 0 && endpoint->spare >= 0 && endpoint->open_bells < BELLS_KEPT_OPEN) {
        link->bell = bell;
        endpoint->open_bells++;
    } else {
        give_back(endpoint, bell);
    }
}

static int on_bell(onward_event *watch, unsigned ready, void *state)
{
    const struct endpoint *endpoint = state;
    char rings[256];
    (void)watch;
    (void)ready;
    while (read(endpoint->bell[0], rings, sizeof rings) == sizeof rings) {
    }
    return 0;
}

static void sm_close(void *state)
{
    struct endpoint *endpoint = state;
    int ranks = endpoint->setup->size;
    onward_event_remove(endpoint->watch);
    for (int rank = 0; endpoint->links && rank < ranks; rank++) {
        struct link *link = endpoint->links[rank];
        if (link) {
            if (sm_mapped(link))
                munmap(link->inbox.segment, segment_size(&link->inbox, ranks));
            close_if_open(link->bell);
            free(link);
        }
    }
    if (endpoint->inbox.segment)
        munmap(endpoint->inbox.segment, segment_size(&endpoint->inbox, ranks));
    close_if_open(endpoint->spare);
    close_if_open(endpoint->bell[0]);
    close_if_open(endpoint->bell[1]);
    close_if_open(endpoint->memory);
    free(endpoint->links);
    free(endpoint);
}

static uint64_t inode_of(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 ? file.st_ino : 0;
}

static int make_segment(struct endpoint *endpoint, struct address *address)
{
    const struct onward_btl_setup *setup = endpoint->setup;
    struct inbox *inbox = &endpoint->inbox;
    struct stat memory, bell;
    inbox->data_size = ring_size(setup);
    /* Beyond this limit, ftruncate() raises SIGXFSZ. */
    struct rlimit files;
    if (getrlimit(RLIMIT_FSIZE, &files) == 0 && files.rlim_cur < segment_size(inbox, setup->size))
        return onward_fail(ONWARD_ERR_SYSTEM,
                           "its %zu KiB of shared memory count as a file; raise `ulimit -f`",
                           segment_size(inbox, setup->size) >> 10);
    if (!(endpoint->links = calloc((size_t)setup->size, sizeof(struct link *))) ||
        (endpoint->memory = memfd_create("onward-sm", MFD_CLOEXEC)) < 0 ||
        ftruncate(endpoint->memory, (off_t)segment_size(inbox, setup->size)) != 0 ||
        !map_inbox(inbox, endpoint->memory, setup->size) ||
        pipe2(endpoint->bell, O_CLOEXEC | O_NONBLOCK) != 0 ||
        (endpoint->spare = fcntl(endpoint->memory, F_DUPFD_CLOEXEC, 0)) < 0 ||
        fstat(endpoint->memory, &memory) != 0 || fstat(endpoint->bell[0], &bell) != 0)
        return onward_fail_errno("cannot make shared memory");
    endpoint->gate.word = (const uint64_t *)&inbox->slots[0].label;
    address->pid = getpid();
    address->memory = endpoint->memory;
    address->bell = endpoint->bell[0];
    address->data_size = inbox->data_size;
    address->memory_inode = memory.st_ino;
    address->bell_inode = bell.st_ino;
    address->identity =
        (struct identity){inode_of("/proc/self/ns/pid"), inode_of("/proc/self/ns/user"), geteuid(),
                          getegid(), prctl(PR_GET_DUMPABLE) == 1};
    return onward_watch_add(setup->context, endpoint->bell[0], ONWARD_READABLE | ONWARD_PASSIVE,
                            on_bell, endpoint, &endpoint->watch);
}

static int sm_open(const struct onward_btl_setup *setup, bool named,
                   struct onward_btl_endpoint *opened)
{
    (void)named;
    if (setup->size > RANKS_MAX)
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "it serves jobs of at most %d ranks", RANKS_MAX);
    struct endpoint *endpoint =
        aligned_alloc(APART, (sizeof *endpoint + APART - 1) / APART * APART);
    if (!endpoint)
        return onward_fail_errno("cannot make shared memory");
    *endpoint = (struct endpoint){
        .setup = setup, .rank = setup->rank, .memory = -1, .bell = {-1, -1}, .spare = -1};
    onward_list_init(&endpoint->blocked);
    onward_list_init(&endpoint->sending);
    onward_list_init(&endpoint->receiving);
    struct address address = {0};
    int status = make_segment(endpoint, &address);
    if (status != ONWARD_OK) {
        sm_close(endpoint);
        return status;
    }
    /* Yama lets only ancestors read a process. This admits the launcher's other children. */
    if (sm_params.single_copy)
        prctl(PR_SET_PTRACER, getppid());
    *opened = (struct onward_btl_endpoint){.state = endpoint,
                                           .gate = &endpoint->gate,
                                           .max_payload = MAX_PAYLOAD,
                                           .address_length = sizeof address};
    memcpy(opened->address, &address, sizeof address);
    return ONWARD_OK;
}

/* Mapping every peer now would cost a host the square of its ranks. One is mapped, to learn whether
 * this transport can serve those with the same identity. */
static int sm_connect(void *state, int peer, struct onward_blob blob, void **connected)
{
    struct endpoint *endpoint = state;
    struct address address = {0};
    if (blob.length == sizeof address)
        memcpy(&address, blob.data, sizeof address);
    uint32_t size = address.data_size;
    if (size < SMALLEST_RING || size > LARGEST_RING || (size & (size - 1)) != 0)
        return onward_fail(ONWARD_ERR_PROTOCOL, "rank %d's address makes no sense", peer);
    struct link *link = aligned_alloc(APART, (sizeof *link + APART - 1) / APART * APART);
    if (!link)
        return onward_fail_errno("cannot map rank %d's memory", peer);
    *link =
        (struct link){.inbox = {.segment = &unmapped, .data = (char *)&unmapped, .data_size = size},
                      .rank = endpoint->rank,
                      .endpoint = endpoint,
                      .peer = peer,
                      .single_copy = sm_params.single_copy,
                      .bell = -1,
                      .address = address};
    onward_list_init(&link->blocked);
    bool proven = endpoint->reachable &&
                  memcmp(endpoint->reachable, &address.identity, sizeof address.identity) == 0;
    int status = proven ? ONWARD_OK : sm_map(link);
    if (status != ONWARD_OK) {
        free(link);
        return status;
    }
    endpoint->reachable = &link->address.identity;
    *connected = endpoint->links[peer] = link;
    return ONWARD_OK;
}

static void sm_disconnect(void *state)
{
    struct link *link = state;
    link->dead = true;
    link->endpoint->dead_links++;
    sm_add_chore(link->endpoint);
    onward_list_remove(&link->blocked);
    sm_bulk_forget(link);
}

static bool sm_reaches(enum onward_distance distance, bool named)
{
    (void)named;
    return distance == ONWARD_SAME_HOST;
}

static const struct onward_btl btl = {
    .size = sizeof btl,
    .traits = ONWARD_BTL_SHARES_MEMORY,
    .reaches = sm_reaches,
    .open = sm_open,
    .connect = sm_connect,
    .send = sm_send,
    .poll = sm_poll,
    .arm = sm_arm,
    .bulk_receive = sm_bulk_receive,
    .bulk_send = sm_bulk_send,
    .disconnect = sm_disconnect,
    .close = sm_close,
};

static const struct onward_param params[] = {
    {"single_copy", ONWARD_PARAM_BOOL, &sm_params.single_copy, "true", .level = 3,
     .help = "Finish a large transfer with process_vm_readv or process_vm_writev when the other "
             "rank is busy"},
    {"patience", ONWARD_PARAM_DURATION, &sm_params.patience, "20us", .level = 6,
     .help = "How long a large transfer stands still before the other rank counts as busy"},
    {"ring_size", ONWARD_PARAM_SIZE, &sm_params.ring_size, "512KiB", .min = SMALLEST_RING,
     .max = LARGEST_RING, .level = 5,
     .help = "The most room for data in a rank's inbox, rounded down to a power of two; less is "
             "used where a host's rings would exceed 4MiB together"},
    {0},
};

ONWARD_COMPONENT(btl, sm) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "sm",
    .version = PACKAGE_VERSION,
    .summary = "Shared memory between the ranks of a host",
    .priority = 80,
    .params = params,
    .ops = &btl,
};
