/* Shared memory between the ranks of a host.
 *
 * Each endpoint owns one segment, which a peer maps when it first sends there: an inbox of one-line
 * slots, and a ring of data for payloads that do not fit in a slot. Any peer claims room in both
 * with one compare-and-swap on `head`, so an empty poll reads one line however many peers there
 * are. */
#ifndef SM_H
#define SM_H

#include <onward/component.h>

#include <stdatomic.h>
#include <sys/types.h>

enum {
    LINE = 64,
    APART = 2 * LINE, /* processors fetch lines in pairs */
    INLINE_MAX = 40,
    MAX_PAYLOAD = 16 << 10,
    TICKETS = 64,
    SLOTS_MAX = 1024,
    PAGE = 4096,
};

/* A place in an inbox is one word: the data ring's bytes above, twice the slots below. The bit that
 * this leaves says, in `head`, that the owner wants waking. */
enum { ARMED = 1, SLOT_STEP = 2 };

enum kind { FRAGMENT, CHUNK, VOID };

struct slot {
    /* From the top: 16 bits of stamp, 2 of kind, 20 of length, 26 of source. It is stored last. */
    _Alignas(LINE) _Atomic uint64_t label;
    struct onward_header header; /* of a chunk: the ticket, and the offset */
    char payload[INLINE_MAX];
};

/* One bulk transfer, in its receiver's segment. The sender claims pages from the front, and the
 * receiver from the back, until they meet. */
struct ticket {
    _Atomic uint64_t unclaimed;
    atomic_bool lent; /* until the sender has seen the end */
};

/* A sender's latest attempt to claim room. */
struct intent {
    _Alignas(LINE) _Atomic uint64_t claim;
};

struct segment {
    _Alignas(APART) _Atomic uint64_t head;
    _Alignas(APART) _Atomic uint64_t tail; /* a little behind the owner's true place */
    atomic_bool anyone_wanting;
    _Alignas(APART) struct ticket tickets[TICKETS];
    /* Bytes that each sender wrote straight into the receiver's buffer. The receiver watches these,
     * so they lie apart from the tickets, which the sender writes for each chunk. */
    _Atomic uint64_t pushed[TICKETS];
    struct intent intents[]; /* by rank */
};

/* A mapped segment. Both sizes are powers of two. Until it is mapped it has no slots, so that the
 * first send finds no room, and the others test nothing. */
struct inbox {
    struct segment *segment;
    struct slot *slots;
    char *data;
    _Atomic uint64_t *wanting; /* a bit for each rank that sleeps until there is room */
    uint32_t slot_count, data_size;
};

/* What decides who may look into a process's /proc folder. */
struct identity {
    uint64_t pid_namespace, user_namespace;
    uint32_t user, group;
    uint64_t dumpable;
};

struct address {
    int32_t pid, memory, bell;
    uint32_t data_size;
    uint64_t memory_inode, bell_inode;
    struct identity identity;
};

struct link {
    struct inbox inbox;    /* the peer's */
    uint64_t tail;         /* as last read */
    struct intent *intent; /* this rank's, in that inbox */
    int rank, peer;
    bool dead, single_copy;
    uint32_t wanted;            /* the length that found no room */
    struct onward_list blocked; /* among the links that found none */
    struct endpoint *endpoint;
    int bell;
    int64_t quiet_since, full_since; /* of the rings from and to it, in a bulk transfer; or 0 */
    struct address address;
};

struct endpoint {
    struct inbox inbox;
    uint64_t place, published;
    int rank;
    bool chores; /* bulk transfers or dead peers: an empty inbox is not the end of a poll */
    struct onward_gate gate;
    const struct onward_btl_setup *setup;
    struct link **links; /* by rank */
    struct onward_list blocked, sending, receiving;
    struct onward_bulk *by_ticket[TICKETS];
    int dead_links, open_bells;
    int memory, bell[2];
    int spare; /* given up to reach a peer when the process has no descriptor left */
    const struct identity *reachable; /* of the latest peer to be connected */
    onward_event *watch;
    uint64_t last_labels[SLOTS_MAX];
};

struct sm_params {
    bool single_copy;
    int64_t ring_size, patience;
};
extern struct sm_params sm_params;

/* inbox.c */
int sm_send(void *state, struct onward_header header, const void *payload, size_t length,
            unsigned flags);
int sm_send_chunk(struct link *link, struct onward_header header, const void *payload,
                  size_t length);
/* Whether a record would fit now. If not, the link is armed for room at the next sleep. */
bool sm_room_for(struct link *link, size_t length);
int sm_poll(void *state, enum onward_direction direction);
int sm_arm(void *state);
/* Keeps the gate open until the next poll. */
void sm_add_chore(struct endpoint *endpoint);
/* Wakes the peer if it sleeps, after a change that is not a slot. */
void sm_nudge(struct link *link);

/* bulk.c */
int sm_bulk_receive(void *state, struct onward_bulk *bulk);
int sm_bulk_send(void *state, struct onward_bulk *bulk);
bool sm_on_chunk(struct link *link, struct onward_header header, const void *data, size_t length);
int sm_bulk_poll(struct endpoint *endpoint);
int sm_bulk_arm(struct endpoint *endpoint);
void sm_bulk_forget(struct link *link);

/* endpoint.c */
int sm_map(struct link *link);
void sm_ring(struct link *link);

static inline bool sm_mapped(const struct link *link)
{
    return link->inbox.slot_count > 0;
}

#endif
