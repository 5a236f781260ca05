/* Ending a job whose launcher lets it run on after a rank's death, as srun does without -K.
 *
 * The ranks form a ring of idle TCP connections, in which each watches the next. The watched rank
 * sends its token at once, and one more byte when it finalizes; if the connection ends between the
 * two, it has died. A connection that cannot be made, as behind a firewall, is done without. */
#include "boot/keepalive.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

/* A launcher that does end the job gets this long to do so in its own words. */
#define GRACE (2 * ONWARD_SECOND)

struct end {
    int fd;
    onward_event *watch;
};

static struct keepalive {
    const struct onward_boot_setup *setup; /* NULL unless it is open */
    bool (*abort)(int status, const char *message);
    struct ow_keepalive_address own;
    struct end listener, watcher, watched;
    int next;       /* the rank that this one watches */
    uint32_t token; /* which that rank is to send; 0 once it has */
    onward_event *timer;
} ring;

static void close_end(struct end *end)
{
    onward_event_remove(end->watch);
    if (end->fd >= 0)
        close(end->fd);
    *end = (struct end){.fd = -1};
}

static void watch_end(struct end *end, bool usable, onward_event_fn *function)
{
    onward_context *context = ring.setup->context;
    onward_context_lock(context);
    if (!usable || onward_watch_add(context, end->fd, ONWARD_READABLE | ONWARD_PASSIVE, function,
                                    NULL, &end->watch) != ONWARD_OK)
        close_end(end);
    onward_context_unlock(context);
}

static int on_call(onward_event *watch, unsigned ready, void *argument)
{
    (void)watch, (void)ready, (void)argument;
    ring.watcher.fd = accept4(ring.listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (ring.watcher.fd >= 0)
        send(ring.watcher.fd, &ring.own.token, sizeof ring.own.token, MSG_NOSIGNAL);
    close_end(&ring.listener);
    return 1;
}

static int end_job(onward_event *timer, unsigned ready, void *argument)
{
    (void)timer, (void)ready, (void)argument;
    char message[100];
    snprintf(message, sizeof message, "rank %d has ended without finalize, so the job ends",
             ring.next);
    ring.abort(1, message);
    _exit(1);
}

static int on_news(onward_event *watch, unsigned ready, void *argument)
{
    (void)watch, (void)ready, (void)argument;
    uint32_t token = 0;
    ssize_t length = recv(ring.watched.fd, &token, sizeof token, 0);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (ring.token && length == sizeof token && token == ring.token) {
        ring.token = 0;
        return 1;
    }
    close_end(&ring.watched);
    if (ring.token || length != 0)
        return 1;
    if (ring.setup->survive)
        ring.setup->lost(ring.next, "its process has ended");
    else if (onward_timer_add(ring.setup->context, ONWARD_PASSIVE, end_job, NULL, &ring.timer) ||
             onward_timer_set(ring.timer, GRACE))
        end_job(NULL, 0, NULL);
    return 1;
}

/* Connecting a datagram socket sends nothing, and shows which address of this host faces that one.
 */
static bool find_own_address(const char *toward, struct ow_keepalive_address *own)
{
    struct addrinfo *far, hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
    if (getaddrinfo(toward, "9", &hints, &far) != 0)
        return false;
    int fd = socket(far->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool found = fd >= 0 && connect(fd, far->ai_addr, far->ai_addrlen) == 0 &&
                 getsockname(fd, &own->socket.any, &(socklen_t){sizeof own->socket}) == 0;
    if (fd >= 0)
        close(fd);
    freeaddrinfo(far);
    own->socket.largest.sin6_port = 0; /* IPv4 has it in the same place */
    return found;
}

static int open_socket(const struct ow_keepalive_address *address)
{
    return socket(address->socket.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

void onward_keepalive_open(const struct onward_boot_setup *setup, const char *toward,
                           bool (*abort)(int status, const char *message))
{
    struct ow_keepalive_address own = {0};
    if (!toward || !find_own_address(toward, &own) || getentropy(&own.token, sizeof own.token) != 0)
        return;
    own.token |= 1;
    int fd = open_socket(&own);
    ring = (struct keepalive){setup, abort, .listener.fd = fd, .watcher.fd = -1, .watched.fd = -1};
    watch_end(&ring.listener,
              fd >= 0 && bind(fd, &own.socket.any, sizeof own.socket) == 0 && listen(fd, 1) == 0 &&
                  getsockname(fd, &own.socket.any, &(socklen_t){sizeof own.socket}) == 0,
              on_call);
    if (ring.listener.fd >= 0)
        ring.own = own;
}

struct ow_keepalive_address ow_keepalive_address(void)
{
    return ring.own;
}

void ow_keepalive_connect(int rank, const struct ow_keepalive_address *address)
{
    if (!ring.setup || !address->token)
        return;
    ring.next = rank;
    ring.token = address->token;
    int fd = ring.watched.fd = open_socket(address);
    watch_end(&ring.watched,
              fd >= 0 && (connect(fd, &address->socket.any, sizeof address->socket) == 0 ||
                          errno == EINPROGRESS),
              on_news);
}

void onward_keepalive_close(bool finalized)
{
    if (!ring.setup)
        return;
    if (finalized && ring.watcher.fd >= 0)
        send(ring.watcher.fd, "", 1, MSG_NOSIGNAL);
    onward_context_lock(ring.setup->context);
    close_end(&ring.listener);
    close_end(&ring.watcher);
    close_end(&ring.watched);
    onward_event_remove(ring.timer);
    onward_context_unlock(ring.setup->context);
    ring = (struct keepalive){0};
}
