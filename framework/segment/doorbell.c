/* A doorbell is a datagram socket with a random abstract name, so a rank needs one descriptor to
 * ring any number of peers. An outsider who rings it causes one idle pass. */
#include "segment/host.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RINGS_AT_ONCE = 16 };

struct onward_doorbell {
    int fd;
    int ringer; /* `fd`, until that has too many rings that nobody has taken */
    onward_event *watch;
    void (*rung)(void *argument);
    void *argument;
};

struct onward_blob ow_socket_address(uint64_t name, struct sockaddr_un *address)
{
    address->sun_family = AF_UNIX;
    char *end = address->sun_path + sizeof "\0onward-" - 1;
    memcpy(address->sun_path, "\0onward-", sizeof "\0onward-");
    for (; name; name >>= 4)
        *end++ = (char)('a' + name % 16);
    return (struct onward_blob){address, (size_t)(end - (char *)address)};
}

static bool bind_anew(int fd, uint64_t *name)
{
    struct sockaddr_un address;
    if (getentropy(name, sizeof *name) != 0)
        return false;
    *name |= 1;
    struct onward_blob bound = ow_socket_address(*name, &address);
    return bind(fd, bound.data, (socklen_t)bound.length) == 0;
}

int ow_socket_open(int *fd, uint64_t *name)
{
    int made = ow_host.local_socket ? ow_host.local_socket()
                                    : socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (made >= 0 && (!name || bind_anew(made, name))) {
        *fd = made;
        return ONWARD_OK;
    }
    int status = onward_fail_errno("cannot make a socket for the ranks of this host");
    if (made >= 0)
        close(made);
    return status;
}

static int on_ring(onward_event *watch, unsigned ready, void *argument)
{
    const onward_doorbell *doorbell = argument;
    struct mmsghdr rings[RINGS_AT_ONCE] = {0};
    (void)watch, (void)ready;
    recvmmsg(doorbell->fd, rings, RINGS_AT_ONCE, MSG_DONTWAIT, NULL);
    if (doorbell->rung)
        doorbell->rung(doorbell->argument);
    return 0;
}

int onward_doorbell_open(onward_context *context, onward_doorbell **doorbell, uint64_t *name)
{
    if (!ow_host.file)
        return ow_fail_unshared();
    onward_doorbell *made = malloc(sizeof *made);
    if (!made)
        return onward_fail_errno("cannot make a doorbell");
    *made = (onward_doorbell){.fd = -1};
    int status = ow_socket_open(&made->fd, name);
    made->ringer = made->fd;
    if (status == ONWARD_OK)
        status = onward_watch_add(context, made->fd, ONWARD_READABLE | ONWARD_PASSIVE, on_ring,
                                  made, &made->watch);
    if (status == ONWARD_OK)
        *doorbell = made;
    else
        onward_doorbell_close(made);
    return status;
}

void onward_doorbell_observe(onward_doorbell *doorbell, void (*rung)(void *argument),
                             void *argument)
{
    doorbell->rung = rung;
    doorbell->argument = argument;
}

static bool is_writable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, milliseconds) > 0;
}

static void close_ringer(onward_doorbell *doorbell)
{
    if (doorbell->ringer != doorbell->fd)
        close(doorbell->ringer);
    doorbell->ringer = doorbell->fd;
}

/* A ring counts against its sender's buffer until it is taken, which allows a few hundred. It
 * outlasts the socket that sent it. With no other socket to be had, this waits for the peers. */
static void find_room(onward_doorbell *doorbell)
{
    while (!is_writable(doorbell->ringer, 0)) {
        close_ringer(doorbell);
        if (ow_socket_open(&doorbell->ringer, NULL) != ONWARD_OK)
            is_writable(doorbell->ringer, 1);
    }
}

static bool is_refused(const onward_doorbell *own, struct onward_blob to)
{
    return sendto(own->ringer, "", 0, MSG_DONTWAIT, to.data, (socklen_t)to.length) < 0 &&
           errno == EAGAIN;
}

void onward_doorbell_ring(onward_doorbell *own, uint64_t name)
{
    struct sockaddr_un address;
    struct onward_blob to = ow_socket_address(name, &address);
    if (!is_refused(own, to))
        return;
    /* A second refusal is the peer's: its queue is full, so it is ringing already. */
    find_room(own);
    is_refused(own, to);
}

void onward_doorbell_close(onward_doorbell *doorbell)
{
    if (!doorbell)
        return;
    onward_event_remove(doorbell->watch);
    close_ringer(doorbell);
    if (doorbell->fd >= 0)
        close(doorbell->fd);
    free(doorbell);
}
