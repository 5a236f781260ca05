/* btl_tcp: endpoints, the life of a link, and which sockets a pass looks at.
 *
 * Every socket has a watch, which is what ends a sleep. A pass reads the busy links directly. For
 * the rest it runs the event loop once in LOOP_INTERVAL, or every time while too many links are
 * busy. */
#include "tcp.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOOP_INTERVAL (25 * ONWARD_MICROSECOND)
#define BUSY_FOR (500 * ONWARD_MICROSECOND)

struct tcp_params tcp_params;

struct tcp_buffer *tcp_buffer_take(struct tcp_endpoint *endpoint)
{
    struct tcp_buffer *buffer = endpoint->free_buffers;
    if (buffer) {
        endpoint->free_buffers = buffer->next_free;
    } else if (!(buffer = malloc(sizeof *buffer))) {
        onward_fail_errno("cannot make a TCP buffer");
        return NULL;
    }
    buffer->start = buffer->end = 0;
    return buffer;
}

void tcp_buffer_return(struct tcp_endpoint *endpoint, struct tcp_buffer **buffer)
{
    if (!*buffer)
        return;
    (*buffer)->next_free = endpoint->free_buffers;
    endpoint->free_buffers = *buffer;
    *buffer = NULL;
}

/* Links */

static void disconnect(void *state)
{
    struct tcp_link *link = state;
    struct tcp_endpoint *endpoint = link->endpoint;
    tcp_dial_end(link);
    if (link->state == TCP_UP) {
        onward_event_remove(link->watch);
        close(link->fd);
    }
    link->state = TCP_LOST;
    for (int i = 0; i < TCP_BUSY_MAX; i++)
        if (endpoint->busy[i] == link)
            endpoint->busy[i] = NULL;
    onward_list_remove(&link->deferred);
    onward_list_remove(&link->ack);
    tcp_buffer_return(endpoint, &link->in);
    tcp_buffer_return(endpoint, &link->out);
}

/* What a lost peer had sent still counts, and no poll may be due to read its socket. */
static int let_go(void *state)
{
    struct tcp_link *link = state;
    if (link->state != TCP_UP || link->draining)
        return ONWARD_OK;
    link->draining = link->more = true;
    tcp_link_defer(link);
    return ONWARD_AGAIN;
}

int tcp_link_lose(struct tcp_link *link)
{
    const struct onward_btl_setup *setup = link->endpoint->setup;
    char why[1024];
    snprintf(why, sizeof why, "%s", onward_last_error());
    disconnect(link);
    setup->lost(setup->owner, link->peer, why);
    return 1;
}

void tcp_link_defer(struct tcp_link *link)
{
    if (onward_list_empty(&link->deferred))
        onward_list_append(&link->endpoint->deferred, &link->deferred);
}

static int run_deferred(struct tcp_endpoint *endpoint)
{
    if (onward_list_empty(&endpoint->deferred))
        return 0;
    /* Links that are deferred again meanwhile go behind the mark, to the next call. */
    struct onward_list mark;
    onward_list_append(&endpoint->deferred, &mark);
    int events = 0;
    for (struct onward_list *node; (node = onward_list_pop(&endpoint->deferred)) != &mark;) {
        struct tcp_link *link = ONWARD_CONTAINER(node, struct tcp_link, deferred);
        events += tcp_write(link);
        if (link->more)
            events += tcp_read(link);
    }
    return events;
}

static int link_ready(onward_event *watch, unsigned ready, void *argument)
{
    (void)watch;
    struct tcp_link *link = argument;
    int events = ready & ONWARD_READABLE ? tcp_read(link) : 0;
    if (ready & ONWARD_WRITABLE && link->state == TCP_UP)
        events += tcp_write(link);
    return events + run_deferred(link->endpoint);
}

void tcp_link_up(struct tcp_link *link, int fd)
{
    tcp_dial_end(link);
    link->state = TCP_UP;
    link->fd = fd;
    if (onward_watch_add(link->endpoint->setup->context, fd, ONWARD_READABLE | ONWARD_PASSIVE,
                         link_ready, link, &link->watch) != ONWARD_OK)
        tcp_link_lose(link);
    else
        link_ready(link->watch, ONWARD_READABLE | ONWARD_WRITABLE, link);
}

void tcp_link_used(struct tcp_link *link)
{
    struct tcp_endpoint *endpoint = link->endpoint;
    struct tcp_link **vacant = NULL;
    link->used = true;
    for (int i = 0; i < TCP_BUSY_MAX; i++) {
        if (endpoint->busy[i] == link)
            return;
        if (!endpoint->busy[i])
            vacant = &endpoint->busy[i];
    }
    if (vacant)
        *vacant = link;
    else
        endpoint->overflowed = true;
}

static bool is_remote(const struct onward_btl_setup *setup, int peer)
{
    return setup->hosts[peer] != setup->hosts[setup->rank];
}

static int check_keepalive(onward_event *timer, unsigned ready, void *argument)
{
    (void)ready;
    struct tcp_endpoint *endpoint = argument;
    int events = 0;
    for (int peer = 0; peer < endpoint->setup->size; peer++) {
        struct tcp_link *link = endpoint->links[peer];
        if (!link || link->state == TCP_LOST || !is_remote(endpoint->setup, peer))
            continue;
        if (link->state != TCP_UP) {
            tcp_dial_keepalive(link);
        } else if (tcp_socket_silent(link->fd, &link->keepalive)) {
            onward_fail(ONWARD_ERR_PEER_LOST,
                        "its host has gone silent; check the host and the network, or raise "
                        "btl_tcp_timeout from %gs",
                        (double)tcp_params.timeout / ONWARD_SECOND);
            tcp_link_lose(link);
        }
        events += link->state == TCP_LOST;
    }
    int status = onward_timer_set(timer, tcp_params.timeout / TCP_KEEPALIVE_CHECKS);
    return status == ONWARD_OK ? events : status;
}

static int connect_peer(void *state, int peer, struct onward_blob address, void **result)
{
    struct tcp_endpoint *endpoint = state;
    struct tcp_listing listing;
    if (!tcp_listing_decode(address, &listing))
        return onward_fail(ONWARD_ERR_PROTOCOL,
                           "rank %d has another version of btl_tcp or another byte order; use one "
                           "installation of Onward on every host",
                           peer);
    bool remote = is_remote(endpoint->setup, peer);
    if (remote && listing.count == 1)
        return onward_fail(ONWARD_ERR_UNREACHABLE,
                           "the host of rank %d has no address but loopback; check its network, "
                           "btl_tcp_if_include and btl_tcp_if_exclude",
                           peer);
    struct tcp_link *link = calloc(1, sizeof *link + listing.count * sizeof *link->candidates);
    if (!link)
        return onward_fail_errno("cannot make a TCP link");
    *link = (struct tcp_link){.endpoint = endpoint, .peer = peer, .port = listing.port};
    onward_list_init(&link->deferred);
    onward_list_init(&link->ack);
    onward_list_init(&link->sending);
    onward_list_init(&link->finished);
    onward_list_init(&link->receiving);
    onward_list_init(&link->handshakes);
    if (remote)
        link->candidate_count = tcp_list_candidates(&endpoint->network, &listing, link->candidates);
    else
        link->candidates[link->candidate_count++] =
            (struct tcp_candidate){listing.addresses[0].ip, .trusted = true};
    *result = endpoint->links[peer] = link;
    return ONWARD_OK;
}

/* With an address besides loopback, there is nothing left for connect_peer() to refuse. */
static bool fingerprint(void *state, char text[ONWARD_BTL_FINGERPRINT_MAX])
{
    const struct tcp_endpoint *endpoint = state;
    snprintf(text, ONWARD_BTL_FINGERPRINT_MAX, "%d", TCP_WIRE_VERSION);
    return endpoint->network.listing.count > 1;
}

static void connect_later(void *state, int (*connect_now)(void *argument, int peer), void *argument)
{
    struct tcp_endpoint *endpoint = state;
    endpoint->connect_now = connect_now;
    endpoint->connect_argument = argument;
}

bool tcp_link_is_due(const struct tcp_endpoint *endpoint, int peer)
{
    return endpoint->connect_now && !endpoint->links[peer] && is_remote(endpoint->setup, peer);
}

struct tcp_link *tcp_link_of_caller(struct tcp_endpoint *endpoint, int peer)
{
    if (tcp_link_is_due(endpoint, peer) &&
        endpoint->connect_now(endpoint->connect_argument, peer) != ONWARD_OK)
        endpoint->setup->lost(endpoint->setup->owner, peer, onward_last_error());
    return endpoint->links[peer];
}

/* Passes */

static void use_loop(struct tcp_endpoint *endpoint, bool wanted)
{
    if (wanted != endpoint->loop_user)
        onward_loop_add_users(endpoint->setup->context, wanted ? 1 : -1);
    endpoint->loop_user = wanted;
}

static int poll_endpoint(void *state, enum onward_direction direction)
{
    (void)direction;
    struct tcp_endpoint *endpoint = state;
    /* Counting passes would be cheaper, but a program may make one only now and then. */
    int64_t now = onward_now();
    endpoint->pass++;
    endpoint->made_room = false;
    if (now >= endpoint->ack_at)
        tcp_send_acks(endpoint);
    if (endpoint->overflowed)
        endpoint->overflow_until = now + BUSY_FOR;
    endpoint->overflowed = false;

    bool run_loop = now >= endpoint->next_loop || now < endpoint->overflow_until;
    if (run_loop)
        endpoint->next_loop = now + LOOP_INTERVAL;
    use_loop(endpoint, run_loop);

    int events = run_deferred(endpoint);
    for (int i = 0; i < TCP_BUSY_MAX; i++) {
        struct tcp_link *link = endpoint->busy[i];
        if (!link)
            continue;
        if (link->used)
            link->busy_until = now + BUSY_FOR;
        link->used = false;
        if (now >= link->busy_until)
            endpoint->busy[i] = NULL;
        else if (now >= endpoint->overflow_until)
            events += tcp_read(link);
    }
    return events + run_deferred(endpoint);
}

static int arm(void *state)
{
    struct tcp_endpoint *endpoint = state;
    use_loop(endpoint, false);
    tcp_send_acks(endpoint);
    return onward_list_empty(&endpoint->deferred) && !endpoint->made_room ? ONWARD_OK
                                                                          : ONWARD_AGAIN;
}

/* Endpoints */

static bool reaches(enum onward_distance distance, bool named)
{
    (void)named;
    return distance != ONWARD_SAME_PROCESS;
}

static void close_endpoint(void *state)
{
    struct tcp_endpoint *endpoint = state;
    for (int peer = 0; endpoint->links && peer < endpoint->setup->size; peer++) {
        if (endpoint->links[peer])
            disconnect(endpoint->links[peer]);
        free(endpoint->links[peer]);
    }
    tcp_handshakes_end(&endpoint->unverified);
    onward_event_remove(endpoint->keepalive_timer);
    onward_event_remove(endpoint->listener_watch);
    if (endpoint->listener >= 0)
        close(endpoint->listener);
    use_loop(endpoint, false);
    while (endpoint->free_buffers)
        free(tcp_buffer_take(endpoint));
    free(endpoint->links);
    free(endpoint);
}

static int start_endpoint(struct tcp_endpoint *endpoint)
{
    const struct onward_btl_setup *setup = endpoint->setup;
    bool one_host = true;
    for (int peer = 0; peer < setup->size; peer++)
        one_host &= !is_remote(setup, peer);
    endpoint->links = calloc((size_t)setup->size, sizeof(struct tcp_link *));
    if (!endpoint->links)
        return onward_fail_errno("cannot make a TCP endpoint");
    endpoint->listener = tcp_listen(&endpoint->network, one_host);
    if (endpoint->listener < 0)
        return endpoint->listener;
    int status =
        onward_watch_add(setup->context, endpoint->listener, ONWARD_READABLE | ONWARD_PASSIVE,
                         tcp_accept, endpoint, &endpoint->listener_watch);
    if (status != ONWARD_OK || one_host)
        return status;
    status = onward_timer_add(setup->context, ONWARD_PASSIVE, check_keepalive, endpoint,
                              &endpoint->keepalive_timer);
    if (status != ONWARD_OK)
        return status;
    return onward_timer_set(endpoint->keepalive_timer, tcp_params.timeout / TCP_KEEPALIVE_CHECKS);
}

static int open_endpoint(const struct onward_btl_setup *setup, bool named,
                         struct onward_btl_endpoint *result)
{
    (void)named;
    struct tcp_endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return onward_fail_errno("cannot make a TCP endpoint");
    *endpoint = (struct tcp_endpoint){.setup = setup, .listener = -1};
    onward_list_init(&endpoint->deferred);
    onward_list_init(&endpoint->acks);
    onward_list_init(&endpoint->unverified);
    int status = start_endpoint(endpoint);
    if (status != ONWARD_OK) {
        close_endpoint(endpoint);
        return status;
    }
    result->state = endpoint;
    result->max_payload = TCP_PAYLOAD_MAX;
    result->address_length = tcp_listing_length(&endpoint->network.listing);
    memcpy(result->address, &endpoint->network.listing, result->address_length);
    return ONWARD_OK;
}

static int check_params(void)
{
    if (tcp_params.port_min > tcp_params.port_max ||
        (tcp_params.port_min == 0 && tcp_params.port_max != UINT16_MAX))
        return onward_fail(ONWARD_ERR_PARAM,
                           "btl_tcp_port_max is %d, so btl_tcp_port_min must be from 1 to that",
                           (int)tcp_params.port_max);
    int status = tcp_check_interfaces("btl_tcp_if_include", tcp_params.include);
    return status == ONWARD_OK ? tcp_check_interfaces("btl_tcp_if_exclude", tcp_params.exclude)
                               : status;
}

static const struct onward_param params[] = {
    {"if_include", ONWARD_PARAM_LIST, &tcp_params.include, "", .level = 1,
     .help = "Use only these interfaces or subnets between hosts, such as eth0,10.1.0.0/16"},
    {"if_exclude", ONWARD_PARAM_LIST, &tcp_params.exclude, "", .level = 1,
     .help = "Never use these interfaces or subnets between hosts"},
    {"port_min", ONWARD_PARAM_INT, &tcp_params.port_min, "0", 0, UINT16_MAX, .level = 2,
     .help = "The lowest port to listen on; with 0, the kernel picks one"},
    {"port_max", ONWARD_PARAM_INT, &tcp_params.port_max, "65535", 1, UINT16_MAX, .level = 2,
     .help = "The highest port to listen on"},
    {"timeout", ONWARD_PARAM_DURATION, &tcp_params.timeout, "60s", 3 * ONWARD_SECOND,
     86400 * ONWARD_SECOND, .level = 2,
     .help = "A host that is silent for this long is lost; a rank that computes is not silent"},
    {"eager_limit", ONWARD_PARAM_SIZE, &tcp_params.eager_limit, "512KiB", TCP_PAYLOAD_MAX,
     ONWARD_BTL_PIPELINE_MAX, .level = 4,
     .help = "The longest message that is sent before its receive is known to be posted, if the "
             "receiver's budget allows"},
    {"gather", ONWARD_PARAM_BOOL, &tcp_params.gather, "true", .level = 4,
     .help = "Let the kernel gather a burst of short sends into fewer packets"},
    {0},
};

static const struct onward_btl ops = {
    .size = sizeof ops,
    .traits = ONWARD_BTL_SEES_LOSS | ONWARD_BTL_UNPACKS,
    .reaches = reaches,
    .open = open_endpoint,
    .connect = connect_peer,
    .send = tcp_send,
    .poll = poll_endpoint,
    .arm = arm,
    .bulk_receive = tcp_bulk_receive,
    .bulk_send = tcp_bulk_send,
    .disconnect = disconnect,
    .close = close_endpoint,
    .pipeline = tcp_pipeline,
    .fingerprint = fingerprint,
    .connect_later = connect_later,
    .let_go = let_go,
};

ONWARD_COMPONENT(btl, tcp) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "tcp",
    .version = PACKAGE_VERSION,
    .summary = "TCP over IPv4 and IPv6",
    .priority = 20,
    .params = params,
    .open = check_params,
    .ops = &ops,
};
