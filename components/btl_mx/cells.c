/* Fragments travel in fixed cells. A cell for sending goes from the free list to its link's pending
 * queue and back. One for receiving is posted, completes, waits for its turn, is delivered, and is
 * posted again. */
#include "engine.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    BATCH = 32,        /* completions that one test may return */
    RETRY_NAP = 10000, /* microseconds; some providers resend only while they are polled */
    CONNECT_NAP = 20,  /* microseconds */
    WAIT_SHARE = 50,   /* first sends wait for one part in this many of a rank's time, at most */
};
#define LONGEST_WAIT (20 * ONWARD_MILLISECOND)

int cells_create(struct engine *engine, struct nic_request *request)
{
    size_t count = (size_t)(settings.cells + settings.receives), size = (size_t)settings.cell_size;
    size_t page = (size_t)getpagesize();
    size_t length = (count * size + page - 1) / page * page;
    request->own_length = length + (size_t)settings.piece_size;
    engine->memory = aligned_alloc(page, length);
    engine->ops = calloc(count, sizeof *engine->ops);
    if (!engine->memory || !engine->ops)
        return onward_fail_errno("allocating %zu cells of %zu bytes", count, size);
    for (size_t i = 0; i < count; i++) {
        struct op *cell = &engine->ops[i];
        cell->nic.data = (char *)engine->memory + i * size;
        cell->role = i < (size_t)settings.cells ? CELL_SEND : CELL_RECEIVE;
        onward_list_init(&cell->turn);
        onward_list_init(&cell->owner);
        if (cell->role == CELL_SEND)
            onward_list_append(&engine->free_cells, &cell->owner);
        else
            onward_list_append(&engine->spent, &cell->turn);
    }
    engine->free_count = settings.cells;
    return ONWARD_OK;
}

int cells_register(struct engine *engine)
{
    size_t count = (size_t)(settings.cells + settings.receives);
    struct region *region;
    int status =
        region_add(engine, engine->memory, count * (size_t)settings.cell_size, NIC_OWN, &region);
    for (size_t i = 0; region && i < count; i++)
        engine->ops[i].nic.region = &region->nic;
    return status;
}

static void meet(struct link *link)
{
    struct engine *engine = link->engine;
    if (!link->met && engine->nic && engine->driver->met)
        engine->driver->met(engine->nic);
    link->met = true;
}

/* Sending */

static int try_send(struct op *op)
{
    struct engine *engine = op->link->engine;
    const struct nic_driver *driver = engine->driver;
    if (!op->nic.region && engine->bounce && !region_bounce(engine, op))
        return ONWARD_AGAIN;
    int status = (op->role == PIECE_PUT   ? driver->write
                  : op->role == PIECE_GET ? driver->read
                                          : driver->send)(engine->nic, op->link->peer, &op->nic);
    op->posted = status == ONWARD_OK;
    engine->sending += op->posted;
    return status;
}

int post_send(struct op *op)
{
    struct link *link = op->link;
    if (onward_list_empty(&link->unposted)) {
        int status = try_send(op);
        if (status != ONWARD_AGAIN)
            return status;
        onward_list_append(&link->engine->blocked, &link->blocked);
    }
    onward_list_append(&link->unposted, &op->turn);
    return ONWARD_OK;
}

/* Returns ONWARD_OK once none is left. */
static int post_unposted(struct link *link)
{
    for (; !onward_list_empty(&link->unposted); onward_list_pop(&link->unposted)) {
        int status = try_send(op_in_turn(link->unposted.next));
        if (status != ONWARD_OK)
            return status;
    }
    onward_list_remove(&link->blocked);
    return ONWARD_OK;
}

static void retry_sends(struct link *link)
{
    int status = post_unposted(link);
    if (status != ONWARD_OK && status != ONWARD_AGAIN && !detour_take(link, onward_last_error()))
        link_lose(link, "%s", onward_last_error());
}

/* Most providers connect on first use, and only while they are polled. A sender that goes off to
 * compute would leave its first cell behind, so it stays a moment. The next poll finds any error.
 */
static void await_connection(struct link *link)
{
    struct engine *engine = link->engine;
    const struct op *cell = op_owned(link->pending.next);
    int64_t start = onward_now(), now = start;
    if (engine->waits_paid_at < start - WAIT_SHARE * LONGEST_WAIT)
        engine->waits_paid_at = start - WAIT_SHARE * LONGEST_WAIT;
    for (; (now - start) * WAIT_SHARE < start - engine->waits_paid_at; now = onward_now()) {
        int status = reap(engine) < 0 ? ONWARD_ERR_SYSTEM : post_unposted(link);
        if (status == ONWARD_OK ? !cell->posted : status != ONWARD_AGAIN)
            break;
        usleep(CONNECT_NAP);
    }
    engine->waits_paid_at += (now - start) * WAIT_SHARE;
}

static int send_cell(struct link *link, enum wire_kind kind, struct onward_header header,
                     const void *payload, size_t length)
{
    struct engine *engine = link->engine;
    if (link->detour.taken)
        return detour_send(link, kind, header, payload, length);
    /* The last quarter goes out one to a peer, so that a few stalled peers do not stop the rest. */
    int64_t reserved = link->pending_count ? settings.cells / 4 : 0;
    if (link->pending_count == settings.peer_cells || engine->free_count <= reserved)
        return ONWARD_AGAIN;

    struct op *cell = op_owned(engine->free_cells.prev); /* the warmest */
    onward_list_remove(&cell->owner);
    onward_list_append(&link->pending, &cell->owner);
    engine->free_count--;
    link->pending_count++;

    struct wire_head head = next_head(link, header);
    memcpy(cell->nic.data, &head, sizeof head);
    if (length)
        memcpy((char *)cell->nic.data + sizeof head, payload, length);
    cell->nic.length = sizeof head + length;
    cell->nic.tag = wire_cell_tag(&engine->job, kind, engine->setup->rank);
    cell->link = link;
    cell->complete = false;
    int status = post_send(cell);
    return status == ONWARD_OK || detour_take(link, onward_last_error()) ? ONWARD_OK : status;
}

/* Posted is not sent: many providers move data only while they are polled, and say so only by a
 * completion. */
int cells_send(void *state, struct onward_header header, const void *payload, size_t length,
               unsigned flags)
{
    (void)flags;
    struct link *link = state;
    if (link->lost || !link->engine->nic)
        return onward_fail(ONWARD_ERR_PEER_LOST, "the link to rank %d is closed", link->peer);
    int status = send_cell(link, WIRE_FRAGMENT, header, payload, length);
    if (status != ONWARD_OK)
        return status;
    link->last_fragment = link->sent;
    if (onward_list_empty(&link->watched))
        liveness_watch(link);
    if (!link->met && link->sent == 1 && !link->detour.taken)
        await_connection(link);
    return ONWARD_BTL_QUEUED;
}

bool cells_signal(struct link *link, enum wire_kind kind)
{
    int status = send_cell(link, kind, (struct onward_header){0}, NULL, 0);
    if (status != ONWARD_OK && status != ONWARD_AGAIN)
        link_lose(link, "%s", onward_last_error());
    return status != ONWARD_AGAIN;
}

static void free_cell(struct op *cell)
{
    struct engine *engine = cell->link->engine;
    onward_list_remove(&cell->turn);
    onward_list_remove(&cell->owner);
    onward_list_append(&engine->free_cells, &cell->owner);
    engine->free_count++;
    cell->link->pending_count--;
}

static void cell_sent(struct op *cell)
{
    struct link *link = cell->link;
    const char *failure = cell->nic.failure;
    if (failure && detour_take(link, failure))
        return;
    if (link->lost || link->detour.taken || failure) {
        free_cell(cell);
        if (failure && !link->detour.taken)
            link_lose(link, "a send failed: %s", failure);
        return;
    }
    meet(link);
    cell->complete = true;
    size_t fragments = 0;
    while (link->pending_count && (cell = op_owned(link->pending.next))->complete) {
        fragments += wire_kind(cell->nic.tag) == WIRE_FRAGMENT;
        free_cell(cell);
    }
    const struct onward_btl_setup *setup = link->engine->setup;
    if (fragments)
        setup->sent(setup->owner, link->peer, fragments);
}

void cells_drop(struct link *link)
{
    ONWARD_LIST_EACH (node, &link->pending)
        if (!op_owned(node)->posted)
            free_cell(op_owned(node));
    while (!onward_list_empty(&link->early))
        onward_list_append(&link->engine->spent, &op_owned(onward_list_pop(&link->early))->turn);
}

/* Receiving */

int post_receive(struct engine *engine, struct op *op)
{
    uint64_t mask = UINT64_MAX;
    if (op->role == CELL_RECEIVE) {
        /* Cells take strangers' messages too, which would otherwise pile up in the provider. */
        mask = WIRE_BULK;
        op->nic.tag = 0;
        op->nic.length = (size_t)settings.cell_size;
    }
    int status = engine->driver->receive(engine->nic, &op->nic, mask);
    op->posted = status == ONWARD_OK;
    return status;
}

int post_spent(struct engine *engine)
{
    ONWARD_LIST_EACH (node, &engine->spent) {
        struct op *op = op_in_turn(node);
        int status = post_receive(engine, op);
        /* Unexpected cells may be what leaves no room for a piece, so their receives pass it. */
        if (status == ONWARD_AGAIN && op->role == PIECE_RECEIVE)
            continue;
        if (status == ONWARD_AGAIN)
            break;
        if (status != ONWARD_OK && op->role == CELL_RECEIVE)
            return status;
        onward_list_remove(&op->turn);
        if (status != ONWARD_OK)
            link_lose(op->link, "%s", onward_last_error());
    }
    return ONWARD_OK;
}

static struct wire_head head_of(const struct op *cell)
{
    struct wire_head head;
    memcpy(&head, cell->nic.data, sizeof head);
    return head;
}

/* It also lines up the next, if that came early. */
bool cells_deliver(struct link *link, enum wire_kind kind, const struct wire_head *head,
                   const void *cell, size_t length)
{
    struct engine *engine = link->engine;
    link->received++;
    link->acknowledged = head->acknowledged;
    link->gap_ticks = 0;
    ONWARD_LIST_EACH (node, &link->early) {
        if (head_of(op_owned(node)).sequence == link->received) {
            onward_list_remove(node);
            onward_list_append(engine->done[ONWARD_POLL_RECEIVE].next, &op_owned(node)->turn);
            break;
        }
    }
    if (kind == WIRE_PROBE)
        cells_signal(link, WIRE_ANSWER);
    return kind != WIRE_FRAGMENT ||
           engine->setup->deliver(engine->setup->owner, link->peer, head->header,
                                  (const char *)cell + sizeof *head, length - sizeof *head);
}

/* A failure that names no rank may be a stranger's. If it was not, the gap that it leaves in some
 * link's sequence loses that link. */
static void receive_failed(struct engine *engine, const struct nic_op *op)
{
    int rank = wire_rank(&engine->job, op->tag);
    struct link *link = rank < 0 ? NULL : link_of(engine, rank);
    if (!link)
        engine->unclaimed_fault = op->failure;
    else if (!link->detour.heard)
        link_lose(link, "a receive failed: %s", op->failure);
}

/* Returns whether the poll should go on. */
static bool cell_received(struct engine *engine, struct op *cell)
{
    int rank = -1;
    if (cell->nic.failure)
        receive_failed(engine, &cell->nic);
    else
        rank = wire_sender(&engine->job, cell->nic.tag, cell->nic.data, cell->nic.length);

    struct link *link = rank < 0 ? NULL : link_of(engine, rank);
    if (link && !link->lost && !link->detour.heard) {
        struct wire_head head = head_of(cell);
        link->quiet_ticks = 0;
        meet(link);
        if (head.sequence == link->received) {
            onward_list_append(&engine->spent, &cell->turn);
            return cells_deliver(link, wire_kind(cell->nic.tag), &head, cell->nic.data,
                                 cell->nic.length);
        }
        /* Cells match in order, so each one before this already holds a receive. */
        if (head.sequence - link->received < settings.receives) {
            onward_list_append(&link->early, &cell->owner);
            liveness_watch(link);
            return true;
        }
        link_lose(link, "fragment %u came when %u was due", head.sequence, link->received);
    }
    onward_list_append(&engine->spent, &cell->turn);
    return true;
}

/* Polling */

int reap(struct engine *engine)
{
    struct nic_op *done[BATCH];
    int count = engine->driver->test(engine->nic, done, BATCH);
    for (int i = 0; i < count; i++) {
        struct op *op = ONWARD_CONTAINER(done[i], struct op, nic);
        bool send = op->role != CELL_RECEIVE && op->role != PIECE_RECEIVE;
        op->posted = false;
        engine->sending -= send;
        onward_list_append(&engine->done[send ? ONWARD_POLL_SEND : ONWARD_POLL_RECEIVE], &op->turn);
    }
    return count;
}

static int handle(struct engine *engine, struct onward_list *done)
{
    int events = 0;
    for (bool more = true; more && !onward_list_empty(done); events++) {
        struct op *op = op_in_turn(onward_list_pop(done));
        if (op->role == CELL_RECEIVE)
            more = cell_received(engine, op);
        else if (op->role == CELL_SEND)
            cell_sent(op);
        else
            bulk_piece_done(op);
    }
    return events;
}

static bool has_completions(const struct engine *engine)
{
    return !onward_list_empty(&engine->done[ONWARD_POLL_RECEIVE]) ||
           !onward_list_empty(&engine->done[ONWARD_POLL_SEND]);
}

int cells_poll(void *state, enum onward_direction direction)
{
    struct engine *engine = state;
    if (!engine->nic)
        return 0;
    int losses = engine->losses;
    /* Test before retrying: ofi_rxm crashes if a send is first to find its connection closed. */
    int status = onward_list_empty(&engine->blocked) ? 0 : reap(engine);
    if (status < 0)
        return status;
    ONWARD_LIST_EACH (node, &engine->blocked)
        retry_sends(ONWARD_CONTAINER(node, struct link, blocked));
    /* Receives are posted here, not on delivery. That keeps it off the path from a message to its
     * reply, and the test straight after finds those that had a message waiting. */
    status = post_spent(engine);
    if (status == ONWARD_OK && onward_list_empty(&engine->done[ONWARD_POLL_RECEIVE]))
        status = reap(engine);
    if (status < 0)
        return status;
    int events = engine->losses - losses;
    events += handle(engine, &engine->done[direction]);
    return events + handle(engine, &engine->done[!direction]);
}

int cells_arm(void *state)
{
    struct engine *engine = state;
    if (!engine->nic)
        return ONWARD_OK;
    /* A piece that fails to post loses its link, which is for the poll to report. So is an error.
     */
    ONWARD_LIST_EACH (node, &engine->spent)
        if (op_in_turn(node)->role == PIECE_RECEIVE)
            return ONWARD_AGAIN;
    if (post_spent(engine) != ONWARD_OK || has_completions(engine))
        return ONWARD_AGAIN;
    if (engine->wakeup && !engine->wakeup_on)
        engine->wakeup_on =
            onward_watch_change(engine->wakeup, ONWARD_READABLE | ONWARD_PASSIVE) == ONWARD_OK;
    if (!engine->wakeup_on)
        return reap(engine) != 0 ? ONWARD_AGAIN : NIC_NAP;
    if (engine->driver->arm(engine->nic) != ONWARD_OK)
        return ONWARD_AGAIN;
    /* No descriptor says when a NIC that refused an operation will take it. */
    if (!onward_list_empty(&engine->blocked) || !onward_list_empty(&engine->spent))
        return NIC_NAP;
    return engine->sending ? RETRY_NAP : ONWARD_OK;
}
