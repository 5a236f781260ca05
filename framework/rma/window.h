/* Windows, as the library sees them. framework/window makes them, since that takes collectives.
 *
 * An access is cut into pieces (access.c). Within a host the origin applies each itself (apply.c),
 * unless the target can do so sooner (handoff.c). Otherwise they go through a channel (channel.c,
 * origin.c) as fragments, which the target checks and applies (target.c).
 *
 * Functions here need the context locked, unless they say otherwise. Guards come after that lock.
 */
#ifndef OW_RMA_WINDOW_H
#define OW_RMA_WINDOW_H

#include "request/request.h"
#include "rma/control.h"
#include "rma/wire.h"

#include <onward/copy.h>
#include <onward/segment.h>

/* How this rank reaches a member's memory. The first two need its control too. */
enum ow_path { OW_BY_FRAGMENTS, OW_BY_KERNEL, OW_BY_MAPPING };

/* The fence has a tag of its own. */
enum { OW_FENCE_TAG = ONWARD_NOTICE_TAGS, OW_TAGS };

/* What this rank has of a member's lock. */
enum ow_hold { OW_UNLOCKED, OW_LOCKED, OW_LOCK_DEFERRED /* to the first access */ };

struct ow_regions {
    struct ow_range *list;
    size_t count, capacity;
    size_t empty; /* regions of no bytes, which are only counted */
    uint64_t version;
};

/* A rank of the window. Up to `channel`, it may be read unlocked. */
struct ow_member {
    enum ow_path path;
    atomic_bool lost;
    atomic_bool denied;         /* kernel copies have ended, so fragments take their place */
    uintptr_t mapped;           /* its part in this process */
    uint64_t base, length;      /* its part in its own; both 0 in a dynamic window */
    struct ow_control *control; /* NULL unless this rank shares it */
    size_t unit;
    int job_rank;
    uint32_t id;                   /* its name for the window */
    bool keyed;                    /* its transport reaches its part, */
    uint64_t remote, key;          /* by these */
    struct onward_segment segment; /* of its onward_alloc(), if that is what is mapped */

    struct ow_channel *channel; /* made on first use */
    struct ow_regions regions;
    uint32_t notices[OW_TAGS];
    enum ow_hold hold;
    struct {
        uint16_t claim;     /* the value that its slot for this rank will have at the next offer */
        bool withdrawn;     /* the last offer was, and the member may not have seen that */
        unsigned backoff;   /* chances to pass up after a withdrawal, */
        unsigned skip;      /* and how many of those are left */
        atomic_uint copies; /* of middling length, so far */
        _Atomic uint32_t costs[2]; /* their nanoseconds a KiB, by the kernel and in fragments */
    } handoff;
};

/* The fragments between this rank and a member, for one window. */
struct ow_channel {
    onward_window *window;
    struct ow_member *member;
    struct ow_peer *peer;
    struct onward_list node; /* among the window's */
    struct ow_queued turn;   /* among the peer's streams, while it has a fragment to send */

    /* Short fragments that are to leave as one: see channel.c. */
    char *batch;
    size_t batched;
    bool in_batch; /* one of the member's is being served */

    /* As an origin. Transfers are numbered from 1, and are sent and answered in that order. */
    struct onward_list transfers; /* the unfinished */
    struct onward_list *unsent;   /* the first of them that has more to send, or the head */
    size_t unfinished;
    struct onward_list direct; /* those of them that are for the transport's put() or get() */
    uint64_t started, sent, answered;
    uint64_t last_write, last_fetch, last_asked; /* the latest that: changes the target; fills
                                                    `out`; wants an answer */
    uint64_t bytes_due;                          /* fetched, and not yet here */
    bool expects_flush;                          /* so the next write asks for an answer at once */
    bool awaits_grant;                           /* nothing more is sent until then */
    int unreported; /* the error of an access, until a flush has returned it */

    /* As a target. */
    struct onward_list replies; /* that found no room */
    bool refusing;              /* the access that is arriving failed its check */
    bool owes_refusal;
};

/* The controls of a window's ranks on one host, and their allocated parts. */
struct ow_host_memory {
    struct onward_segment segment;
    int sharers;
};

struct onward_window {
    onward_context *context;
    struct ow_rma *rma;
    int rank, size;
    int direct_below; /* the ranks that an access may reach untold: all, or none if it is traced */
    struct ow_member *self;
    atomic_bool needs_flush; /* some transfer has outlasted its call, or gone by fragments */
    atomic_uint idle_syncs;  /* see ow_poll_now_and_then() */
    atomic_bool unfenced;    /* an access may have stored to memory since the last flush */
    bool dynamic;
    bool fences_in_memory; /* every rank shares its control with every other */
    bool served;           /* some member reaches this rank by fragments, so a helper has work */
    uint64_t rounds;       /* of its fences there */
    int lost_count, last_lost;
    uint32_t id;
    uint32_t notices[OW_TAGS]; /* from all members */
    int last_source;           /* of a notice from any member */
    const struct onward_reduction *(*find_operation)(unsigned operation);
    struct onward_list channels;
    struct ow_member **by_job_rank; /* sorted */
    struct ow_host_memory host;
    void *private_memory; /* the same for this rank alone, without a segment */
    size_t private_length;
    const struct ow_transport *transport; /* that has exposed this rank's part, */
    void *region;                         /* as this */
    struct ow_member members[];
};

/* One context's windows. */
struct ow_rma {
    struct ow_peers *peers;
    bool oversubscribed;
    int waiting;        /* threads that wait for some member */
    int awaited;        /* by the latest of them: a rank of the job, or ONWARD_ANY_SOURCE */
    uint64_t fragments; /* received so far */
    struct ow_pool transfers;
    struct ow_host_memory spare; /* of the last small window, for the next among the same ranks */
    struct ow_place {
        onward_window *window;
        uint32_t id; /* of this window, or else of the last */
    } * places;
    uint32_t place_count;
    char *staging; /* room for the longest fragment of any channel */
    size_t staging_size;
};

/* As much of an access as is applied at once. Its extents hold whole elements, `length` bytes. */
struct ow_piece {
    unsigned verb;
    const struct onward_reduction *reduction;
    const struct onward_extent *extents;
    size_t count, length;
    const char *in; /* for a compare-and-swap, what it expects follows */
    char *out;
};

/* window.c. A new window has an id, and blank members. */
int ow_window_new(onward_context *context, int rank, int size, onward_window **made);
/* Once the members have their ranks in the job. */
int ow_window_index(onward_window *window);
/* From here on, it is work for a helper. */
void ow_window_set_served(onward_window *window);
void ow_window_destroy(onward_window *window);
/* Waits for a member, and keeps a callback's error for later. */
void ow_window_wait(onward_window *window, const struct ow_member *member, bool (*done)(void *),
                    void *argument);
bool ow_awaits_lock(const onward_window *window, const struct ow_member *member);
/* Unlocked. These set this thread's error and return it. */
int ow_refuse_member(const onward_window *window, int rank);
int ow_member_lost(const onward_window *window, const struct ow_member *member);

/* channel.c. NULL sets this thread's error. */
struct ow_channel *ow_channel_open(onward_window *window, struct ow_member *member);
/* Ends its transfers with this status, and forgets what it has not sent. */
void ow_channel_end(struct ow_channel *channel, int status);
/* Takes a fragment, or returns false for lack of room. With `hold`, a short one may stay in the
 * batch until the next pass. */
bool ow_channel_send(struct ow_channel *channel, struct ow_rma_header header, const void *payload,
                     size_t length, bool hold);
/* The first sends what the channel has ready, now or when there is room; the second, its batch. */
void ow_channel_resume(struct ow_channel *channel);
void ow_channel_push(struct ow_channel *channel);
/* Serves a fragment, which may be a batch. False if it makes no sense. */
bool ow_channel_receive(struct ow_channel *channel, struct ow_rma_header header,
                        const char *payload, size_t length);
/* Sends a fragment that has only a verb, ahead of the channel's. */
void ow_tell(onward_window *window, const struct ow_member *member, enum ow_verb verb);

/* access.c. Unlocked. Fills in the extents and length of the piece at `position`, of at most `most`
 * bytes and `capacity` extents. */
void ow_cut_piece(const struct onward_access *access, size_t position, size_t most,
                  struct onward_extent *extents, size_t capacity, struct ow_piece *piece);
void ow_release_access(const struct onward_access *access);

/* apply.c. Unlocked. The piece lies in the member's part. */
int ow_apply(const struct ow_member *member, const struct ow_piece *piece);

/* The same, made for the most common atomic. */
int ow_combine_mapped(const struct ow_member *member, const struct onward_reduction *reduction,
                      uint64_t offset, size_t length, const void *in, void *out);

/* regions.c */
bool ow_regions_hold(const struct ow_regions *regions, const struct onward_extent *extent);
int ow_regions_refresh(struct ow_member *member);

/* handoff.c. The first two are called unlocked, for a member that is reached by the kernel. */
bool ow_suits_fragment(const struct ow_piece *piece);
int ow_apply_or_hand_off(onward_window *window, struct ow_member *member,
                         const struct ow_piece *piece, unsigned operation);
/* These are for the target. The first returns whether the offer is still open, and takes it. */
bool ow_claim_handoff(onward_window *window, struct ow_member *origin);
void ow_answer_handoff(const struct ow_member *origin, int status);

/* origin.c. The first takes over a checked access. */
int ow_transfer_start(onward_window *window, struct ow_member *member,
                      const struct onward_access *access, onward_request **request);
/* Queues a fragment that has only a word. */
int ow_signal(onward_window *window, struct ow_member *member, enum ow_verb verb, uint64_t word);
/* Whether no transfer up to this number is left for the transport's put() or get(). */
bool ow_direct_is_done(const struct ow_channel *channel, uint64_t number);
bool ow_transfer_is_ready(const struct ow_channel *channel);
/* Sends the next fragment of a transfer that is ready; false if there is no room. */
bool ow_send_transfer(struct ow_channel *channel);
void ow_end_transfers(struct ow_channel *channel, int status);
/* False if the fragment makes no sense, as for ow_serve(). */
bool ow_take_reply(struct ow_channel *channel, struct ow_rma_header header, const void *payload,
                   size_t length);
void ow_transfers_init(struct ow_pool *pool);

/* Lays a piece out as a fragment, in the staging area unless its data is all of the payload. Its
 * data may lie there already, just behind the extents. */
const void *ow_frame_piece(const struct ow_channel *channel, const struct ow_piece *piece,
                           struct ow_rma_header *header, size_t *length);

/* target.c */
bool ow_serve(struct ow_channel *channel, struct ow_rma_header header, const char *payload,
              size_t length);
bool ow_send_reply(struct ow_channel *channel);
void ow_drop_replies(struct ow_channel *channel);

/* lock.c. For a member without this rank's control, the first two act on this rank's lock. */
bool ow_serve_lock(onward_window *window, struct ow_member *origin, uint64_t mode);
bool ow_serve_unlock(onward_window *window, struct ow_member *origin);
void ow_tell_granted(onward_window *window);
void ow_release_locks_of(onward_window *window, struct ow_member *lost);

/* sync.c */
enum ow_flush { OW_FLUSH_FETCHES /* only fills `out` */, OW_FLUSH_LOCAL, OW_FLUSH_REMOTE };
int ow_flush(onward_window *window, int rank, enum ow_flush how);
/* Unlocked. */
int ow_poll_now_and_then(onward_window *window);

static inline int ow_rank_of(const onward_window *window, const struct ow_member *member)
{
    return (int)(member - window->members);
}

static inline bool ow_is_member(const onward_window *window, int rank)
{
    return OW_LIKELY((unsigned)rank < (unsigned)window->size);
}

static inline bool ow_is_lost(const struct ow_member *member)
{
    return OW_UNLIKELY(atomic_load_explicit(&member->lost, memory_order_relaxed));
}

static inline bool ow_takes_fragments(const struct ow_member *member)
{
    return member->path == OW_BY_FRAGMENTS ||
           atomic_load_explicit(&member->denied, memory_order_relaxed);
}

static inline bool ow_part_holds(const struct ow_member *member, uint64_t offset, uint64_t length)
{
    return OW_LIKELY(length <= member->length && offset <= member->length - length);
}

static inline struct ow_channel *ow_channel_to(onward_window *window, struct ow_member *member)
{
    return OW_LIKELY(member->channel) ? member->channel : ow_channel_open(window, member);
}

static inline size_t ow_channel_payload(const struct ow_channel *channel)
{
    return channel->peer->route.max_payload;
}

static inline int ow_first_error(int first, int second)
{
    return first != ONWARD_OK ? first : second;
}

static inline uint64_t ow_run_offset(const struct onward_extent *extent, uint64_t run)
{
    return extent->offset + run * (uint64_t)extent->stride;
}

/* From an extent's lowest byte to its highest. False if that overflows. */
static inline bool ow_range_of(const struct onward_extent *extent, struct ow_range *range)
{
    bool falls = extent->stride < 0;
    uint64_t step = falls ? -(uint64_t)extent->stride : (uint64_t)extent->stride;
    range->offset = falls ? ow_run_offset(extent, extent->count - 1) : extent->offset;
    return !__builtin_mul_overflow(step, extent->count - 1, &range->length) &&
           !__builtin_add_overflow(range->length, extent->length, &range->length);
}

static inline bool ow_is_one_run(const struct ow_piece *piece)
{
    return piece->count == 1 && piece->extents->count == 1;
}

static inline size_t ow_access_length(const struct onward_access *access)
{
    return access->verb == ONWARD_GET || access->verb == ONWARD_FETCH ? access->out.length
                                                                      : access->in.length;
}

static inline bool ow_verb_writes(unsigned verb)
{
    return verb != ONWARD_GET && verb != ONWARD_FETCH && verb <= ONWARD_COMPARE_SWAP;
}

/* A word is stored once, since the target may be watching it and change it at once. */
OW_INLINE void ow_rma_copy(void *to, const void *from, size_t length)
{
    if (length == 8)
        memcpy(to, from, 8);
    else if (length == 4)
        memcpy(to, from, 4);
    else if (length == 1)
        memcpy(to, from, 1);
    else if (length <= ONWARD_COPY_SHORT && length > 8)
        onward_copy(to, from, length);
    else
        memcpy(to, from, length);
}

/* The bytes of `in` for a piece: where they lie, or packed into `room`. */
static inline const char *ow_piece_in(const struct onward_access *access, size_t position,
                                      size_t length, char *room)
{
    if (access->verb == ONWARD_COMPARE_SWAP) {
        ow_rma_copy(room, access->in.data, length);
        ow_rma_copy(room + length, access->expected, length);
    } else if (access->in.layout) {
        access->in.layout->pack(&access->in, position, room, length);
    } else {
        return (const char *)access->in.data + position;
    }
    return room;
}

static inline void ow_piece_out(const struct onward_access *access, size_t position,
                                const void *data, size_t length)
{
    if (access->out.layout)
        access->out.layout->unpack(&access->out, position, data, length);
    else
        ow_rma_copy((char *)access->out.data + position, data, length);
}

#endif
