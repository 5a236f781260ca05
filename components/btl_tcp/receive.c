/* A link's input: frames through a buffer, and the data of bulk pieces straight into place. */
#include "tcp.h"

#include <errno.h>
#include <string.h>

/* Long enough for the sender to gather a packet's worth, and far short of the kernel's 40 ms. */
#define ACK_DELAY (40 * ONWARD_MICROSECOND)

enum {
    READS_PER_PASS = 4,
    READ_AHEAD = 4096, /* while a piece may come: what is read beyond a frame must be copied */
    PIECE_MEMORY = 8,  /* for how many fragments after a piece another is thought likely */
};

int tcp_bulk_receive(void *state, struct onward_bulk *bulk)
{
    struct tcp_link *link = state;
    if (link->state == TCP_LOST)
        return onward_fail(ONWARD_ERR_PEER_LOST, "rank %d is lost", link->peer);
    TCP_MOVED(bulk) = 0;
    link->expects_piece = PIECE_MEMORY;
    onward_list_append(&link->receiving, &bulk->node);
    return ONWARD_OK;
}

static bool begin_piece(struct tcp_link *link, const struct tcp_frame *frame)
{
    ONWARD_LIST_EACH (node, &link->receiving) {
        struct onward_bulk *bulk = ONWARD_CONTAINER(node, struct onward_bulk, node);
        if (bulk->id != frame->header.words[0])
            continue;
        link->filling = bulk;
        link->piece_unread = frame->length;
        return frame->header.words[1] == TCP_MOVED(bulk) &&
               (!bulk->unpack_to || TCP_MOVED(bulk) % ONWARD_PIECE_ALIGNMENT == 0) &&
               frame->length <= bulk->length - TCP_MOVED(bulk);
    }
    return false;
}

static char *piece_target(const struct tcp_link *link)
{
    return (char *)link->filling->data + TCP_MOVED(link->filling);
}

static void store_piece(const struct tcp_link *link, const char *data, size_t length)
{
    const struct onward_buffer *to = link->filling->unpack_to;
    if (!to)
        memcpy(piece_target(link), data, length);
    else if (length > 0)
        to->layout->unpack(to, TCP_MOVED(link->filling), data, length);
}

/* Reading pauses after a transfer's last byte, so that the program can post its next receive. */
static void piece_arrived(struct tcp_link *link, size_t length)
{
    const struct onward_btl_setup *setup = link->endpoint->setup;
    struct onward_bulk *bulk = link->filling;
    link->piece_unread -= length;
    TCP_MOVED(bulk) += length;
    if (TCP_MOVED(bulk) == bulk->length) {
        onward_list_remove(&bulk->node);
        link->more &= link->draining;
        setup->bulk_done(setup->owner, bulk);
    }
}

static void owe_ack(struct tcp_link *link)
{
    struct tcp_endpoint *endpoint = link->endpoint;
    if (onward_list_empty(&endpoint->acks))
        endpoint->ack_at = onward_now() + ACK_DELAY;
    if (onward_list_empty(&link->ack))
        onward_list_append(&endpoint->acks, &link->ack);
}

void tcp_send_acks(struct tcp_endpoint *endpoint)
{
    while (!onward_list_empty(&endpoint->acks))
        tcp_socket_ack(
            ONWARD_CONTAINER(onward_list_pop(&endpoint->acks), struct tcp_link, ack)->fd);
}

/* Takes what the buffer holds of the open piece. Returns whether that was all the rest. */
static bool take_piece(struct tcp_link *link)
{
    struct tcp_buffer *in = link->in;
    size_t length = in->end - in->start;
    bool all = length >= link->piece_unread;
    if (all)
        length = link->piece_unread;
    else if (link->filling->unpack_to)
        length -= length % ONWARD_PIECE_ALIGNMENT;
    store_piece(link, in->bytes + in->start, length);
    in->start += length;
    piece_arrived(link, length);
    return all;
}

/* Hands on all that the buffer holds, but for what is incomplete. */
static void take_frames(struct tcp_link *link)
{
    const struct onward_btl_setup *setup = link->endpoint->setup;
    struct tcp_buffer *in = link->in;
    while (link->state == TCP_UP) {
        struct tcp_frame frame;
        int status = link->piece_unread && !take_piece(link) ? ONWARD_AGAIN : ONWARD_OK;
        if (link->state != TCP_UP)
            return;
        if (status == ONWARD_OK)
            status = tcp_frame_decode(in->bytes + in->start, in->end - in->start, &frame);
        if (status == ONWARD_AGAIN) {
            if (in->start > 0)
                memmove(in->bytes, in->bytes + in->start, in->end - in->start);
            in->end -= in->start;
            in->start = 0;
            return;
        }
        if (status != ONWARD_OK || frame.kind == TCP_CHOSEN ||
            (frame.kind == TCP_PIECE && !begin_piece(link, &frame))) {
            onward_fail(ONWARD_ERR_PROTOCOL, "it sent a malformed TCP frame");
            tcp_link_lose(link);
            return;
        }
        const char *data = in->bytes + in->start + sizeof frame;
        in->start += sizeof frame + (frame.kind == TCP_PIECE ? 0 : frame.length);
        link->expects_piece -= link->expects_piece && onward_list_empty(&link->receiving);
        if (frame.kind == TCP_FRAGMENT_ACK_SOON)
            owe_ack(link);
        if (frame.kind != TCP_PIECE)
            setup->deliver(setup->owner, link->peer, frame.header, data, frame.length);
    }
}

static size_t direct_size(const struct tcp_link *link)
{
    return link->piece_unread && !link->filling->unpack_to ? link->piece_unread : 0;
}

/* Behind a piece it takes only the next frame, whose data can then go straight into place too. */
static size_t buffered_size(const struct tcp_link *link)
{
    size_t room = TCP_BUFFER - link->in->end;
    if (link->piece_unread) {
        size_t rest =
            link->piece_unread - direct_size(link) - link->in->end + sizeof(struct tcp_frame);
        return rest < room ? rest : room;
    }
    return link->expects_piece && link->in->end < READ_AHEAD ? READ_AHEAD : room;
}

/* Reads the rest of the open piece into place, if it has one, and then into the buffer. */
static ssize_t read_once(struct tcp_link *link)
{
    struct tcp_buffer *in = link->in;
    size_t direct = direct_size(link), buffered = buffered_size(link);
    ssize_t got;
    if (direct) {
        struct iovec parts[] = {{piece_target(link), direct}, {in->bytes + in->end, buffered}};
        got = recvmsg(link->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
    } else {
        got = recv(link->fd, in->bytes + in->end, buffered, 0);
    }
    link->more = (size_t)got == direct + buffered;
    return got;
}

static int lose_connection(struct tcp_link *link, int error)
{
    if (!error || error == ECONNRESET || error == EPIPE)
        onward_fail(ONWARD_ERR_PEER_LOST, "its TCP connection closed");
    else
        onward_fail(ONWARD_ERR_PEER_LOST, "its TCP connection failed: %s", strerror(error));
    return tcp_link_lose(link);
}

int tcp_read(struct tcp_link *link)
{
    int events = 0;
    for (link->more = true; link->more && events < READS_PER_PASS && link->state == TCP_UP;
         events++) {
        if (!link->in && !(link->in = tcp_buffer_take(link->endpoint)))
            return tcp_link_lose(link);
        ssize_t got = read_once(link);
        if (got < 0 && errno == EAGAIN)
            break;
        if (got <= 0)
            return lose_connection(link, got < 0 ? errno : link->write_error);
        tcp_link_used(link);
        size_t direct = (size_t)got < direct_size(link) ? (size_t)got : direct_size(link);
        link->in->end += (size_t)got - direct;
        if (direct)
            piece_arrived(link, direct);
        take_frames(link);
    }
    if (link->more && link->state == TCP_UP)
        tcp_link_defer(link);
    if (link->in && link->in->end == 0)
        tcp_buffer_return(link->endpoint, &link->in);
    return events;
}
