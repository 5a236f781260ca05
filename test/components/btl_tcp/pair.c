#include "pair.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct side sides[SIDES];
const struct onward_btl *tcp;
static onward_framework *framework;
static int64_t deadline;
static int descriptors_before;

int open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

int load(const char *name, const char *value)
{
    static const char *const defaults[][2] = {
        {"if_include", ""},    {"if_exclude", ""}, {"port_min", "0"},
        {"port_max", "65535"}, {"gather", "true"},
    };
    onward_framework_close(framework);
    framework = NULL;
    assert_ok(onward_param_set("btl", "tcp"));
    assert_ok(onward_param_set("progress", "default"));
    for (size_t i = 0; i < COUNT(defaults); i++) {
        char full[64];
        snprintf(full, sizeof full, "btl_tcp_%s", defaults[i][0]);
        bool chosen = name && strcmp(name, defaults[i][0]) == 0;
        assert_ok(onward_param_set(full, chosen ? value : defaults[i][1]));
    }
    deadline = onward_now() + 60 * ONWARD_SECOND;
    descriptors_before = open_descriptors();
    int status = onward_framework_open(&onward_btl_framework, &framework);
    const struct onward_candidate *each;
    for (size_t i = 0; status == ONWARD_OK && (each = onward_framework_candidate(framework, i));
         i++)
        if (strcmp(each->component->name, "tcp") == 0)
            tcp = each->component->ops;
    return status;
}

static bool deliver(void *owner, int peer, struct onward_header header, const void *payload,
                    size_t length)
{
    struct side *side = owner;
    assert_int_equal(header.words[0], side->delivered[peer]++);
    assert_int_equal(header.words[1], length);
    assert_painted(payload, length, header.words[0]);
    return true;
}

static void sent(void *owner, int peer, size_t count)
{
    (void)peer;
    struct side *side = owner;
    side->sent += count;
    assert_true(side->sent <= side->queued);
}

static void bulk_done(void *owner, struct onward_bulk *bulk)
{
    struct side *side = owner;
    bulk->key = ++side->bulks_done;
}

static void lost(void *owner, int peer, const char *why)
{
    struct side *side = owner;
    assert_string_equal(side->lost, "");
    snprintf(side->lost, sizeof side->lost, "%d: %s", peer, why);
}

static int poll_side(onward_callback *self, void *state)
{
    (void)self;
    return tcp->poll(state, ONWARD_POLL_RECEIVE);
}

int open_side(int rank, bool one_host)
{
    struct side *side = &sides[rank];
    onward_context *context;
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &context));
    onward_loop_set_tick(context, 3600 * ONWARD_SECOND);
    *side = (struct side){.setup = {context, rank, SIDES, .hosts = side->hosts, .owner = side,
                                    .deliver = deliver, .sent = sent, .bulk_done = bulk_done,
                                    .lost = lost}};
    paint(side->setup.secret, sizeof side->setup.secret, 99);
    for (int peer = 0; peer < SIDES; peer++)
        side->hosts[peer] = one_host ? 0 : peer;
    int status = tcp->open(&side->setup, true, &side->endpoint);
    if (status != ONWARD_OK) {
        onward_context_destroy(context);
        return status;
    }
    struct onward_blob address = {side->endpoint.address, side->endpoint.address_length};
    assert_true(tcp_listing_decode(address, &side->listing));
    struct onward_callback_spec spec = {poll_side, tcp->arm, .argument = side->endpoint.state};
    return onward_callback_add(context, &spec, &side->poller);
}

static struct in6_addr mapped(const char *ip)
{
    char text[64];
    struct in6_addr address;
    snprintf(text, sizeof text, "::ffff:%s", ip);
    assert_int_equal(inet_pton(AF_INET6, text, &address), 1);
    return address;
}

void introduce(int rank, int peer, const char *const *ips)
{
    struct side *side = &sides[rank];
    struct tcp_listing listing = sides[peer].listing;
    if (ips) {
        side->hosts[peer] = -1;
        for (listing.count = 1; *ips; ips++)
            listing.addresses[listing.count++].ip = mapped(*ips);
    }
    struct onward_blob address = {&listing, tcp_listing_length(&listing)};
    assert_ok(tcp->connect(side->endpoint.state, peer, address, &side->links[peer]));
}

void open_sides(int count)
{
    if (!framework)
        assert_ok(load(NULL, NULL));
    for (int rank = 0; rank < count; rank++)
        assert_ok(open_side(rank, true));
    for (int rank = 0; rank < count; rank++)
        for (int peer = 0; peer < count; peer++)
            if (peer != rank)
                introduce(rank, peer, NULL);
}

void close_side(int rank)
{
    struct side *side = &sides[rank];
    if (!side->poller)
        return;
    onward_callback_remove(side->poller);
    side->poller = NULL;
    tcp->close(side->endpoint.state);
    assert_int_equal(onward_loop_add_users(side->setup.context, 1), 0);
    onward_context_destroy(side->setup.context);
}

int close_all(void **state)
{
    (void)state;
    for (int rank = 0; rank < SIDES; rank++)
        close_side(rank);
    onward_framework_close(framework);
    framework = NULL;
    assert_int_equal(open_descriptors(), descriptors_before);
    return 0;
}

int send_next(int rank, int peer, size_t length, unsigned flags)
{
    static char payload[TCP_PAYLOAD_MAX];
    struct side *side = &sides[rank];
    struct onward_header header = {{side->numbered[peer], length}};
    paint(payload, length, header.words[0]);
    int answer = tcp->send(side->links[peer], header, length ? payload : NULL, length, flags);
    side->numbered[peer] += answer >= ONWARD_OK;
    side->queued += answer == ONWARD_BTL_QUEUED;
    return answer;
}

void pass(int rank)
{
    assert_true(onward_now() < deadline);
    assert_true(onward_progress(sides[rank].setup.context) >= 0);
}

void pass_all(void)
{
    for (int rank = 0; rank < SIDES; rank++)
        if (sides[rank].poller)
            pass(rank);
}

void carry(int rank, int peer)
{
    assert_true(send_next(rank, peer, 8, 0) >= ONWARD_OK);
    while (sides[peer].delivered[rank] < sides[rank].numbered[peer]) {
        pass_all();
        assert_string_equal(sides[rank].lost, "");
    }
}

int plain_listen(const char *ip, uint16_t *port)
{
    struct sockaddr_in address = {AF_INET, htons(*port), {inet_addr(ip)}};
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, length), 0);
    assert_int_equal(listen(fd, 16), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &length), 0);
    *port = ntohs(address.sin_port);
    return fd;
}

int plain_dial(const char *ip, uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(ip)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

size_t plain_read(int fd, void *bytes, size_t capacity)
{
    while (poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 0)
        pass_all();
    ssize_t got = read(fd, bytes, capacity);
    return got < 0 ? 0 : (size_t)got;
}

void dribble(int fd, const void *bytes, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        assert_int_equal(send(fd, (const char *)bytes + at, 1, MSG_NOSIGNAL), 1);
        pause_for(30 * ONWARD_MICROSECOND);
        pass(0);
    }
}

int play_rank_1(void)
{
    const struct tcp_listing *listing = &sides[0].listing;
    struct tcp_terms terms = {sides[0].setup.secret, 0, listing->addresses[0].ip, listing->port};
    struct tcp_greeting greeting = tcp_greeting_make(&terms, 1, 0);
    int fd = plain_dial("127.0.0.1", listing->port);
    dribble(fd, &greeting, sizeof greeting);
    assert_int_equal(plain_read(fd, &greeting, sizeof greeting), sizeof greeting);
    terms.answer = true;
    assert_int_equal(tcp_greeting_decode(&greeting, &terms, 1, SIDES), 0);
    struct tcp_frame choice;
    assert_int_equal(plain_read(fd, &choice, sizeof choice), sizeof choice);
    assert_int_equal(choice.kind, TCP_CHOSEN);
    return fd;
}
