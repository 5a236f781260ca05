/* Joining the host. Its lowest rank, the leader, makes one sparse anonymous file and hands the
 * descriptor to each rank that knows a secret from the wire-up. Nothing is left behind when they
 * end, and no later step depends on their credentials or namespaces. */
#include "segment/host.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each rank's part of the file, unless `ulimit -f` is lower. Only touched pages take memory. */
static const uint64_t PART = UINT64_C(1) << 43;

/* What a leader tells its host. */
struct invitation {
    uint64_t file, socket;
    uint8_t secret[16];
};

struct joining {
    onward_context *context;
    struct ow_store *store;
    struct ow_round round;
    const int *hosts;
    int leader, index, count; /* this rank is number `index` of the `count` on its host */
    struct invitation invitation;
    int socket;
    onward_event *watch;
};

#define NO_JOB \
    { \
        .fd = -1, .why = "it is not in a job" \
    }
struct ow_host ow_host = NO_JOB;

int ow_fail_unshared(void)
{
    return onward_fail(ONWARD_ERR_UNSUPPORTED, "this process has no shared memory: %s",
                       ow_host.why);
}

static void take_part(int fd, uint64_t file, int index, int count)
{
    struct stat about = {0};
    fstat(fd, &about);
    uint64_t page = ow_whole_pages(1),
             part = (uint64_t)about.st_size / (unsigned)count / page * page;
    ow_host.fd = fd;
    ow_host.file = file;
    ow_host.start = part * (unsigned)index;
    ow_host.end = ow_host.start + part;
}

static void make_file(int count)
{
    struct rlimit limit;
    uint64_t file;
    int fd = memfd_create("onward", MFD_CLOEXEC);
    /* Beyond the limit, ftruncate() would raise SIGXFSZ. */
    if (fd >= 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 && getentropy(&file, sizeof file) == 0 &&
        ftruncate(fd, (off_t)OW_MIN(limit.rlim_cur, PART * (unsigned)count)) == 0) {
        take_part(fd, file | 1, 0, count);
        return;
    }
    onward_fail_errno("cannot make a file in memory");
    snprintf(ow_host.why, sizeof ow_host.why, "%.255s", onward_last_error());
    if (fd >= 0)
        close(fd);
}

static int on_request(onward_event *watch, unsigned ready, void *argument)
{
    const struct joining *joining = argument;
    uint8_t secret[sizeof joining->invitation.secret], differences = 0;
    (void)watch, (void)ready;
    int request = onward_descriptor_receive(joining->socket, secret, sizeof secret);
    if (request < 0)
        return 0;
    for (size_t i = 0; i < sizeof secret; i++) /* in constant time */
        differences |= secret[i] ^ joining->invitation.secret[i];
    onward_descriptor_answer(request, differences ? -1 : ow_host.fd);
    return 1;
}

static void invite(struct joining *joining)
{
    struct invitation *invitation = &joining->invitation;
    onward_context_lock(joining->context);
    if (getentropy(invitation->secret, sizeof invitation->secret) == 0 &&
        ow_socket_open(&joining->socket, &invitation->socket) == ONWARD_OK &&
        fcntl(joining->socket, F_SETFL, O_NONBLOCK) == 0 &&
        onward_watch_add(joining->context, joining->socket, ONWARD_READABLE | ONWARD_PASSIVE,
                         on_request, joining, &joining->watch) == ONWARD_OK)
        invitation->file = ow_host.file;
    onward_context_unlock(joining->context);
}

/* The leader answers while it waits in the next round. A rank that cannot reach it makes a file of
 * its own. */
static int follow(struct joining *joining)
{
    struct invitation invitation;
    struct sockaddr_un address;
    int fd = -1;
    int status = ow_round_read(&joining->round, joining->leader, &invitation, sizeof invitation);
    if (invitation.file && ow_socket_open(&joining->socket, NULL) == ONWARD_OK)
        fd = onward_descriptor_request(
            joining->socket, ow_socket_address(invitation.socket, &address),
            (struct onward_blob){invitation.secret, sizeof invitation.secret});
    if (fd >= 0)
        take_part(fd, invitation.file, joining->index, joining->count);
    else
        make_file(1);
    return status;
}

static int find_sharers(struct joining *joining)
{
    struct onward_blob mine = {&ow_host.file, sizeof ow_host.file};
    int status = ow_round_publish(joining->store, mine, &joining->round);
    for (int rank = 0; status == ONWARD_OK && ow_host.file && rank < ow_host.size; rank++) {
        if (joining->hosts[rank] != joining->leader)
            continue;
        uint64_t file;
        status = ow_round_read(&joining->round, rank, &file, sizeof file);
        ow_host.sharing[rank] = file == ow_host.file;
    }
    return status;
}

static int share_file(struct joining *joining)
{
    bool leads = joining->index == 0;
    if (leads)
        make_file(joining->count);
    if (leads && joining->count > 1)
        invite(joining);
    struct onward_blob mine = {leads ? &joining->invitation : NULL,
                               joining->watch ? sizeof(struct invitation) : 0};
    int status = ow_round_publish(joining->store, mine, &joining->round);
    if (status == ONWARD_OK && !leads)
        status = follow(joining);
    if (status == ONWARD_OK)
        status = ow_kernel_join();
    return status == ONWARD_OK ? find_sharers(joining) : status;
}

static void leave_in_child(void)
{
    if (ow_host.fd >= 0)
        close(ow_host.fd);
    ow_host.fd = -1;
    ow_host.file = 0;
    ow_host.forked = true;
    strcpy(ow_host.why, "it is a child of fork()");
}

int ow_host_join(onward_context *context, struct ow_store *store, const int *hosts)
{
    const struct onward_boot *boot = store->boot;
    int rank = store->rank, size = store->size;
    struct joining joining = {context,    store,       .hosts = hosts, .leader = hosts[rank],
                              .count = 1, .socket = -1};
    for (int other = 0; other < size; other++) {
        joining.index += hosts[other] == hosts[rank] && other < rank;
        joining.count += hosts[other] == hosts[rank] && other != rank;
    }
    ow_host.rank = rank;
    ow_host.size = size;
    ow_host.forked = false;
    if (boot->size > offsetof(struct onward_boot, local_socket))
        ow_host.local_socket = boot->local_socket;
    ow_host.sharing = calloc((size_t)size, sizeof *ow_host.sharing);
    int status = ow_host.sharing && pthread_atfork(NULL, NULL, leave_in_child) == 0
                     ? share_file(&joining)
                     : onward_fail(ONWARD_ERR_MEMORY, "cannot join the host: out of memory");
    onward_context_lock(context);
    onward_event_remove(joining.watch);
    onward_context_unlock(context);
    if (joining.socket >= 0)
        close(joining.socket);
    ow_round_free(&joining.round);
    return status;
}

int onward_host_join(onward_context *context, int rank, int size, const int *hosts,
                     const struct onward_boot *boot)
{
    return ow_host_join(context, &(struct ow_store){boot, rank, size}, hosts);
}

void onward_host_leave(void)
{
    bool forked = ow_host.forked;
    ow_kernel_leave();
    ow_segments_forget();
    if (ow_host.fd >= 0)
        close(ow_host.fd);
    free(ow_host.sharing);
    ow_host = (struct ow_host)NO_JOB;
    ow_host.forked = forked;
}

bool onward_shares_memory(int rank)
{
    return ow_host.file && rank >= 0 && rank < ow_host.size && ow_host.sharing[rank];
}
