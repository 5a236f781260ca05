/* A link's output: fragments, straight to the socket or through its buffer, and bulk pieces. */
#include "tcp.h"

#include <errno.h>
#include <string.h>

#define BURST_GAP (50 * ONWARD_MICROSECOND) /* a longer pause between sends ends a burst */

enum {
    BURST_MIN = 3,
    GATHERED_PAYLOAD_MAX = 8 << 10,
    JOINED_MAX = 1024, /* copying this much costs less than passing the kernel a vector */
};

/* The reader reports the loss, once it has delivered what the peer sent before. */
static void break_socket(struct tcp_link *link, int error)
{
    if (!link->write_error)
        link->write_error = error;
    shutdown(link->fd, SHUT_RDWR);
}

static void set_blocked(struct tcp_link *link, bool blocked)
{
    unsigned flags = ONWARD_READABLE | ONWARD_PASSIVE | (blocked ? ONWARD_WRITABLE : 0);
    if (blocked != link->blocked && onward_watch_change(link->watch, flags) != ONWARD_OK)
        break_socket(link, ENOMEM);
    link->blocked = blocked;
}

static size_t written(struct tcp_link *link, ssize_t result)
{
    if (result < 0 && errno != EAGAIN)
        break_socket(link, errno);
    tcp_link_used(link);
    return result < 0 ? 0 : (size_t)result;
}

static size_t join(char *to, const struct tcp_frame *frame, const void *payload)
{
    memcpy(to, frame, sizeof *frame);
    if (frame->length)
        memcpy(to + sizeof *frame, payload, frame->length);
    return sizeof *frame + frame->length;
}

/* Writes a frame and its data, but for the first `skip` bytes. Returns how many more went. */
static size_t write_frame(struct tcp_link *link, struct tcp_frame *frame, const char *data,
                          size_t skip)
{
    size_t of_frame = skip < sizeof *frame ? skip : sizeof *frame, of_data = skip - of_frame;
    struct iovec parts[] = {
        {(char *)frame + of_frame, sizeof *frame - of_frame},
        {(char *)(of_data ? data + of_data : data), frame->length - of_data},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    return written(link, sendmsg(link->fd, &message, MSG_NOSIGNAL));
}

static size_t write_fragment(struct tcp_link *link, struct tcp_frame *frame, const void *payload,
                             int flags)
{
    if (frame->length > JOINED_MAX)
        return write_frame(link, frame, payload, 0);
    char joined[sizeof *frame + JOINED_MAX];
    return written(link,
                   send(link->fd, joined, join(joined, frame, payload), MSG_NOSIGNAL | flags));
}

/* False if the socket is full. */
static bool write_buffer(struct tcp_link *link)
{
    struct tcp_buffer *out = link->out;
    out->start +=
        written(link, send(link->fd, out->bytes + out->start, out->end - out->start, MSG_NOSIGNAL));
    if (out->start < out->end)
        return false;
    tcp_buffer_return(link->endpoint, &link->out);
    link->flushed += link->queued;
    link->queued = 0;
    link->endpoint->made_room = true;
    return true;
}

/* False if the socket is full. Transfers take turns, so that a long one holds up no other. */
static bool write_piece(struct tcp_link *link)
{
    struct onward_bulk *bulk = ONWARD_CONTAINER(link->sending.next, struct onward_bulk, node);
    size_t rest = bulk->length - TCP_MOVED(bulk);
    struct tcp_frame frame = {TCP_PIECE,
                              rest < TCP_PIECE_MAX ? (uint32_t)rest : TCP_PIECE_MAX,
                              {{bulk->id, TCP_MOVED(bulk)}}};
    link->piece_written +=
        write_frame(link, &frame, (char *)bulk->data + TCP_MOVED(bulk), link->piece_written);
    if (link->piece_written < sizeof frame + frame.length)
        return false;
    link->piece_written = 0;
    TCP_MOVED(bulk) += frame.length;
    onward_list_remove(&bulk->node);
    onward_list_append(frame.length < rest ? &link->sending : &link->finished, &bulk->node);
    return true;
}

/* Turning it off sends what the kernel was holding. */
static void set_nagle(struct tcp_link *link, bool on)
{
    if (on != link->nagle)
        tcp_socket_set_nagle(link->fd, on);
    link->nagle = on;
}

/* Writes the queued fragments, after the rest of a piece that is half written. False if the socket
 * is full. */
static bool write_queued(struct tcp_link *link)
{
    return !link->out || ((!link->piece_written || write_piece(link)) && write_buffer(link));
}

int tcp_write(struct tcp_link *link)
{
    const struct onward_btl_setup *setup = link->endpoint->setup;
    set_nagle(link, false);
    bool room = write_queued(link);
    if (room && !onward_list_empty(&link->sending))
        room = write_piece(link);
    set_blocked(link, !room);
    if (room && !onward_list_empty(&link->sending))
        tcp_link_defer(link);

    size_t flushed = link->flushed;
    link->flushed = 0;
    if (flushed)
        setup->sent(setup->owner, link->peer, flushed);
    while (link->state == TCP_UP && !onward_list_empty(&link->finished))
        setup->bulk_done(setup->owner, ONWARD_CONTAINER(onward_list_pop(&link->finished),
                                                        struct onward_bulk, node));
    return 1;
}

/* A packet costs ten times as much as a write, so the kernel gathers the tail of a burst by Nagle's
 * algorithm: it holds a short packet while the previous one is unacknowledged. That needs no
 * further call from this process, and is brief as long as the previous packet asks the
 * receiver to acknowledge it soon. So the algorithm is turned on only once such a packet
 * has left, and every fragment asks for as long as it is on. */
static bool continues_burst(struct tcp_link *link, size_t length)
{
    if (length > GATHERED_PAYLOAD_MAX || !tcp_params.gather) {
        link->burst = 0;
        return false;
    }
    int64_t now = onward_now();
    if (link->burst_pass != link->endpoint->pass || now > link->burst_until)
        link->burst = 0;
    link->burst_pass = link->endpoint->pass;
    link->burst_until = now + BURST_GAP;
    link->burst += link->burst <= BURST_MIN;
    return link->burst >= BURST_MIN;
}

/* Returns how many bytes the kernel took. */
static size_t write_at_once(struct tcp_link *link, struct tcp_frame *frame, const void *payload,
                            unsigned flags)
{
    bool more = flags & ONWARD_BTL_MORE;
    bool burst = continues_burst(link, more ? SIZE_MAX : frame->length);
    if (burst)
        frame->kind = TCP_FRAGMENT_ACK_SOON;
    if (!burst) {
        set_nagle(link, false);
    } else if (link->burst > BURST_MIN && !link->nagle && tcp_socket_drained(link->fd)) {
        set_nagle(link, true);
        tcp_link_defer(link);
    }
    if (!link->nagle)
        onward_list_remove(&link->ack); /* this packet carries it */
    return write_fragment(link, frame, payload, more ? MSG_MORE : 0);
}

static int dial_if_idle(struct tcp_link *link)
{
    if (link->state == TCP_LOST)
        return onward_fail(ONWARD_ERR_PEER_LOST, "rank %d is lost", link->peer);
    return link->state == TCP_IDLE ? tcp_dial(link) : ONWARD_OK;
}

int tcp_send(void *state, struct onward_header header, const void *payload, size_t length,
             unsigned flags)
{
    struct tcp_link *link = state;
    struct tcp_frame frame = {TCP_FRAGMENT, (uint32_t)length, header};
    size_t total = sizeof frame + length, gone = 0;
    int status = dial_if_idle(link);
    if (status != ONWARD_OK)
        return status;
    if (link->out && link->out->end + total > TCP_BUFFER)
        return ONWARD_AGAIN;

    bool flowing = link->state == TCP_UP && !link->out && !link->piece_written;
    if (flowing && (gone = write_at_once(link, &frame, payload, flags)) == total)
        return ONWARD_OK;

    if (!link->out && !(link->out = tcp_buffer_take(link->endpoint)))
        return ONWARD_ERR_MEMORY;
    struct tcp_buffer *out = link->out;
    out->start += gone;
    out->end += join(out->bytes + out->end, &frame, payload);
    link->queued++;
    if (link->state == TCP_UP) {
        /* The socket may have drained since the last pass, and the next may be long in coming. */
        link->burst = 0;
        set_nagle(link, false);
        if (!flowing && write_queued(link))
            tcp_link_defer(link);
        else
            set_blocked(link, true);
    } else if (flags & ONWARD_BTL_MAY_GATHER) {
        tcp_send_early(link);
    }
    return ONWARD_BTL_QUEUED;
}

/* A round trip takes as long as sending some hundred kilobytes does. But a piece that is left half
 * written holds up every later fragment. So unless its sender waits, the socket must have room for
 * it, and for a fragment more. */
size_t tcp_pipeline(void *state, size_t length, unsigned flags)
{
    const struct tcp_link *link = state;
    if (length <= TCP_PAYLOAD_MAX || length > (size_t)tcp_params.eager_limit ||
        link->state != TCP_UP)
        return 0;
    bool awaited = !(flags & ONWARD_BTL_MAY_GATHER);
    return awaited || tcp_socket_has_room(link->fd, length + TCP_PAYLOAD_MAX) ? length : 0;
}

int tcp_bulk_send(void *state, struct onward_bulk *bulk)
{
    struct tcp_link *link = state;
    int status = dial_if_idle(link);
    if (status != ONWARD_OK)
        return status;
    TCP_MOVED(bulk) = 0;
    onward_list_append(&link->sending, &bulk->node);
    if (link->state != TCP_UP || link->blocked)
        return ONWARD_OK;
    /* The kernel may be holding the RTS for this, and the next pass may be long in coming. */
    set_nagle(link, false);
    if (write_queued(link))
        write_piece(link);
    tcp_link_defer(link);
    return ONWARD_OK;
}
