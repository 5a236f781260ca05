/* The engine, which is the same over every driver.
 *
 *     cells.c      fragments, and the poll
 *     bulk.c       large transfers between users' buffers
 *     regions.c    registered memory, and copies of what cannot be registered
 *     remote.c     puts and gets
 *     proof.c      finding, at the start, whether the NIC reaches the peers at all
 *     detour.c     carrying cells over TCP, to a peer that it turns out not to reach
 *     liveness.c   finding that a peer is lost, and letting go of it
 *     component.c  parameters, opening and closing */
#ifndef MX_ENGINE_H
#define MX_ENGINE_H

#include "nic.h"
#include "wire.h"

#define TICK (250 * ONWARD_MILLISECOND) /* between checks on a peer that owes a sign of life */
#define NIC_WAS_SHUT \
    "the network endpoint had to be closed, to stop a transfer from another rank that was lost"

enum op_role { CELL_SEND, CELL_RECEIVE, PIECE_SEND, PIECE_RECEIVE, PIECE_PUT, PIECE_GET };

struct region {
    struct nic_region nic;
    int users;
    bool owns_data;
    struct onward_list node; /* in the engine's list */
};

/* A cell, or a piece of a bulk transfer. */
struct op {
    struct nic_op nic;
    enum op_role role;
    bool posted;              /* the driver has it */
    bool complete;            /* of a sent cell, which waits for those before it */
    struct onward_list turn;  /* in the queue for its next step: to be posted, or to be handled */
    struct onward_list owner; /* in a free list, or in one of its link's lists */
    struct link *link;
    struct onward_bulk *bulk; /* of a piece, with the bytes that it should move */
    size_t length;
    struct region *region; /* that a piece holds, or NULL */
};

/* A link's way around the NIC. */
struct detour {
    bool taken, heard; /* this rank's cells go this way; the peer's do */
    bool found_fault;  /* it was taken on this rank's evidence, not after the peer */
    bool asking;       /* a question awaits its reply */
    bool failed;
    int replies, parcel_count;
    void *link; /* btl_tcp's, or NULL if there is no such way */
    char *why_failed;
    struct onward_list parcels, busy;
};

struct link {
    struct engine *engine;
    int peer;
    bool met; /* the NIC has carried a cell to or from it */
    bool lost;
    bool may_resume; /* it was lost for silence, and the NIC could yet go on with its sends */
    bool severed;    /* the NIC touches its pieces no more, though it may never give them back */
    uint32_t sent, received;     /* cells so far; they wrap */
    int pending_count;           /* held to btl_mx_peer_cells */
    struct onward_list pending;  /* cells being sent, oldest first */
    struct onward_list unposted; /* sends that the NIC has yet to take, oldest first */
    struct onward_list blocked;  /* in the engine's list, while there are any */
    struct onward_list early;    /* cells that completed before their turn */

    struct onward_list outgoing; /* bulk transfers with pieces yet to start */
    struct onward_list pieces;   /* in flight, either way */
    size_t load;                 /* what the outgoing ones among them weigh */

    struct onward_list watched; /* in the engine's list, while the peer owes a sign of life */
    uint32_t last_fragment;     /* `sent` just after the latest fragment */
    uint32_t acknowledged;
    int64_t quiet_ticks; /* since the peer was heard from */
    int64_t vouched_at;  /* `quiet_ticks` when it last hung up on a call */
    int64_t gap_ticks;   /* since a probe overtook the cell that is due */
    union ip_address witness;
    int call; /* a socket to the witness, or -1 */

    int64_t let_go_by; /* once it is being disconnected: when the NIC's time is up */
    struct detour detour;
};

enum { PROOF_PEERS = 5 };

struct proof {
    bool running; /* in prove(), where the framework is not to hear of losses */
    int count;
    struct link *links[PROOF_PEERS];
    bool probed[PROOF_PEERS];
    int64_t waited, last_call;
    char failure[512];
};

struct engine {
    const struct onward_btl_setup *setup;
    const struct nic_driver *driver;
    struct nic *nic; /* NULL once it has been shut down */
    struct wire_job job;
    int losses; /* reported so far */
    int local_rank;

    void *memory;   /* of the cells */
    struct op *ops; /* one for each of them */
    struct onward_list free_cells;
    int64_t free_count;
    struct onward_list spent;   /* receives to post */
    struct onward_list blocked; /* links with sends to post */
    struct onward_list done[2]; /* completions to handle, by enum onward_direction */
    int sending;                /* sends that the driver has */

    struct onward_list free_pieces;
    struct onward_list regions;
    struct region *bounce; /* one piece long, if the NIC needs regions */
    size_t incoming_pieces;
    uint64_t next_piece; /* the number in the next tag */

    onward_event *wakeup; /* on the NIC's descriptor */
    bool wakeup_on;
    struct onward_list watched;
    onward_event *tick, *callers;
    int witness;                 /* a listening socket, or -1 */
    const char *unclaimed_fault; /* why a receive from an unknown sender failed */

    bool warned; /* of a peer that takes nothing */
    struct proof proof;
    struct detours *detours; /* NULL without btl_tcp */
    int64_t waits_paid_at;   /* when first sends will have waited no more than their share */

    /* If it is set, ranks of other hosts get their links on first use. */
    int (*connect_now)(void *argument, int peer);
    void *connect_argument;

    struct link *links[]; /* by rank */
};

static inline struct op *op_in_turn(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct op, turn);
}

static inline struct op *op_owned(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct op, owner);
}

/* Whether the rank gets its link on first use, and has none yet. */
static inline bool link_is_due(const struct engine *engine, int rank)
{
    const int *hosts = engine->setup->hosts;
    return engine->connect_now && !engine->links[rank] && hosts[rank] != hosts[engine->setup->rank];
}

static inline struct wire_head next_head(struct link *link, struct onward_header header)
{
    return (struct wire_head){link->engine->job.token, link->sent++, link->received, header};
}

int cells_create(struct engine *engine, struct nic_request *request);
int cells_register(struct engine *engine);
int cells_send(void *state, struct onward_header header, const void *payload, size_t length,
               unsigned flags);
int cells_poll(void *state, enum onward_direction direction);
int cells_arm(void *state);
/* Sends a probe or an answer, and returns whether there was room. It may lose the link. */
bool cells_signal(struct link *link, enum wire_kind kind);
/* Takes the cell whose turn it is, by either way. Returns whether the poll should go on. */
bool cells_deliver(struct link *link, enum wire_kind kind, const struct wire_head *head,
                   const void *cell, size_t length);
/* Returns a link's cells, but for those that the NIC still has. */
void cells_drop(struct link *link);
/* Posts a send now or later, behind the link's earlier ones. */
int post_send(struct op *op);
int post_receive(struct engine *engine, struct op *op);
int post_spent(struct engine *engine);
/* Tests the NIC and moves what has completed to `done`. Returns how many, or an error. */
int reap(struct engine *engine);

int bulk_receive(void *state, struct onward_bulk *bulk);
int bulk_send(void *state, struct onward_bulk *bulk);
/* Starts a transfer whose pieces this end posts: a send, a put or a get. */
int bulk_start(struct link *link, struct onward_bulk *bulk, enum op_role role);
void bulk_piece_done(struct op *piece);
/* Forgets a lost link's transfers. Returns whether the NIC might still touch their buffers. */
bool bulk_drop(struct link *link);
void bulk_free(struct onward_list *pieces);

/* Registers memory, with the caller as its first user. The result is NULL if the NIC needs none. */
int region_add(struct engine *engine, void *data, size_t length, enum nic_access access,
               struct region **result);
/* Both take NULL. The last user's release removes the region. */
struct region *region_hold(struct region *region);
void region_release(struct engine *engine, struct region *region);
/* Sets the bounce buffer aside. */
int regions_start(struct engine *engine);
/* Moves a piece to be sent into registered memory. False if there is none to be had for now. */
bool region_bounce(struct engine *engine, struct op *piece);
/* After the NIC is shut. */
void regions_free(struct engine *engine);

int remote_expose(void *state, void *base, size_t length, uint64_t *remote, uint64_t *key,
                  void **result);
void remote_withdraw(void *state, void *exposed);
int remote_put(void *state, struct onward_bulk *bulk);
int remote_get(void *state, struct onward_bulk *bulk);

int proof_step(void *state);

/* Returns btl_tcp's address, which is empty if there will be no detours. */
struct onward_blob detours_open(struct engine *engine, size_t address_room);
void detours_connect_later(struct engine *engine);
/* After detour_disconnect() of each link. */
void detours_close(struct engine *engine);
void detour_connect(struct link *link, struct onward_blob address);
void detour_disconnect(struct link *link);
/* Asks the peer for a reply over TCP. False if there is no such way, or it has failed. */
bool detour_ask(struct link *link);
/* From the tick, for a watched link. */
void detour_check(struct link *link);
/* Sends the link's cells by TCP from now on, if it still can, and returns whether it does. */
bool detour_take(struct link *link, const char *why);
int detour_send(struct link *link, enum wire_kind kind, struct onward_header header,
                const void *payload, size_t length);

/* Nothing but cells can take a detour, so large transfers keep off a NIC that may yet need one. */
static inline bool link_is_in_doubt(const struct link *link)
{
    return !link->met && link->detour.link;
}

int liveness_start(struct engine *engine);
void liveness_stop(struct engine *engine);
/* Checks on the peer until it has acknowledged all fragments and no transfer is open. */
void liveness_watch(struct link *link);
/* Reports a link lost, once. Only from the poll or the tick. */
void link_lose(struct link *link, const char *format, ...) ONWARD_PRINTF(2, 3);
/* A rank's link, which is made now if it is due; or NULL. It may report the rank lost. */
struct link *link_of(struct engine *engine, int rank);
int link_let_go(void *state);
void link_disconnect(void *state);
void shut_nic(struct engine *engine);

#endif
