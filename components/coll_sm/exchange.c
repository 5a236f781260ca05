/* Taking turns: writing this rank's outbox, and reading the others'. */
#include "coll_sm.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    SHORTEST_PIECE = 8 << 10,
    LONGEST_PIECE = 64 << 10,
    PIECES_WANTED = 4,
    ALIGNMENT = 16,
    DONE_PERIOD = 32, /* collectives, while they leave the ring alone */
    PREFETCH_CELLS = 6,
    /* From one piece's cell to the next. It is odd, so that they reach all cells, and leaves those
     * of the next collectives free. */
    PIECE_STEP = 17,
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

static size_t blocks_in_turn(const struct team *team, const struct operation *operation)
{
    return operation->scatters ? (size_t)team->size : 1;
}

/* Short enough for ranks to overlap their copies, and for the ring to hold several turns. 0 if an
 * element is too large for that. */
INLINE size_t piece_of(const struct team *team, const struct operation *operation)
{
    if (operation->length <= RING_SIZE / 4 / RANKS_MAX)
        return operation->length;
    size_t piece = round_up(operation->length / PIECES_WANTED, LINE);
    piece = piece < SHORTEST_PIECE ? SHORTEST_PIECE : smaller(piece, LONGEST_PIECE);
    piece = smaller(piece, RING_SIZE / 4 / blocks_in_turn(team, operation) / LINE * LINE);
    piece = smaller(piece, operation->length);
    return operation->reduction ? piece - piece % operation->reduction->element : piece;
}

bool sm_fits(const struct team *team, const struct operation *operation)
{
    return team->planned < COLLECTIVES_MAX - 2 &&
           (operation->length == 0 || operation->length >> PIECE_BITS < piece_of(team, operation));
}

static bool await(struct operation *operation, int rank, const struct cell *cell, uint64_t turn)
{
    operation->awaited_rank = rank;
    operation->awaited_cell = cell;
    operation->awaited_turn = turn;
    operation->awaited_annex = NULL;
    return false;
}

void sm_number(struct team *team, struct operation *operation, onward_coll_plan *plan)
{
    static const struct cell nothing;
    size_t piece = piece_of(team, operation);
    operation->team = team;
    operation->plan = plan;
    operation->request = NULL;
    operation->number = team->planned++;
    operation->signature = (uint64_t)operation->length << 8 | operation->kind;
    operation->piece = piece;
    operation->stride = round_up(piece, piece > INLINE_MAX     ? LINE
                                        : operation->reduction ? ALIGNMENT
                                                               : 1);
    operation->pieces =
        piece == operation->length ? 1 : (uint32_t)((operation->length - 1) / piece + 1);
    operation->written = operation->writes ? 0 : operation->pieces;
    operation->read = 0;
    operation->source = operation->first;
    operation->status = ONWARD_AGAIN;
    operation->idle_polls = 0;
    await(operation, team->rank, &nothing, 0);
}

static uint64_t turn_of(const struct operation *operation, uint32_t piece)
{
    return operation->number << PIECE_BITS | piece;
}

static size_t cell_of(const struct operation *operation, uint32_t piece)
{
    return (operation->number + (uint64_t)piece * PIECE_STEP) % CELLS;
}

static size_t room_of_turn(const struct operation *operation)
{
    return operation->stride * blocks_in_turn(operation->team, operation);
}

/* The bytes of a block that go in the turn at `offset`. */
INLINE size_t share_of(const struct operation *operation, int block, size_t offset)
{
    size_t start = smaller((size_t)block * operation->length + offset, operation->total);
    return smaller(smaller(operation->piece, operation->length - offset), operation->total - start);
}

INLINE void copy(struct onward_position from, struct onward_position to, size_t length)
{
    if (from.buffer || to.buffer)
        onward_position_copy(from, to, length);
    else if (from.at != to.at)
        onward_copy_to_program((void *)to.at, (const void *)from.at, length);
}

INLINE void copy_out(struct team *team, struct onward_position from, char *to, size_t length)
{
    if (from.buffer || length <= ONWARD_COPY_SHORT)
        copy(from, onward_position_at(to), length);
    else
        onward_copy_to_peer(&team->copier, to, (const void *)from.at, length);
}

/* Follows a sequentially consistent store to the outbox. That store and this load pair with their
 * opposites in the hook's arm(): one of the two ranks sees the other. */
INLINE void wake_sleepers(const struct team *team)
{
    struct outbox *own = &team->outboxes[team->rank];
    if (__builtin_expect(!atomic_load(&own->sleepers), 1))
        return;
    for (uint64_t bits = atomic_exchange(&own->sleepers, 0); bits; bits &= bits - 1)
        sm_ring(team, __builtin_ctzll(bits) % team->size);
}

void sm_publish_done(struct team *team, uint64_t turn)
{
    /* It also pairs with the load in all_have_passed(): this rank has finished reading. */
    atomic_store(&team->outboxes[team->rank].done, team->broken ? UINT64_MAX : turn);
    wake_sleepers(team);
}

static bool all_have_passed(struct operation *operation, uint64_t turn)
{
    struct team *team = operation->team;
    if (turn < team->all_done)
        return true;
    uint64_t least = turn_of(operation, operation->read);
    int slowest = team->rank;
    for (int rank = 0; rank < team->size; rank++) {
        uint64_t done = rank == team->rank ? least : atomic_load(&team->outboxes[rank].done);
        slowest = done < least ? rank : slowest;
        least = done < least ? done : least;
    }
    team->all_done = least;
    return turn < least || await(operation, slowest, NULL, turn);
}

/* Finds room in the ring for a turn, which never wraps. */
static bool claim_ring(struct operation *operation, uint64_t turn, uint64_t *offset)
{
    struct occupancy *ring = operation->team->occupancy;
    size_t room = round_up(room_of_turn(operation), LINE),
           left = RING_SIZE - ring->head % RING_SIZE;
    uint64_t start = ring->head + (room > left ? left : 0);
    while (start + room - ring->tail > RING_SIZE || ring->end_use - ring->first_use == CELLS) {
        if (!all_have_passed(operation, ring->ring_uses[ring->first_use % CELLS].turn))
            return false;
        ring->tail = ring->ring_uses[ring->first_use++ % CELLS].end;
    }
    ring->head = start + room;
    ring->ring_uses[ring->end_use % CELLS].turn = turn;
    ring->ring_uses[ring->end_use++ % CELLS].end = ring->head;
    *offset = start % RING_SIZE;
    return true;
}

INLINE char *data_of(struct outbox *outbox, size_t index, size_t room, uint64_t in_ring)
{
    if (room <= ANNEX_SIZE)
        return room <= INLINE_MAX ? outbox->cells[index].data : outbox->annexes[index];
    return outbox->ring + smaller(in_ring, RING_SIZE - room);
}

INLINE bool write_turn(struct operation *operation)
{
    struct team *team = operation->team;
    struct outbox *own = &team->outboxes[team->rank];
    size_t index = cell_of(operation, operation->written),
           offset = operation->written * operation->piece;
    uint64_t turn = turn_of(operation, operation->written), in_ring = 0;
    struct cell *cell = &own->cells[index];
    size_t room = room_of_turn(operation);
    if (!all_have_passed(operation, team->occupancy->cells[index]) ||
        (room > ANNEX_SIZE && !claim_ring(operation, turn, &in_ring)))
        return false;
    char *data = data_of(own, index, room, in_ring);
    if (!operation->scatters)
        copy_out(team, onward_after(operation->from, offset), data,
                 share_of(operation, operation->reading == READ_EACH ? team->rank : 0, offset));
    for (int rank = 0; operation->scatters && rank < team->size; rank++)
        if (rank != team->rank || operation->overwrites)
            copy_out(team, onward_after(operation->from, (size_t)rank * operation->length + offset),
                     data + (size_t)rank * operation->stride, share_of(operation, rank, offset));
    if (room > ANNEX_SIZE)
        cell->offset = in_ring;
    cell->signature = operation->signature;
    /* It also pairs with the load in has_come(): the data is there. */
    atomic_store(&cell->turn, turn);
    wake_sleepers(team);
    onward_prefetch_to_write(&own->cells[(index + PREFETCH_CELLS) % CELLS]);
    team->occupancy->cells[index] = turn;
    operation->written++;
    return true;
}

static bool disagree(struct operation *operation, int rank, uint64_t signature)
{
    const char *name = onward_collective_name(operation->kind);
    const char *theirs = onward_collective_name(signature & 0xff);
    operation->status = onward_fail(
        ONWARD_ERR_TRUNCATED,
        "this %s has blocks of %zu bytes, and rank %d of the job has a %s of %zu: %s", name,
        operation->length, onward_group_job_rank(operation->team->group, rank),
        theirs ? theirs : "collective", (size_t)(signature >> 8),
        theirs == name
            ? "give every rank lengths that agree"
            : "ranks called different collectives; call the same ones in the same order");
    return false;
}

INLINE void combine(const struct operation *operation, struct onward_position left,
                    struct onward_position right, struct onward_position to, size_t length)
{
    const struct onward_reduction *reduction = operation->reduction;
    if (operation->plan)
        onward_coll_combine_now(operation->plan, left, right, to, length);
    else
        reduction->combine((const void *)left.at, (const void *)right.at, (void *)to.at,
                           length == reduction->element ? 1 : length / reduction->element,
                           reduction->state);
}

INLINE void take(struct operation *operation, struct onward_position data, size_t offset)
{
    int source = operation->source;
    bool each = operation->reading == READ_EACH;
    size_t length = share_of(operation,
                             operation->scatters ? operation->team->rank
                             : each              ? source
                                                 : 0,
                             offset);
    struct onward_position to =
        onward_after(operation->to, offset + (each ? (size_t)source * operation->length : 0));
    if (operation->reading != READ_REDUCED || operation->end - operation->first == 1) {
        copy(data, to, length);
    } else if (source == operation->first) {
        operation->partial = data;
    } else if (length > 0) {
        combine(operation, operation->partial, data, to, length);
        operation->partial = to;
    }
}

INLINE bool has_come(const struct operation *operation)
{
    const struct outbox *outbox = &operation->team->outboxes[operation->awaited_rank];
    for (size_t at = 0; operation->awaited_annex && at < operation->stride; at += LINE)
        __builtin_prefetch(operation->awaited_annex + at);
    return operation->awaited_cell
               ? atomic_load(&operation->awaited_cell->turn) == operation->awaited_turn
               : atomic_load(&outbox->done) > operation->awaited_turn;
}

INLINE bool read_turn(struct operation *operation)
{
    const struct team *team = operation->team;
    size_t index = cell_of(operation, operation->read), offset = operation->read * operation->piece;
    size_t block = operation->scatters ? (size_t)team->rank : 0, room = room_of_turn(operation);
    uint64_t turn = turn_of(operation, operation->read);
    for (; operation->source < operation->end; operation->source++) {
        if (operation->source == team->rank && !operation->overwrites) {
            take(operation, onward_after(operation->from, block * operation->length + offset),
                 offset);
            continue;
        }
        struct outbox *outbox = &team->outboxes[operation->source];
        const struct cell *cell = &outbox->cells[index];
        await(operation, operation->source, cell, turn);
        if (room > INLINE_MAX && room <= ANNEX_SIZE)
            operation->awaited_annex = outbox->annexes[index] + block * operation->stride;
        if (!has_come(operation))
            return false;
        if (__builtin_expect(cell->signature != operation->signature, 0))
            return disagree(operation, operation->source, cell->signature);
        if (operation->trails)
            __builtin_prefetch(&outbox->cells[(index + PREFETCH_CELLS) % CELLS]);
        const char *data = data_of(outbox, index, room, cell->offset);
        take(operation, onward_position_at(data + block * operation->stride), offset);
    }
    operation->source = operation->first;
    operation->read++;
    return true;
}

void sm_finish(struct operation *operation)
{
    struct team *team = operation->team;
    team->next = operation->number + 1;
    if (operation->status != ONWARD_OK || room_of_turn(operation) > ANNEX_SIZE ||
        team->next % DONE_PERIOD == 0)
        sm_publish_done(team, team->next << PIECE_BITS);
}

/* Writing comes first, since others wait for it, and since reading may overwrite its source. */
bool sm_advance(struct operation *operation)
{
    bool moved = false;
    while (operation->status == ONWARD_AGAIN) {
        bool wrote = operation->written < operation->pieces && write_turn(operation);
        bool read = operation->read < operation->written && read_turn(operation);
        if (!wrote && !read)
            break;
        moved = true;
        if (operation->read == operation->pieces)
            operation->status = ONWARD_OK;
        else if (read)
            sm_publish_done(operation->team, turn_of(operation, operation->read));
    }
    return moved;
}

/* Each look at the cell follows the look at its rank, so that what a rank wrote still counts. */
bool sm_can_advance(struct operation *operation, bool thorough)
{
    const struct team *team = operation->team;
    if (operation->status != ONWARD_AGAIN || has_come(operation))
        return true;
    if (!thorough)
        return false;
    int rank = operation->awaited_rank, status = onward_check_rank(team->group, rank);
    bool gone =
        status != ONWARD_OK || atomic_load(&team->outboxes[rank].done) > operation->awaited_turn;
    if (gone && !has_come(operation))
        operation->status = ONWARD_ERR_PEER_LOST;
    return gone;
}
