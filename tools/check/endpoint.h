/* Stands in for the framework above one endpoint of the transport. Fragments are numbered, and
 * both ends derive all their bytes from the number, so every rule checks every one that arrives. */
#ifndef CHECK_ENDPOINT_H
#define CHECK_ENDPOINT_H

#include "check.h"

enum {
    TRANSFERS_MAX = 8,
    MARGIN = 4096,                   /* untouched bytes on each side of a transfer's buffer */
    ASLEEP = 5 * ONWARD_MILLISECOND, /* time enough for another rank to fall asleep */
};

struct btl_shared {
    uint8_t secret[ONWARD_BTL_SECRET];
    struct {
        struct onward_btl_endpoint opened;
        atomic_size_t received[RANKS_MAX]; /* fragments, by sender */
    } lanes[LANES_MAX][RANKS_MAX];
    struct {
        size_t length;
        uint8_t data[ONWARD_BTL_ADDRESS_MAX];
    } blobs[RANKS_MAX]; /* of an exchange */
    atomic_size_t mark; /* a count that one rank tells another */
    struct {
        _Atomic uint64_t source, target, key;
        atomic_bool accepted;
    } offer;
};

struct peer {
    void *link;
    size_t due;    /* fragments that the rule wants sent */
    size_t taken;  /* by send() */
    size_t safe;   /* that must arrive with no further call */
    size_t queued; /* awaiting sent() */
    size_t received;
    bool mortal; /* may be lost without failing the rule */
    bool lost, disconnected;
};

/* One side of a bulk transfer. Its mapping holds the struct onward_bulk and then the buffer. */
struct transfer {
    struct onward_bulk *bulk;
    size_t mapped, length;
    uint8_t *data;
    uint64_t id;
    int peer;
    struct onward_buffer buffer; /* for unpack_to */
    size_t unpacked;
    bool receiving, open;
    bool watched; /* its peer is disconnected, and its buffer must not change */
};

struct endpoint {
    struct onward_btl_setup setup;
    onward_callback *callback;
    void *state;
    bool gated; /* as in a job, poll() is then skipped while the gate is shut */
    int hosts[RANKS_MAX];
    struct peer peers[RANKS_MAX];
    int partner;    /* rank 1 for rank 0, and rank 0 for the others; itself if it is alone */
    size_t largest; /* payload to try */
    uint8_t *scratch;
    /* A rule may change these while nothing is in flight. */
    size_t (*length_of)(const struct endpoint *endpoint, size_t number);
    bool packed;    /* send by send_packed() */
    bool unpacking; /* bulk receives have `unpack_to` */
    bool reply;     /* answer each fragment from inside deliver() */
    bool impede;    /* deliver() always asks the poll to stop */

    const char *operation; /* the one that is running, if it may make no upcall */
    unsigned long upcalls;
    unsigned idle_passes;
    bool closed;
    struct transfer transfers[2 * TRANSFERS_MAX];
    size_t transfer_count;
    uint64_t next_id;
    struct transfer *announced; /* a receive that the next fragment starts */
};

extern const struct onward_btl *btl;

/* endpoint.c */

/* For a transport that reaches only its own process, it shrinks the rule to one rank. */
void prepare_transport(const void *operations);

/* Every rank makes these calls together. A lane is a context id, used once in a rule. */
struct endpoint *endpoint_create(int lane);
void endpoint_open(struct endpoint *endpoint);
void endpoint_connect(struct endpoint *endpoint);
struct endpoint *endpoint_start(int lane); /* all three */
void endpoint_close(struct endpoint *endpoint);
void endpoint_destroy(struct endpoint *endpoint);
void endpoint_stop(struct endpoint *endpoint); /* settles, closes and destroys */

/* Barriers: the first makes no call on the transport meanwhile, and the second works. */
void meet(struct endpoint *endpoint);
void meet_working(struct endpoint *endpoint);
/* Works until all that is due has arrived, everywhere. */
void settle(struct endpoint *endpoint);

/* Adds to what is due and sends as much as is taken, without a pass. */
void send_more(struct endpoint *endpoint, int rank, size_t count);
int pass(struct endpoint *endpoint);
/* A pass, and then the sends that are due. It relies on no wake-up. */
void work(struct endpoint *endpoint);
/* The same, after arming and sleeping for as long as the transport lets it. */
void doze(struct endpoint *endpoint);
/* Arms, and returns whether a sleep would begin. */
bool would_sleep(struct endpoint *endpoint);
void disconnect(struct endpoint *endpoint, int rank);

/* Checks that the transport may make this call now, about this peer. */
struct peer *upcall(struct endpoint *endpoint, const char *name, int peer);
/* Takes an operation's error as the loss of the peer. */
void refused(struct endpoint *endpoint, int peer, const char *operation, int status);

void paint(uint8_t *data, size_t length, uint64_t seed);
bool painted(const uint8_t *data, size_t length, uint64_t seed);

/* transfer.c */

/* Makes one side's buffer, painted unless it is `receiving`, and starts nothing. */
struct transfer *transfer_add(struct endpoint *endpoint, int peer, size_t length, bool receiving);
/* Every rank calls it. Returns false if the receiver asked for fragments instead. */
bool transfer_start(struct endpoint *endpoint, int from, int to, size_t length);
/* The same for a pipelined one, from rank 0 to rank 1, whose receive begins with the second call.
 */
void transfer_pipeline(struct endpoint *endpoint, size_t length);
void transfer_announced(struct endpoint *endpoint);
void transfer_done(void *owner, struct onward_bulk *bulk);
bool transferring(const struct endpoint *endpoint);
/* Makes any further touch of the transfers with this peer a crash or a failure. */
void transfers_forget(struct endpoint *endpoint, int peer);
void transfers_free(struct endpoint *endpoint);

/* btl_rules.c */

/* Every rank sends on every link, and settles. */
void greet(struct endpoint *endpoint, size_t count);
/* Sends to a rank that makes no call until one fragment is left refused; false if none is. */
bool fill(struct endpoint *endpoint, int rank);

/* rma_rules.c */

void put_rule(void);
void get_rule(void);

/* loss_rules.c */

void disconnect_rule(void);
void dead_peer(void);
void lost_peer(void);

#endif
