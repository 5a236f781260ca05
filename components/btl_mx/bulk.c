/* A bulk transfer goes straight between the users' buffers, as matched messages of one piece each.
 * The receiver picks a run of tags, one for each piece, and the first is the transfer's key. */
#include "engine.h"

#include <stdlib.h>

/* A transfer's scratch: two counts of bytes, its pieces' role, and its buffer's region. */
enum { STARTED, FINISHED, ROLE, REGION };

enum {
    WINDOW = 2,       /* full pieces in flight to a peer; a fragment waits behind no more */
    SMALL_PIECES = 8, /* this many take the room of a full one, however small */
};

static size_t weight(const struct op *piece)
{
    size_t least = (size_t)settings.piece_size / SMALL_PIECES;
    return piece->length > least ? piece->length : least;
}

static struct region *region_of(const struct onward_bulk *bulk)
{
    return (struct region *)(uintptr_t)bulk->scratch[REGION];
}

/* False if the buffer cannot be registered. The transfer holds the region only until its last piece
 * does, since a piece can outlive a transfer whose peer is lost. */
static bool prepare(struct engine *engine, struct onward_bulk *bulk, enum op_role role)
{
    struct region *region;
    bool sink = role == PIECE_RECEIVE || role == PIECE_GET;
    int status =
        region_add(engine, bulk->data, bulk->length, sink ? NIC_SINK : NIC_SOURCE, &region);
    bulk->scratch[STARTED] = bulk->scratch[FINISHED] = 0;
    bulk->scratch[ROLE] = role;
    bulk->scratch[REGION] = (uintptr_t)region;
    return status == ONWARD_OK;
}

/* Gives an operation the transfer's next piece. */
static void aim(struct op *piece)
{
    struct onward_bulk *bulk = piece->bulk;
    size_t offset = bulk->scratch[STARTED], size = (size_t)settings.piece_size;
    piece->nic.data = (char *)bulk->data + offset;
    piece->nic.length = piece->length = bulk->length - offset < size ? bulk->length - offset : size;
    piece->nic.tag = wire_piece_tag(bulk->key + offset / size);
    piece->nic.remote = bulk->remote + offset;
    piece->nic.key = bulk->key;
    bulk->scratch[STARTED] += piece->length;
}

static struct op *take_piece(struct link *link, struct onward_bulk *bulk)
{
    enum op_role role = (enum op_role)bulk->scratch[ROLE];
    struct onward_list *free_pieces = &link->engine->free_pieces;
    struct op *piece = onward_list_empty(free_pieces) ? malloc(sizeof *piece)
                                                      : op_owned(onward_list_pop(free_pieces));
    if (!piece)
        return NULL;
    *piece = (struct op){.role = role, .link = link, .bulk = bulk};
    piece->region = region_hold(region_of(bulk));
    piece->nic.region = piece->region ? &piece->region->nic : NULL;
    onward_list_init(&piece->turn);
    onward_list_append(&link->pieces, &piece->owner);
    aim(piece);
    if (role != PIECE_RECEIVE)
        link->load += weight(piece);
    else
        link->engine->incoming_pieces++;
    return piece;
}

static void free_piece(struct op *piece)
{
    struct link *link = piece->link;
    if (piece->role != PIECE_RECEIVE)
        link->load -= weight(piece);
    else
        link->engine->incoming_pieces--;
    region_release(link->engine, piece->region);
    onward_list_remove(&piece->turn);
    onward_list_remove(&piece->owner);
    onward_list_append(&link->engine->free_pieces, &piece->owner);
}

/* Each receive that is posted here goes on to a later piece when it completes. So a transfer that
 * has started never waits for room, and one that finds none goes as fragments. */
int bulk_receive(void *state, struct onward_bulk *bulk)
{
    struct link *link = state;
    struct engine *engine = link->engine;
    if (link->lost || !engine->nic)
        return onward_fail(ONWARD_ERR_PEER_LOST, "the link to rank %d is closed", link->peer);
    bulk->key = engine->next_piece;
    engine->next_piece += bulk->length / (size_t)settings.piece_size + 1;
    if (link_is_in_doubt(link) || !prepare(engine, bulk, PIECE_RECEIVE))
        return ONWARD_AGAIN;

    size_t room = engine->nic->max_receives - (size_t)settings.receives;
    for (int i = 0; i < WINDOW && bulk->scratch[STARTED] < bulk->length; i++) {
        struct op *piece = engine->incoming_pieces < room ? take_piece(link, bulk) : NULL;
        if (!piece)
            break;
        if (post_receive(engine, piece) != ONWARD_OK) {
            bulk->scratch[STARTED] -= piece->length;
            free_piece(piece);
            break;
        }
        liveness_watch(link);
    }
    region_release(engine, region_of(bulk));
    return bulk->scratch[STARTED] ? ONWARD_OK : ONWARD_AGAIN;
}

static int send_pieces(struct link *link)
{
    while (!onward_list_empty(&link->outgoing) &&
           link->load < WINDOW * (size_t)settings.piece_size) {
        struct onward_bulk *bulk = ONWARD_CONTAINER(link->outgoing.next, struct onward_bulk, node);
        struct op *piece = take_piece(link, bulk);
        if (!piece)
            return onward_fail_errno("starting a large send");
        /* Transfers take turns, so that a huge one does not hold up the others. */
        onward_list_remove(&bulk->node);
        if (bulk->scratch[STARTED] < bulk->length)
            onward_list_append(&link->outgoing, &bulk->node);
        else
            region_release(link->engine, region_of(bulk));
        int status = post_send(piece);
        if (status != ONWARD_OK)
            return status;
    }
    return ONWARD_OK;
}

int bulk_start(struct link *link, struct onward_bulk *bulk, enum op_role role)
{
    if (link->lost || !link->engine->nic)
        return onward_fail(ONWARD_ERR_PEER_LOST, "the link to rank %d is closed", link->peer);
    if (!prepare(link->engine, bulk, role) && role != PIECE_SEND)
        return ONWARD_AGAIN;
    onward_list_append(&link->outgoing, &bulk->node);
    liveness_watch(link);
    return send_pieces(link);
}

int bulk_send(void *state, struct onward_bulk *bulk)
{
    return bulk_start(state, bulk, PIECE_SEND);
}

void bulk_piece_done(struct op *piece)
{
    struct link *link = piece->link;
    if (piece->nic.failure)
        link_lose(link, "a large transfer failed: %s", piece->nic.failure);
    else if (piece->nic.length != piece->length)
        link_lose(link, "%zu bytes came in place of %zu", piece->nic.length, piece->length);
    if (link->lost) {
        free_piece(piece);
        return;
    }

    struct onward_bulk *bulk = piece->bulk;
    bulk->scratch[FINISHED] += piece->length;
    if (piece->role == PIECE_RECEIVE) {
        link->quiet_ticks = 0;
        if (bulk->scratch[STARTED] < bulk->length) {
            aim(piece);
            onward_list_append(&link->engine->spent, &piece->turn);
            return;
        }
    }
    free_piece(piece);
    if (send_pieces(link) != ONWARD_OK)
        link_lose(link, "%s", onward_last_error());
    else if (bulk->scratch[FINISHED] == bulk->length)
        link->engine->setup->bulk_done(link->engine->setup->owner, bulk);
}

bool bulk_drop(struct link *link)
{
    struct engine *engine = link->engine;
    bool exposed = false;
    while (!onward_list_empty(&link->outgoing)) {
        struct onward_list *node = onward_list_pop(&link->outgoing);
        region_release(engine, region_of(ONWARD_CONTAINER(node, struct onward_bulk, node)));
    }
    ONWARD_LIST_EACH (node, &link->pieces) {
        struct op *piece = op_owned(node);
        bool receive = piece->role == PIECE_RECEIVE;
        if (!piece->posted || !engine->nic ||
            (receive && engine->driver->cancel(engine->nic, &piece->nic)))
            free_piece(piece);
        else
            exposed |= receive || piece->role == PIECE_GET || link->may_resume;
    }
    return exposed && !link->severed;
}

void bulk_free(struct onward_list *pieces)
{
    ONWARD_LIST_EACH (node, pieces)
        free(op_owned(node));
}
