/* Endpoints of btl_tcp in one process, each on a context of its own, so that a test decides who
 * makes progress when. The contexts never tick: whatever waits for a tick fails its test. */
#ifndef TEST_TCP_PAIR_H
#define TEST_TCP_PAIR_H

#include "../../../components/btl_tcp/wire.h"
#include "support/support.h"

enum { SIDES = 8 };

/* Fragments are numbered and painted for each peer, and checked as they arrive. */
struct side {
    struct onward_btl_setup setup;
    struct onward_btl_endpoint endpoint;
    struct tcp_listing listing;
    int hosts[SIDES];
    void *links[SIDES];
    uint64_t numbered[SIDES], delivered[SIDES];
    size_t queued, sent, bulks_done;
    char lost[1024]; /* why a peer was lost, if one was */
    onward_callback *poller;
};

extern struct side sides[SIDES];
extern const struct onward_btl *tcp;

/* Opens the framework with btl_tcp_NAME = VALUE, or with defaults if `name` is NULL. */
int load(const char *name, const char *value);
int open_side(int rank, bool one_host);
/* `ips` replace the peer's own listing, and put it on another host. */
void introduce(int rank, int peer, const char *const *ips);
/* Opens `count` sides on one host, and introduces each to all. */
void open_sides(int count);
void close_side(int rank);
/* The teardown of every test. It fails if a descriptor has leaked. */
int close_all(void **state);

int send_next(int rank, int peer, size_t length, unsigned flags);
void pass(int rank);
/* One pass of each open side; fails a test that has gone on for a minute. */
void pass_all(void);
/* Sends a fragment and runs passes until it has arrived. */
void carry(int rank, int peer);
int open_descriptors(void);

/* Plain blocking sockets on IPv4 loopback. */
int plain_listen(const char *ip, uint16_t *port);
int plain_dial(const char *ip, uint16_t port);
/* Runs passes until something or the end can be read, and reads it. */
size_t plain_read(int fd, void *bytes, size_t capacity);
/* Writes a byte at a time, with a pass of side 0 after each. */
void dribble(int fd, const void *bytes, size_t length);
/* Plays rank 1 through the handshake with side 0, and returns the socket. */
int play_rank_1(void);

#endif
