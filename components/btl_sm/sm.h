/* Shared memory between the ranks of a host.
 *
 * Each endpoint has a home segment, which a peer maps when it first sends there. It holds the first
 * inbox (inbox.h), the name of any later one (renew.c), and the tickets of large transfers
 * (ticket.h). */
#ifndef SM_H
#define SM_H

#include "bulk.h"

enum { LOCAL_RANKS_MAX = 8192 };

/* A segment holds the locations, the inbox's slots, its ring, and then this. A rank may map every
 * peer's, so all that is in constant use is kept within a page's size. */
struct control {
    struct counters counters;
    _Atomic uint64_t waiting[LOCAL_RANKS_MAX / 64];
    /* The rest, and the locations, are used in the home segment only. */
    _Atomic uint64_t inbox_offset, inbox_serial;
    struct tickets tickets;
};

struct address {
    struct onward_segment_name home;
    uint64_t doorbell, ring_size;
};

struct link {
    struct inbox inbox; /* the peer's; without slots until the first send, which finds no room */
    uint64_t tail;      /* as last read */
    uint64_t puts;      /* records so far, but for the shortest */
    int rank, peer;
    bool dead;
    bool denied;                /* kernel copies are off, or have failed */
    uint32_t wanted;            /* the length that found no room */
    struct onward_list blocked; /* among the links that found none */
    struct endpoint *endpoint;
    struct onward_segment home;
    struct address address;
    /* Since when a large transfer from the peer, and one to it, has stood still; or 0. */
    int64_t quiet_since, stuck_since;
    /* What the peer chose for the last transfer to it, until one from it has followed suit. */
    int their_class;
    struct choice their_choice;
    uint16_t unasked[SIZE_CLASSES]; /* how many more messages the peer lets this rank pipeline */
    struct onward_copier copier;
};

struct endpoint {
    struct inbox inbox;
    uint64_t position, published; /* the owner's, and the tail */
    struct onward_gate gate;
    const struct onward_btl_setup *setup;
    size_t max_payload;
    char *staging;                 /* a payload that is packed before it is copied */
    struct link **links;           /* by rank */
    bool chores;                   /* an empty inbox is not the end of a poll */
    struct onward_list stragglers; /* records in closed inboxes, oldest first */
    struct onward_list blocked;
    uint64_t armings;
    struct {
        bool some_left;
        int next;         /* the local rank whose turn it is */
        int64_t woken_at; /* the latest one */
        uint32_t woken_slot;
    } sleepers; /* senders that wait for room in the inbox */
    struct {
        onward_event *timer;
        bool timing, suspected;
        uint32_t slot;
        int64_t since; /* that slot has been claimed and empty, or the inbox was renewed */
    } stall;
    int *local_ranks, local_count, local_index;
    struct onward_segment home;
    onward_doorbell *doorbell;
    uint64_t last_labels[SLOTS_MAX]; /* of each slot, in the lap before */
    struct transfers transfers;
};

struct sm_params {
    bool single_copy;
    int way; /* 0 for auto, or 1 more than an enum way */
    int64_t eager_limit, ring_size, patience, stall_timeout, inbox_life;
};
extern struct sm_params sm_params;

static inline struct control *control_of(const struct onward_segment *segment)
{
    return (struct control *)(void *)((char *)segment->base + segment->name.length) - 1;
}

static inline struct locations *locations_of(const struct onward_segment *segment)
{
    return segment->base;
}

/* endpoint.c */
/* Finds the parts of an inbox that has its ring_size. */
void sm_lay_out(struct inbox *inbox, const struct onward_segment *segment);
int sm_map_home(struct link *link);

/* send.c */
int sm_send(void *state, struct onward_header header, const void *payload, size_t length,
            unsigned flags);
int sm_send_packed(void *state, struct onward_header header, const struct onward_buffer *buffer,
                   size_t offset, size_t length, unsigned flags);
int sm_send_chunk(struct link *link, struct onward_header header, const void *data, size_t length);
/* Whether a record would fit now. If not, the next sleep ends when it would. */
bool sm_room_for(struct link *link, size_t length);
/* Whether this much data would leave a quarter of the peer's inbox free. */
bool sm_room_to_spare(struct link *link, size_t length);
int sm_arm_for_room(struct endpoint *endpoint);
/* Wakes the peer if it sleeps. What it should see was stored with sequential consistency. */
void sm_wake(struct link *link);

/* receive.c */
int sm_poll(void *state, enum onward_direction direction);
int sm_arm(void *state);
/* Keeps the gate open until the next poll. */
void sm_add_chore(struct endpoint *endpoint);
/* Wakes that many of the senders that sleep until there is room. */
void sm_wake_senders(struct endpoint *endpoint, int most);
/* Hands on one record. Returns whether the poll may go on, or an error. */
int sm_deliver(struct endpoint *endpoint, const struct inbox *inbox, uint32_t slot, uint64_t label);

/* renew.c */
int sm_renew(struct endpoint *endpoint);
int sm_follow(struct link *link);
/* Delivers those that are finished, and returns how many or an error. */
int sm_poll_stragglers(struct endpoint *endpoint);
/* As a callback's arm. */
int sm_arm_stragglers(struct endpoint *endpoint);
void sm_free_stragglers(struct endpoint *endpoint);
int sm_watch_for_stalls(struct endpoint *endpoint);
void sm_time_stalls(struct endpoint *endpoint, bool on);
void sm_suspect_stall(struct endpoint *endpoint);
void sm_poll_stall(struct endpoint *endpoint);

/* bulk_send.c */
size_t sm_pipeline(void *state, size_t length, unsigned flags);
int sm_bulk_send(void *state, struct onward_bulk *bulk);
int sm_poll_sends(struct endpoint *endpoint);
int sm_arm_sends(struct endpoint *endpoint);
void sm_revoke_sends(struct link *link);

/* bulk_receive.c */
int sm_bulk_receive(void *state, struct onward_bulk *bulk);
bool sm_on_chunk(struct link *link, struct onward_header header, const void *data, size_t length);
int sm_poll_receives(struct endpoint *endpoint, bool sending);
int sm_arm_receives(struct endpoint *endpoint);
void sm_revoke_receives(struct link *link);

/* direct.c */
void sm_store(const struct onward_bulk *bulk, size_t offset, const void *piece, size_t length);
/* Copies part of a transfer straight from or to the peer's buffer, which is at `shared` unless that
 * is NULL. False if it cannot be done. */
bool sm_copy_directly(struct link *link, const struct onward_bulk *bulk,
                      const struct location *shared, size_t offset, size_t length, bool pull);
bool sm_kernel_copies(struct link *link);
void sm_unmap_buffers(struct endpoint *endpoint);

/* ways.c */
int sm_class_of(size_t length, bool shared);
/* If *timed, the transfer's end must be reported. */
struct choice sm_choose_way(struct link *link, int class, size_t length, bool *timed);
void sm_timed_transfer_ended(struct endpoint *endpoint, int class);
void sm_send_ended(struct endpoint *endpoint, int class);

#endif
