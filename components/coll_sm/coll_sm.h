/* Collectives in shared memory, for small groups on one host.
 *
 * Each rank has an outbox that only it writes. In a collective it puts its data there once, and
 * reads what it needs straight from the others' outboxes. So there is one round however many ranks
 * there are, which suits ranks that take turns on a core, and a rank that only gives data can run
 * far ahead. Long data goes in pieces. Each piece is a *turn*, and all ranks take the group's turns
 * in one order. */
#ifndef COLL_SM_H
#define COLL_SM_H

#include <onward/component.h>
#include <onward/runtime.h>

#include <stdatomic.h>

enum {
    RANKS_MAX = 64,
    LINE = 64,
    APART = 2 * LINE, /* processors fetch lines in pairs */
    CELLS = 256,
    INLINE_MAX = 48,
    ANNEX_SIZE = 256,
    RING_SIZE = 512 << 10,
    PIECE_BITS = 14,
};

/* A turn is the number of its collective, from 1, above that of its piece. */
#define COLLECTIVES_MAX (UINT64_MAX >> PIECE_BITS)

struct cell {
    _Alignas(LINE) _Atomic uint64_t turn; /* stored last */
    uint64_t signature;                   /* of the kind and length, which ranks must agree on */
    union {
        char data[INLINE_MAX];
        uint64_t offset; /* in the ring, of data that is too long for the annex too */
    };
};

struct outbox {
    /* Its rank has finished with, or given up, every turn below this. It may lag a little. */
    _Alignas(APART) _Atomic uint64_t done;
    /* A bit for each rank that sleeps until this outbox changes: the one word that others write. */
    _Alignas(APART) _Atomic uint64_t sleepers;
    uint64_t doorbell;
    _Alignas(APART) struct cell cells[CELLS];
    /* A reader knows where short data will be, and so fetches it together with its cell. */
    char annexes[CELLS][ANNEX_SIZE];
    char ring[RING_SIZE];
};

/* What is in this rank's outbox. Ring positions count bytes since the start. */
struct occupancy {
    uint64_t head, tail;
    unsigned first_use, end_use;
    struct {
        uint64_t turn, end;
    } ring_uses[CELLS];
    uint64_t cells[CELLS]; /* their turns, since to read the cells themselves would take longer */
};

/* This rank's state for one group. */
struct team {
    struct outbox *outboxes; /* by rank; NULL until every rank has them */
    int rank, size;
    uint64_t planned, next; /* the number of the next collective to be planned, and to be run */
    uint64_t all_done;      /* the least `done`, as last read */
    struct occupancy *occupancy;
    struct onward_copier copier; /* into its outbox */
    bool oversubscribed, traced;
    bool broken;              /* this rank has given up all that is to come */
    struct onward_list queue; /* of operations that have started, by number */

    onward_group *group;
    onward_context *context;
    onward_callback *hook;
    struct shared_doorbell *doorbell;
    struct onward_segment segment;
    struct onward_segment_name name;
    int32_t usable; /* during the set-up */
};

enum reading {
    READ_ONE,     /* copies the one source's data to `to` */
    READ_EACH,    /* copies each source's to its own block of `to` */
    READ_REDUCED, /* combines them, in order of rank */
};

/* One rank's part in a collective. */
struct operation {
    enum onward_collective_kind kind;
    struct onward_position from, to;
    size_t length;   /* of a block */
    size_t total;    /* of all blocks, where the last ones are cut short; otherwise SIZE_MAX */
    bool writes;     /* `from` is for others */
    bool scatters;   /* whoever writes has a block for each rank */
    bool overwrites; /* reading spoils `from`, so this rank takes its own data from its outbox */
    bool trails;     /* its sources have probably run many collectives ahead */
    enum reading reading;
    int first, end; /* the sources */
    const struct onward_reduction *reduction;

    /* The rest is set by sm_number(), and as it runs. */
    struct team *team;
    onward_coll_plan *plan; /* NULL in a blocking call, whose own thread runs it */
    onward_request *request;
    struct onward_list node;
    uint64_t number, signature;
    size_t piece, stride; /* the data of a block in one turn, and its room */
    uint32_t pieces, written, read;
    int source;                     /* the next to read */
    struct onward_position partial; /* what the sources before it come to */
    int status;
    unsigned idle_polls;
    /* What it waits for: a cell of this rank's, or else its `done`, to get to this turn. */
    int awaited_rank;
    const struct cell *awaited_cell;
    uint64_t awaited_turn;
    const char *awaited_annex; /* this rank's block there, if any */
};

/* exchange.c */

/* Whether an operation is short enough to be taken at all. */
bool sm_fits(const struct team *team, const struct operation *operation);
/* Gives it the group's next number. */
void sm_number(struct team *team, struct operation *operation, onward_coll_plan *plan);
/* Takes as many turns as it can of the operation that is next. Returns whether it took any; the
 * status stays ONWARD_AGAIN until the end. */
bool sm_advance(struct operation *operation);
/* Ends the operation that is next, in any state. */
void sm_finish(struct operation *operation);
/* Whether what it waits for has come. With `thorough`, it also fails if that never will. */
bool sm_can_advance(struct operation *operation, bool thorough);
void sm_publish_done(struct team *team, uint64_t turn);

/* queue.c */
extern const struct onward_coll_step sm_step, sm_traced_step;
int sm_run(struct operation *operation);
int sm_run_traced(struct operation *operation);
int sm_add_hook(struct team *team);
void sm_drop_queue(struct team *team);

/* team.c */
int sm_attach(onward_group *group, struct onward_coll_module *module);
void sm_set_up(void *state, onward_coll_plan *plan);
void sm_detach(void *state);
void sm_ring(const struct team *team, int rank);

struct sm_params {
    int64_t ranks, set_up_after, direct_limit;
};
extern struct sm_params sm_params;

#endif
