/* Bulk transfers. What the framework would say in fragments goes through shared memory. */
#include "endpoint.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct transfer *transfer_add(struct endpoint *endpoint, int peer, size_t length, bool receiving)
{
    struct transfer *transfer = &endpoint->transfers[endpoint->transfer_count++];
    size_t mapped = 3 * MARGIN + length + MARGIN;
    uint8_t *memory =
        mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        fail("onward-check is out of memory");
    static const size_t offsets[] = {0, 16, 1, 0, 4095, 8, 2053};
    *transfer = (struct transfer){
        .bulk = (void *)memory,
        .mapped = mapped,
        .length = length,
        .data = memory + 2 * MARGIN + offsets[(endpoint->next_id + receiving) % COUNT(offsets)],
        .id = scramble(endpoint->next_id),
        .peer = peer,
        .receiving = receiving,
        .open = true,
    };
    *transfer->bulk =
        (struct onward_bulk){.data = transfer->data, .length = length, .id = transfer->id};
    paint(transfer->data - MARGIN, MARGIN, 0);
    paint(transfer->data + length, MARGIN, 0);
    if (!receiving)
        paint(transfer->data, length, transfer->id);
    return transfer;
}

static void withdraw(struct transfer *transfer)
{
    transfer->open = false;
    mprotect(transfer->bulk, transfer->mapped, PROT_NONE);
}

static bool begin(struct endpoint *endpoint, struct transfer *transfer)
{
    const char *name = transfer->receiving ? "bulk_receive()" : "bulk_send()";
    const struct peer *peer = &endpoint->peers[transfer->peer];
    doing("calling %s for %zu bytes", name, transfer->length);
    endpoint->operation = name;
    int status =
        (transfer->receiving ? btl->bulk_receive : btl->bulk_send)(peer->link, transfer->bulk);
    endpoint->operation = NULL;
    if (status == ONWARD_AGAIN && transfer->receiving)
        withdraw(transfer);
    else if (status != ONWARD_OK)
        refused(endpoint, transfer->peer, name, status);
    return status == ONWARD_OK;
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    struct transfer *transfer = to->state;
    if (offset != transfer->unpacked || offset % ONWARD_PIECE_ALIGNMENT != 0)
        fail("unpack() got the piece at %zu, when that at %zu was due", offset, transfer->unpacked);
    memcpy(transfer->data + offset, piece, length);
    transfer->unpacked += length;
}

static void ask_for_unpacking(struct transfer *target)
{
    static const struct onward_layout layout = {.unpack = unpack};
    target->buffer = (struct onward_buffer){NULL, target->length, &layout, target};
    target->bulk->unpack_to = &target->buffer;
    target->bulk->data = NULL;
}

bool transfer_start(struct endpoint *endpoint, int from, int to, size_t length)
{
    struct btl_shared *shared = part.shared;
    struct transfer *source = NULL;
    endpoint->next_id++;
    if (part.rank == from) {
        source = transfer_add(endpoint, to, length, false);
        shared->offer.source = (uintptr_t)source->data;
    }
    meet(endpoint);
    if (part.rank == to) {
        struct transfer *target = transfer_add(endpoint, from, length, true);
        target->bulk->remote = shared->offer.source;
        if (endpoint->unpacking)
            ask_for_unpacking(target);
        shared->offer.accepted = begin(endpoint, target);
        shared->offer.target = endpoint->unpacking ? 1 : (uintptr_t)target->data;
        shared->offer.key = shared->offer.accepted ? target->bulk->key : 0;
    }
    meet(endpoint);
    bool accepted = shared->offer.accepted;
    if (source && accepted) {
        source->bulk->remote = shared->offer.target;
        source->bulk->key = shared->offer.key;
        begin(endpoint, source);
    } else if (source) {
        withdraw(source);
    }
    return accepted;
}

void transfer_pipeline(struct endpoint *endpoint, size_t length)
{
    endpoint->next_id++;
    struct transfer *transfer = transfer_add(endpoint, endpoint->partner, length, part.rank == 1);
    endpoint->announced = transfer->receiving ? transfer : NULL;
    meet(endpoint);
    if (transfer->receiving)
        return;
    send_more(endpoint, 1, 1);
    while (endpoint->peers[1].taken < endpoint->peers[1].due)
        work(endpoint);
    begin(endpoint, transfer);
}

void transfer_announced(struct endpoint *endpoint)
{
    if (!begin(endpoint, endpoint->announced))
        fail("bulk_receive() answered ONWARD_AGAIN for a pipelined message");
    endpoint->announced = NULL;
}

void transfer_done(void *owner, struct onward_bulk *bulk)
{
    struct endpoint *endpoint = owner;
    struct transfer *transfer = endpoint->transfers, *end = transfer + endpoint->transfer_count;
    while (transfer < end && transfer->bulk != bulk)
        transfer++;
    if (transfer == end)
        fail("bulk_done() named a transfer that was never started");
    const struct peer *peer = upcall(endpoint, "bulk_done()", transfer->peer);
    if (!transfer->open)
        fail("bulk_done() came for a transfer that was over");
    if (!peer->mortal && !painted(transfer->data, transfer->length, transfer->id))
        fail("at bulk_done(), the %s's %zu bytes are wrong",
             transfer->receiving ? "receiver" : "sender", transfer->length);
    if (!painted(transfer->data - MARGIN, MARGIN, 0) ||
        !painted(transfer->data + transfer->length, MARGIN, 0))
        fail("a bulk transfer of %zu bytes wrote outside its buffer", transfer->length);
    withdraw(transfer);
    headway();
}

bool transferring(const struct endpoint *endpoint)
{
    for (size_t i = 0; i < endpoint->transfer_count; i++)
        if (endpoint->transfers[i].open && !endpoint->peers[endpoint->transfers[i].peer].lost)
            return true;
    return false;
}

/* A write by the peer's kernel or NIC would fail in silence on a protected page, so a buffer that
 * was being filled stays open and is looked at later. */
static void forget(struct transfer *transfer)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    transfer->watched = transfer->open && transfer->receiving && page <= 2 * MARGIN;
    withdraw(transfer);
    if (transfer->watched) {
        mprotect((char *)transfer->bulk + page, transfer->mapped - page, PROT_READ | PROT_WRITE);
        paint(transfer->data, transfer->length, ~transfer->id);
    }
}

void transfers_forget(struct endpoint *endpoint, int peer)
{
    for (size_t i = 0; i < endpoint->transfer_count; i++)
        if (endpoint->transfers[i].peer == peer)
            forget(&endpoint->transfers[i]);
}

void transfers_free(struct endpoint *endpoint)
{
    for (size_t i = 0; i < endpoint->transfer_count; i++) {
        const struct transfer *transfer = &endpoint->transfers[i];
        if (transfer->watched && !painted(transfer->data, transfer->length, ~transfer->id))
            fail("a receive's buffer was written to after disconnect()");
        munmap(transfer->bulk, transfer->mapped);
    }
    endpoint->transfer_count = 0;
}
