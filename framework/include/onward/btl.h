/* The `btl` framework. A transport moves ordered, reliable fragments between two contexts.
 * Matching, rendezvous and flow control are the framework's. */
#ifndef ONWARD_BTL_H
#define ONWARD_BTL_H

#include <onward/boot.h>
#include <onward/list.h>
#include <onward/message.h>

enum {
    ONWARD_BTL_ADDRESS_MAX = 1024,
    ONWARD_BTL_FRAGMENT_MIN = 1024,
    ONWARD_BTL_PIPELINE_MIN = 16 << 10,
    ONWARD_BTL_PIPELINE_MAX = 4 << 20,
    ONWARD_BTL_SECRET = 16,
    ONWARD_BTL_FINGERPRINT_MAX = 256,
    ONWARD_BTL_QUEUED = 1, /* from send() */
};

/* A fragment is this header, which a transport only carries, and a payload. */
struct onward_header {
    uint64_t words[2];
};

/* One side of a large transfer between contiguous buffers, but see ONWARD_BTL_UNPACKS. It is the
 * framework's, and stays in place until the transport reports it finished or the peer is lost. */
struct onward_bulk {
    void *data;
    size_t length;           /* the same on both sides, and not 0 */
    uint64_t id;             /* the same on both sides, unique among the receiver's open ones */
    uint64_t remote;         /* `data` of the other side, as that side claims */
    uint64_t key;            /* bulk_receive() may set it; the sender's copy then has it */
    struct onward_list node; /* from here on, for the transport's use */
    void *link;
    uint64_t scratch[4];
    /* The framework's again. If it is set, for a receiver that has ONWARD_BTL_UNPACKS, the bytes go
     * to this buffer's unpack() in order, and `data` is no place for them. */
    const struct onward_buffer *unpack_to;
};

/* What the framework tells a transport, valid until close(). The transport makes these calls only
 * from poll() or its own callbacks, never from another operation; they may call send(),
 * bulk_send() and bulk_receive(). */
struct onward_btl_setup {
    onward_context *context;
    int rank, size;
    int context_id;
    const int *hosts; /* for each rank, the lowest rank on its host */
    bool crowded;     /* ranks outnumber the CPUs that they may use */
    bool verbose;
    uint8_t secret[ONWARD_BTL_SECRET]; /* random, and known only to this job */
    void *owner;                       /* the first argument of each call */
    /* A fragment has arrived; the payload, of any alignment, is borrowed for the call. False is a
     * hint to end this poll early. A poll that stops with fragments in hand must not then arm. */
    bool (*deliver)(void *owner, int peer, struct onward_header header, const void *payload,
                    size_t length);
    /* The oldest `count` fragments that send() answered with ONWARD_BTL_QUEUED have left. */
    void (*sent)(void *owner, int peer, size_t count);
    void (*bulk_done)(void *owner, struct onward_bulk *bulk);
    /* The peer is gone. The framework answers with disconnect(), from a later callback. */
    void (*lost)(void *owner, int peer, const char *why);
    bool cautious; /* a guess has failed its proof: open() is to take the safest choice */
};

/* What open() tells the framework. */
struct onward_btl_endpoint {
    void *state;
    size_t max_payload; /* at least ONWARD_BTL_FRAGMENT_MIN; larger messages go by rendezvous */
    const struct onward_gate *gate; /* optional: poll() is skipped while it is shut */
    size_t address_length;
    uint8_t address[ONWARD_BTL_ADDRESS_MAX];
    bool guessed; /* a `cautious` open() would have chosen otherwise, as among several NICs */
};

enum onward_distance { ONWARD_SAME_PROCESS, ONWARD_SAME_HOST, ONWARD_OTHER_HOST };
enum onward_direction { ONWARD_POLL_RECEIVE, ONWARD_POLL_SEND };
enum onward_btl_send_flags {
    ONWARD_BTL_MAY_GATHER = 1, /* the caller is not waiting for it */
    ONWARD_BTL_MORE = 2,       /* it announces data that follows at once: see pipeline() */
};
enum onward_btl_traits {
    ONWARD_BTL_SEES_LOSS = 1,     /* notices a dead peer that it talks to */
    ONWARD_BTL_SHARES_MEMORY = 2, /* its peers may also be reached through <onward/segment.h> */
    ONWARD_BTL_PUTS = 4,          /* has put(), expose(), withdraw() and disconnect() */
    ONWARD_BTL_GETS = 8,          /* the same with get() */
    ONWARD_BTL_UNPACKS = 16,      /* bulk_receive() honours `unpack_to` */
};

/* Operations on one endpoint never overlap, and those on different endpoints may. None blocks.
 * They fail through onward_fail(). */
struct onward_btl {
    size_t size;
    unsigned traits;
    /* Whether it would serve a peer this far away; `named` if the user asked for this transport.
     * It is cheap, since a transport is opened only if some peer calls for it. */
    bool (*reaches)(enum onward_distance distance, bool named);
    /* Makes one context's endpoint. On an error, its peers go to the next best transport. */
    int (*open)(const struct onward_btl_setup *setup, bool named,
                struct onward_btl_endpoint *endpoint);
    /* Learns a peer's address, which is borrowed and of any alignment. It waits for nothing: a
     * connection may be made on first use. No fragment is sent until both ends have done this. On
     * an error, both go to the next best transport. The link is valid until close(). */
    int (*connect)(void *state, int peer, struct onward_blob address, void **link);
    /* Takes a whole fragment or none of it, and keeps no pointer to it:
     *   ONWARD_OK          it will arrive even if this process makes no further call;
     *   ONWARD_BTL_QUEUED  it is copied, and sent() will say when the same holds;
     *   ONWARD_AGAIN       no room: the framework tries again on each pass;
     * any other error loses the peer. */
    int (*send)(void *link, struct onward_header header, const void *payload, size_t length,
                unsigned flags);
    /* Runs in every pass, as a callback's poll does. The direction is what the caller waits for.
     * NULL if the transport's own hooks and watches do the work. */
    int (*poll)(void *state, enum onward_direction direction);
    /* As a callback's arm. Arrivals must end the sleep, and so must progress on queued fragments
     * and bulk transfers, and room on a link that answered ONWARD_AGAIN. NULL bounds the sleep. */
    int (*arm)(void *state);
    /* Optional, as a pair. The receiver's call comes first; ONWARD_AGAIN from it sends the data as
     * fragments instead. Each side gets bulk_done() when it no longer needs its buffer. Data moves
     * in bounded pieces, in no order with fragments. An error loses the peer. */
    int (*bulk_receive)(void *link, struct onward_bulk *bulk);
    int (*bulk_send)(void *link, struct onward_bulk *bulk);
    /* The peer is lost, by anyone's account: forget its queued fragments and bulk transfers, touch
     * their buffers no more, and report nothing further of it. It may be alive, and must not write
     * to them either, so this alone may wait for a copy to end. Optional without a bulk path. */
    void (*disconnect)(void *link);
    /* Removes the endpoint's callbacks and frees it. Peers have received all that they will. */
    void (*close)(void *state);
    /* Optional, by the traits above; without them a window's accesses are fragments. Atomics always
     * are, since a NIC's would not be atomic against those of the target's own host.
     *
     * Lets peers put to and get from this memory until withdraw() or close(). They name its first
     * byte *remote, with *key. On an error, they use fragments. */
    int (*expose)(void *state, void *base, size_t length, uint64_t *remote, uint64_t *key,
                  void **region);
    void (*withdraw)(void *state, void *region);
    /* Copy `data` to or from `remote`, within the peer's region of that `key`. bulk_done() comes at
     * this end alone, once the bytes are in place. The peer may have to poll for that, and then its
     * sleep must end. ONWARD_AGAIN sends fragments instead; an error loses the peer. */
    int (*put)(void *link, struct onward_bulk *bulk);
    int (*get)(void *link, struct onward_bulk *bulk);
    /* Optional: send(), with a payload that the buffer's layout packs straight into the transport's
     * memory. It calls pack() once, for all `length` bytes from `offset` on, and only if it takes
     * the fragment. The length is not 0. */
    int (*send_packed)(void *link, struct onward_header header, const struct onward_buffer *buffer,
                       size_t offset, size_t length, unsigned flags);
    /* Optional, for a network that may open and yet carry nothing. After connect() and before any
     * send(), every rank calls it over and over, until all get ONWARD_OK. It tries the way to some
     * peers, serves their tries, and makes none of the setup's calls. ONWARD_AGAIN while it cannot
     * tell, for a bounded time. On an error at any rank, all close the transport: they open it once
     * more if any had `guessed`, and otherwise act as if open() had failed. */
    int (*prove)(void *state);
    /* Optional. May be asked of a message whose length is within the two limits above, if its
     * receiver has the memory to keep it. `flags` are as for send(). 0 sends it as usual. Otherwise
     * it is pipelined: its data follows the RTS without waiting for an answer, in fragments of the
     * length returned, which is at least ONWARD_BTL_FRAGMENT_MIN. More than max_payload asks for
     * the bulk path, which must then keep behind earlier fragments: bulk_send() comes first, with
     * no `key` or `remote` and an id that is unique only on this link, and bulk_receive() may not
     * answer ONWARD_AGAIN. */
    size_t (*pipeline)(void *link, size_t length, unsigned flags);
    /* Optional, as a pair, so that a large job need not connect every pair of ranks at the start.
     * Writes a text such that connect() takes the address of any rank on another host that has the
     * same text. False if this endpoint can promise no such thing. */
    bool (*fingerprint)(void *state, char text[ONWARD_BTL_FINGERPRINT_MAX]);
    /* All ranks had the same, so this endpoint serves every rank of another host, and none of them
     * is connected yet. It comes before prove(). From now on, connect() may come at any time,
     * also from within the setup's calls, and at one end of a pair only.
     *
     * When such a rank is heard from first, pass it to `connect_now`, from poll(), prove() or a
     * callback. That fetches its address and calls connect(). After an error, the rank is lost. */
    void (*connect_later)(void *state, int (*connect_now)(void *argument, int peer),
                          void *argument);
    /* Optional: the first part of disconnect(), for a transport that would have to wait there. It
     * is called in each pass while it answers ONWARD_AGAIN, which it does for a bounded time. */
    int (*let_go)(void *link);
};

ONWARD_API const struct onward_framework_spec onward_btl_framework;

#endif
