/* Dialling and accepting.
 *
 * A peer's addresses are dialled one after another without giving up on the earlier ones, as in
 * Happy Eyeballs (RFC 8305), because a rank that computes and a foreign server that says nothing
 * look alike. Of the connections that authenticate, dialled from either end, the lower rank chooses
 * the first that it sees. */
#include "handshake.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    SPARE_UNVERIFIED = 32, /* silent connections kept, beyond one for each rank */
    ACCEPTS_PER_PASS = 64,
    TRIES =
        4, /* of one address: a listener with too many unverified connections drops the oldest */
};
#define STAGGER (200 * ONWARD_MILLISECOND)
#define ALL_DIALLED_WITHIN (1500 * ONWARD_MILLISECOND)

/* Dialling */

void tcp_dial_end(struct tcp_link *link)
{
    tcp_handshakes_end(&link->handshakes);
    onward_event_remove(link->stagger);
    link->stagger = NULL;
}

static const char *dial_result(int error)
{
    switch (error) {
    case 0:
        return "connected, and no greeting yet";
    case ETIMEDOUT:
        return "no answer";
    case EPROTO:
        return "something else answered";
    case ECONNRESET:
        return "closed without a greeting";
    case EMFILE:
        return "out of file descriptors; raise the limit with `ulimit -n`";
    default:
        return strerror(error);
    }
}

static int fail_with_candidates(const struct tcp_link *link, const char *what)
{
    char tried[600] = "";
    for (int i = 0; i < link->dialled; i++) {
        size_t at = strlen(tried);
        snprintf(tried + at, sizeof tried - at, "%s%s (%s)", i ? ", " : "",
                 tcp_ip_text(link->candidates[i].ip).text, dial_result(link->candidates[i].error));
    }
    return onward_fail(ONWARD_ERR_UNREACHABLE,
                       "%s rank %d at TCP port %d: tried %s. If that rank is alive, check "
                       "firewalls, btl_tcp_if_include and btl_tcp_port_min",
                       what, link->peer, link->port, tried);
}

static bool dial_candidate(struct tcp_link *link, struct tcp_candidate *candidate)
{
    candidate->tries++;
    int fd = tcp_socket_dial(candidate->ip, link->port);
    candidate->error = fd < 0 ? errno : ENOMEM;
    struct handshake *shake =
        fd < 0 ? NULL
               : handshake_start(link->endpoint, fd, ONWARD_WRITABLE, candidate->ip, link->port);
    if (!shake)
        return false;
    candidate->error = 0;
    shake->link = link;
    shake->candidate = candidate;
    onward_list_append(&link->handshakes, &shake->node);
    return true;
}

/* Starts on one more address. It fails once none is left and no handshake is under way. */
static int dial_next(struct tcp_link *link)
{
    while (link->dialled < link->candidate_count &&
           !dial_candidate(link, &link->candidates[link->dialled++])) {
    }
    if (onward_list_empty(&link->handshakes))
        return fail_with_candidates(link, "cannot reach");
    if (link->dialled == link->candidate_count)
        return ONWARD_OK;
    int64_t share = ALL_DIALLED_WITHIN / link->candidate_count;
    return onward_timer_set(link->stagger, share < STAGGER ? share : STAGGER);
}

static int dial_next_or_lose(struct tcp_link *link)
{
    return dial_next(link) == ONWARD_OK ? 1 : tcp_link_lose(link);
}

static int stagger_over(onward_event *timer, unsigned ready, void *link)
{
    (void)timer, (void)ready;
    return dial_next_or_lose(link);
}

int tcp_dial(struct tcp_link *link)
{
    link->state = TCP_DIALLING;
    int status = onward_timer_add(link->endpoint->setup->context, ONWARD_PASSIVE, stagger_over,
                                  link, &link->stagger);
    /* A peer that has called and proven itself needs no call. */
    return status == ONWARD_OK && onward_list_empty(&link->handshakes) ? dial_next(link) : status;
}

int handshake_fail(struct handshake *shake, int error)
{
    struct tcp_link *link = shake->link;
    struct tcp_candidate *candidate = shake->candidate;
    bool dropped = (error == ECONNRESET || error == EPIPE) && shake->stage != AWAITING_CHOICE;
    if (!link && shake->endpoint->setup->verbose)
        onward_log("tcp: dropped a connection from outside the job");
    close(handshake_free(shake));
    if (!link || link->state != TCP_DIALLING)
        return 1;
    if (candidate)
        candidate->error = dropped ? ECONNRESET : error;
    if (candidate && dropped && candidate->tries < TRIES && dial_candidate(link, candidate))
        return 1;
    return dial_next_or_lose(link);
}

void tcp_dial_keepalive(struct tcp_link *link)
{
    ONWARD_LIST_EACH (node, &link->handshakes) {
        struct handshake *shake = handshake_at(node);
        if (tcp_socket_silent(shake->fd, &shake->keepalive))
            handshake_fail(shake, ETIMEDOUT);
    }
    /* The best address has failed, so whatever keeps silent at another may not be the peer. */
    if (link->state == TCP_DIALLING && ++link->checks_waited == TCP_KEEPALIVE_CHECKS &&
        link->candidates[0].error) {
        fail_with_candidates(link, "still waiting for");
        onward_log("%s", onward_last_error());
    }
}

/* Listening */

static void drop_oldest_unverified(struct tcp_endpoint *endpoint)
{
    close(handshake_free(handshake_at(onward_list_pop(&endpoint->unverified))));
}

/* Returns false, with errno set, if the process is short of something. */
static bool admit(struct tcp_endpoint *endpoint, int fd)
{
    const struct tcp_listing *listing = &endpoint->network.listing;
    struct in6_addr ip;
    if (!tcp_socket_listed(fd, listing, &ip)) {
        close(fd);
        return true;
    }
    if (endpoint->unverified_count >= endpoint->setup->size + SPARE_UNVERIFIED)
        drop_oldest_unverified(endpoint);
    struct handshake *shake = handshake_start(endpoint, fd, ONWARD_READABLE, ip, listing->port);
    if (!shake)
        return false; /* the caller dials again */
    shake->stage = AWAITING_GREETING;
    onward_list_append(&endpoint->unverified, &shake->node);
    endpoint->unverified_count++;
    handshake_ready(shake->watch, ONWARD_READABLE, shake);
    return true;
}

/* Reports the error, so that the program can free what is short. If that goes on for longer than
 * `patience`, every unconnected peer is lost: any of them may be the caller, and a collective that
 * waits for it would hang. */
static int fail_to_accept(struct tcp_endpoint *endpoint, int64_t patience)
{
    int status = onward_fail_errno("cannot accept a TCP connection");
    int64_t now = onward_now();
    if (!endpoint->accept_failing_since)
        endpoint->accept_failing_since = now;
    if (now - endpoint->accept_failing_since <= patience)
        return status;
    for (int peer = 0; peer < endpoint->setup->size; peer++) {
        struct tcp_link *link = endpoint->links[peer];
        if (link && (link->state == TCP_IDLE || link->state == TCP_DIALLING))
            tcp_link_lose(link);
        else if (tcp_link_is_due(endpoint, peer))
            endpoint->setup->lost(endpoint->setup->owner, peer, onward_last_error());
    }
    return status;
}

int tcp_accept(onward_event *watch, unsigned ready, void *argument)
{
    (void)watch, (void)ready;
    struct tcp_endpoint *endpoint = argument;
    int count = 0, fd;
    while (count < ACCEPTS_PER_PASS &&
           (fd = accept4(endpoint->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) {
        if (!admit(endpoint, fd))
            return fail_to_accept(endpoint, 0); /* a dropped caller soon gives up */
        endpoint->accept_failing_since = 0;
        count++;
    }
    /* Other errors belong to one connection, and have used it up. */
    if (count > 0 || (errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != ENOBUFS))
        return count;
    if (endpoint->unverified_count == 0)
        return fail_to_accept(endpoint, ONWARD_SECOND);
    drop_oldest_unverified(endpoint);
    return 1;
}
