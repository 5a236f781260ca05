/* Collective buffering, or two-phase I/O (Thakur, Gropp and Lusk, 1999). The file is cut into
 * windows, which are dealt in turn to a few ranks, the aggregators. In a round, each aggregator
 * reads or writes one window in long runs, and the ranks exchange their short runs with it. A round
 * starts at the lowest byte that any rank has left, so holes cost nothing.
 *
 * An aggregator serves ranks in batches that fit its pool, which bounds its memory even if all ask
 * for the same bytes. It writes only what it was sent, and never reads in order to write. */
#include "mpi/datatype/copy.h"
#include "mpi/file/access.h"

#include <stdlib.h>
#include <string.h>

enum { TAG_PIECES, TAG_DATA, BATCH = 64 };

/* Ranks that each want this share of what they would sieve read faster alone. */
enum { SIEVED_SHARE = 4 };

#define NOWHERE INT64_MAX

/* What each rank tells the others first. */
struct summary {
    int64_t first, end, bytes, runs, file_size;
};

/* Strided runs within a window. */
struct piece {
    uint32_t offset, stride, length, count;
};

/* What a rank has for one aggregator in a round. */
struct share {
    int64_t next; /* the rank's first byte after this round */
    uint32_t pieces, bytes;
    uint32_t low, high; /* of its runs in the window */
    uint32_t bits;      /* every offset, stride and length, or-ed together */
};

/* Where that share is on its own rank. */
struct slice {
    int aggregator;
    const struct piece *pieces;
    const struct onward_buffer *memory;
    size_t offset;
};

/* Its arrays follow it in one allocation, of which only what is used is ever touched. */
struct om_exchange {
    struct summary own, *summaries;
    struct share *outgoing, *incoming; /* by rank */
    struct slice *slices;              /* by window of the round */
    struct piece *pieces;
    onward_request **posted, *batch[2 * BATCH];
    size_t posted_count, most_pieces, pool_size;
    int64_t start, limit; /* the round's first window, and where the file ends for a read */
    int64_t failure;      /* errno and rank, or 0 */

    /* As an aggregator */
    const struct slice *kept; /* its own share, if that needs no message */
    char *window, *pool;
    char *map; /* a byte for every 1 << grain of the window: whether a rank wrote there */
    int grain;
    int64_t place;    /* of the window in the file */
    size_t low, high; /* of what is asked for in it */
    int first, last;  /* the ranks of the batch */
};

static size_t rounded(size_t length)
{
    return (length + 63) & ~(size_t)63;
}

static void *carve(uintptr_t *end, size_t length)
{
    void *start = (void *)*end;
    *end += rounded(length);
    return start;
}

/* Points the arrays into memory from `end` on, and returns their end. */
static uintptr_t lay_out(struct om_exchange *x, const struct om_file *file, uintptr_t end)
{
    size_t ranks = (size_t)file->size, window = file->hints.window;
    size_t aggregators = (size_t)file->hints.aggregators;
    x->most_pieces = window / 8;
    x->pool_size = rounded(x->most_pieces * sizeof(struct piece)) + rounded(window);
    x->summaries = carve(&end, ranks * sizeof(struct summary));
    x->outgoing = carve(&end, ranks * sizeof(struct share));
    x->incoming = carve(&end, ranks * sizeof(struct share));
    x->slices = carve(&end, aggregators * sizeof(struct slice));
    x->posted = carve(&end, 2 * aggregators * sizeof(void *));
    x->pieces = carve(&end, x->most_pieces * sizeof(struct piece));
    x->window = carve(&end, window);
    x->pool = carve(&end, x->pool_size);
    x->map = carve(&end, window);
    return end;
}

void om_gather_prepare(struct om_file *file)
{
    if (file->exchange || !file->view.any_short || !file->hints.gathering || file->size == 1)
        return;
    size_t head = rounded(sizeof(struct om_exchange));
    struct om_exchange *x = aligned_alloc(64, lay_out(&(struct om_exchange){0}, file, head));
    bool lacking = !x;
    if (om_file_agree(file, 0, NULL, 0, &lacking) || lacking || !x) {
        free(x);
        return;
    }
    lay_out(x, file, (uintptr_t)x + head);
    file->exchange = x;
}

/* Steps. A message that fails ends the access; a read or write that fails is told at the end. */

static void wait_for(struct om_gather *gather, onward_request **requests, size_t count,
                     void (*step)(struct om_gather *gather))
{
    gather->requests = requests;
    gather->request_count = count;
    gather->step = step;
}

static void check(struct om_gather *gather, int status)
{
    if (status && !gather->broken) {
        gather->broken = true;
        om_access_fail(gather->access, status);
    }
}

static void collective(struct om_gather *gather, struct onward_collective collective,
                       void (*step)(struct om_gather *gather))
{
    struct om_file *file = gather->access->file;
    file->exchange->batch[0] = NULL;
    check(gather, onward_collective_start(file->group, &collective, file->exchange->batch));
    wait_for(gather, file->exchange->batch, 1, step);
}

static void post(struct om_gather *gather, bool sending, struct onward_buffer buffer, int rank,
                 int tag, onward_request **request)
{
    onward_group *group = gather->access->file->group;
    *request = NULL;
    check(gather, sending ? onward_isend_buffer(group, &buffer, rank, tag, 0, request)
                          : onward_irecv_buffer(group, &buffer, rank, tag, request));
}

static void conclude(struct om_gather *gather)
{
    struct om_access *access = gather->access;
    int64_t failure = access->file->exchange->failure;
    if (failure && !access->error) {
        int error = om_file_fail((int)(failure >> 32), access->writing ? "write" : "read",
                                 access->file->name);
        om_access_fail(access, onward_fail(error, "on rank %d: %s", (int)(failure & INT32_MAX),
                                           onward_last_error()));
    }
    if (failure)
        access->done = 0;
    gather->step = NULL;
}

/* An aggregator's side of a round */

static size_t transfer(const struct om_access *access, size_t offset, size_t length)
{
    const struct om_file *file = access->file;
    struct om_exchange *x = file->exchange;
    int code = 0;
    size_t done = x->failure ? 0
                             : om_transfer(file->fd, access->writing, x->window + offset, length,
                                           x->place + (int64_t)offset, &code);
    if (code)
        x->failure = (int64_t)code << 32 | file->rank;
    return done;
}

static void open_window(const struct om_access *access)
{
    const struct om_file *file = access->file;
    struct om_exchange *x = file->exchange;
    uint32_t bits = 0;
    x->low = file->hints.window;
    x->high = 0;
    for (const struct share *share = x->incoming; share < x->incoming + file->size; share++)
        if (share->pieces) {
            x->low = om_smaller(x->low, share->low);
            x->high = share->high > x->high ? share->high : x->high;
            bits |= share->bits;
        }
    x->last = x->high ? 0 : file->size;
    if (x->high == 0)
        return;
    size_t length = x->high - x->low;
    x->grain = __builtin_ctz(bits);
    if (access->writing) {
        memset(x->map + (x->low >> x->grain), 0, length >> x->grain);
    } else { /* another host's size of the file may be ahead of this one's */
        size_t got = transfer(access, x->low, length);
        memset(x->window + x->low + got, 0, length - got);
    }
}

static void write_window(const struct om_access *access)
{
    const struct om_exchange *x = access->file->exchange;
    const char *end = x->map + (x->high >> x->grain), *from = x->map + (x->low >> x->grain);
    while ((from = memchr(from, 1, (size_t)(end - from)))) {
        const char *to = memchr(from, 0, (size_t)(end - from));
        to = to ? to : end;
        transfer(access, (size_t)(from - x->map) << x->grain, (size_t)(to - from) << x->grain);
        from = to;
    }
}

/* Copies between the window and one rank's data. */
static void serve(const struct om_exchange *x, bool writing, const struct piece *pieces,
                  size_t count, uintptr_t data)
{
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        uintptr_t window = (uintptr_t)x->window + piece->offset;
        if (writing) {
            char *marks = x->map + (piece->offset >> x->grain);
            size_t step = piece->stride >> x->grain, width = piece->length >> x->grain;
            om_copy_strided(window, piece->stride, data, piece->length, piece->length,
                            piece->count);
            memset(marks, 1, width);
            om_copy_strided((uintptr_t)marks + step, step, (uintptr_t)marks, 0, width,
                            piece->count - 1);
        } else {
            om_copy_strided(data, piece->length, window, piece->stride, piece->length,
                            piece->count);
        }
        data += (size_t)piece->length * piece->count;
    }
}

/* Gives a rank's pieces and data their places in the pool; false if it is full. */
static bool find_room(const struct om_exchange *x, int rank, size_t *used,
                      struct onward_buffer *pieces, struct onward_buffer *data)
{
    const struct share *share = &x->incoming[rank];
    *pieces = (struct onward_buffer){x->pool + *used, share->pieces * sizeof(struct piece)};
    *used += rounded(pieces->length);
    *data = (struct onward_buffer){x->pool + *used, share->bytes};
    *used += rounded(data->length);
    return *used <= x->pool_size;
}

static void plan_round(struct om_gather *gather);
static void receive_batch(struct om_gather *gather);

static void serve_batch(struct om_gather *gather)
{
    struct om_exchange *x = gather->access->file->exchange;
    bool writing = gather->access->writing;
    struct onward_buffer pieces, data;
    size_t used = 0, count = 0;
    for (int rank = x->first; rank < x->last; rank++) {
        if (x->incoming[rank].pieces == 0)
            continue;
        find_room(x, rank, &used, &pieces, &data);
        serve(x, writing, pieces.data, x->incoming[rank].pieces, (uintptr_t)data.data);
        if (!writing)
            post(gather, true, data, rank, TAG_DATA, &x->batch[count++]);
    }
    wait_for(gather, x->batch, count, receive_batch);
}

static void receive_batch(struct om_gather *gather)
{
    struct om_access *access = gather->access;
    struct om_exchange *x = access->file->exchange;
    struct onward_buffer pieces, data;
    size_t used = 0, count = 0;
    for (x->first = x->last; x->last < access->file->size && count + 2 <= 2 * (size_t)BATCH;
         x->last++) {
        if (x->incoming[x->last].pieces == 0)
            continue;
        if (!find_room(x, x->last, &used, &pieces, &data))
            break;
        post(gather, false, pieces, x->last, TAG_PIECES, &x->batch[count++]);
        if (access->writing)
            post(gather, false, data, x->last, TAG_DATA, &x->batch[count++]);
    }
    if (count) {
        wait_for(gather, x->batch, count, serve_batch);
        return;
    }
    if (x->kept)
        serve(x, access->writing, x->kept->pieces, x->outgoing[access->file->rank].pieces,
              (uintptr_t)access->memory.data + x->kept->offset);
    if (x->high && access->writing)
        write_window(access);
    wait_for(gather, x->posted, x->posted_count, plan_round);
}

/* Every rank's side of a round */

static void pack_slice(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    const struct slice *slice = from->state;
    slice->memory->layout->pack(slice->memory, slice->offset + offset, piece, length);
}

static void unpack_slice(const struct onward_buffer *to, size_t offset, const void *piece,
                         size_t length)
{
    const struct slice *slice = to->state;
    slice->memory->layout->unpack(slice->memory, slice->offset + offset, piece, length);
}

static void exchange_round(struct om_gather *gather)
{
    static const struct onward_layout sliced = {.pack = pack_slice, .unpack = unpack_slice};
    struct om_access *access = gather->access;
    const struct om_file *file = access->file;
    struct om_exchange *x = file->exchange;
    x->start = NOWHERE;
    for (int rank = 0; rank < file->size; rank++)
        x->start = x->incoming[rank].next < x->start ? x->incoming[rank].next : x->start;
    x->posted_count = 0;
    x->kept = NULL;
    for (struct slice *slice = x->slices; slice < x->slices + file->hints.aggregators; slice++) {
        const struct share *share = &x->outgoing[slice->aggregator];
        if (share->pieces == 0)
            continue;
        if (slice->aggregator == file->rank && !access->memory.layout) {
            x->kept = slice;
            continue;
        }
        struct onward_buffer pieces = {(void *)slice->pieces, share->pieces * sizeof(struct piece)};
        struct onward_buffer data = {(char *)access->memory.data + slice->offset, share->bytes};
        if (access->memory.layout)
            data = (struct onward_buffer){NULL, share->bytes, &sliced, slice};
        post(gather, true, pieces, slice->aggregator, TAG_PIECES, &x->posted[x->posted_count++]);
        post(gather, access->writing, data, slice->aggregator, TAG_DATA,
             &x->posted[x->posted_count++]);
    }
    open_window(access);
    if (x->kept)
        x->incoming[file->rank].pieces = 0;
    receive_batch(gather);
}

/* Takes this rank's next runs, for as long as they lie in the window at `place`. */
static void take_share(struct om_access *access, int64_t place, size_t length, struct piece *pieces,
                       size_t room, struct share *share)
{
    MPI_Aint low = (MPI_Aint)(place - access->file->view.displacement);
    struct om_strided part;
    *share = (struct share){.low = UINT32_MAX};
    while (share->pieces < room &&
           om_runs_within(&access->runs, low, length, length - share->bytes, &part)) {
        struct piece piece = {(uint32_t)(part.displacement - low), (uint32_t)part.stride,
                              (uint32_t)part.length, (uint32_t)part.count};
        uint32_t end = (uint32_t)(om_strided_end(&part) - low);
        pieces[share->pieces++] = piece;
        share->bytes += piece.length * piece.count;
        share->bits |= piece.offset | piece.stride | piece.length;
        share->low = piece.offset < share->low ? piece.offset : share->low;
        share->high = end > share->high ? end : share->high;
    }
    access->done += share->bytes;
}

/* The next byte of the file that this rank is to move. */
static int64_t next_place(struct om_access *access, int64_t limit)
{
    MPI_Aint next = om_runs_place(&access->runs);
    MPI_Offset displacement = access->file->view.displacement;
    return next != OM_NO_RUN && next < limit - displacement ? displacement + next : NOWHERE;
}

static void plan_round(struct om_gather *gather)
{
    struct om_access *access = gather->access;
    const struct om_file *file = access->file;
    struct om_exchange *x = file->exchange;
    int64_t window = (int64_t)file->hints.window, count = file->hints.aggregators;
    if (x->start == NOWHERE) {
        collective(gather,
                   (struct onward_collective){
                       ONWARD_ALLREDUCE, .in_place = true, .out = {&x->failure, sizeof x->failure},
                       .reduction = onward_reduction_of(ONWARD_INT64, ONWARD_MAX)},
                   conclude);
        return;
    }
    size_t length = (size_t)file->size * sizeof(struct share), used = 0;
    memset(x->outgoing, 0, length);
    for (int64_t i = 0, number = x->start / window; i < count; i++, number++) {
        int aggregator = (int)(number % count * file->size / count);
        x->slices[i] = (struct slice){aggregator, x->pieces + used, &access->memory, access->done};
        if (number > (x->limit - 1) / window)
            continue;
        if (aggregator == file->rank)
            x->place = number * window;
        take_share(access, number * window,
                   om_smaller((size_t)window, (size_t)(x->limit - number * window)),
                   x->pieces + used, x->most_pieces - used, &x->outgoing[aggregator]);
        used += x->outgoing[aggregator].pieces;
    }
    int64_t next = next_place(access, x->limit);
    for (int rank = 0; rank < file->size; rank++)
        x->outgoing[rank].next = next;
    collective(gather,
               (struct onward_collective){ONWARD_ALLTOALL, .in = {x->outgoing, length},
                                          .out = {x->incoming, length}},
               exchange_round);
}

/* Gathering pays if short runs interleave, and are close enough for a window to hold several. */
static void decide(struct om_gather *gather)
{
    const struct om_file *file = gather->access->file;
    struct om_exchange *x = file->exchange;
    bool writing = gather->access->writing;
    int64_t end = 0, file_size = 0;
    double spans = 0, bytes = 0, runs = 0;
    x->start = NOWHERE;
    for (const struct summary *each = x->summaries; each < x->summaries + file->size; each++) {
        file_size = each->file_size > file_size ? each->file_size : file_size;
        if (each->bytes == 0)
            continue;
        x->start = each->first < x->start ? each->first : x->start;
        end = each->end > end ? each->end : end;
        spans += (double)(each->end - each->first);
        bytes += (double)each->bytes;
        runs += (double)each->runs;
    }
    double span = (double)(end - x->start);
    x->limit = writing ? NOWHERE : file_size;
    gather->declined = bytes >= runs * OM_SHORT_RUN || spans <= span || x->start >= x->limit ||
                       span > runs * OM_SHORT_RUN * 4 ||
                       (!writing && spans <= bytes * SIEVED_SHARE);
    if (gather->declined)
        gather->step = NULL;
    else
        plan_round(gather);
}

void om_gather_begin(struct om_gather *gather, struct om_access *access)
{
    const struct om_file *file = access->file;
    struct om_exchange *x = file->exchange;
    size_t length = access->ended ? 0 : access->memory.length;
    *gather = (struct om_gather){access};
    x->own = (struct summary){0};
    x->failure = 0;
    x->posted_count = 0;
    if (length) {
        x->own = (struct summary){om_view_place(&file->view, access->position),
                                  om_view_place(&file->view, access->position + length - 1) + 1,
                                  (int64_t)length, (int64_t)((length - 1) / file->view.run + 1)};
        MPI_Offset size = 0;
        int error = access->writing ? 0 : om_file_size(file, &size);
        if (error)
            om_access_fail(access, error);
        x->own.file_size = size;
    }
    collective(gather,
               (struct onward_collective){
                   ONWARD_ALLGATHER, .in = {&x->own, sizeof x->own},
                   .out = {x->summaries, (size_t)file->size * sizeof(struct summary)}},
               decide);
}

bool om_gather_step(struct om_gather *gather, int64_t timeout)
{
    struct om_exchange *x = gather->access->file->exchange;
    int status = onward_wait_all(gather->request_count, gather->requests, timeout, NULL);
    if (status == ONWARD_ERR_TIMEOUT)
        return false;
    check(gather, status);
    if (!gather->broken) {
        gather->step(gather);
        return true;
    }
    /* Nothing may stay posted on the program's buffer or the workspace. */
    bool pending = false;
    for (size_t i = 0; i < gather->request_count; i++)
        pending |= gather->requests[i] != NULL;
    if (!pending) {
        wait_for(gather, x->posted, x->posted_count, x->posted_count ? gather->step : NULL);
        x->posted_count = 0;
    }
    for (size_t i = 0; i < gather->request_count; i++)
        if (gather->requests[i])
            onward_cancel(gather->requests[i]);
    gather->access->done = 0;
    return true;
}
