/* A switch with slow links, which needs nothing of the kernel but taps.
 *
 * `links BOARD HOSTS MICROSECONDS GBIT` makes tap0 for the launcher, and tap1 and so on for the
 * hosts, and then closes its output. The last byte of a station's address is the number of its tap.
 * A frame takes that long one way, and each tap sends and receives at that rate. None is lost. */
#include "../timing.h"
#include "board.h"

#include <linux/if.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>

enum { PORTS_MAX = 64 };

struct frame {
    struct frame *next;
    double due;
    size_t length;
    /* TCP's segments come many at once, as they do to a real card. */
    unsigned char bytes[sizeof(struct virtio_net_hdr) + ETH_HLEN + 65536];
};

/* One direction of a link. */
struct queue {
    struct frame *first, *last;
    double busy_until;
};

static struct pollfd taps[PORTS_MAX];
static struct queue leaving[PORTS_MAX], arriving[PORTS_MAX];
static struct frame *spares;
static struct board *board;
static int ports;
static double delay, seconds_a_byte;

static int make_tap(int port)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(request.ifr_name, sizeof request.ifr_name, "tap%d", port);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0 ||
        ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) != 0)
        err(1, "cannot make %s", request.ifr_name);
    return fd;
}

static void recycle(struct frame *frame)
{
    frame->next = spares;
    spares = frame;
}

/* Has a frame take its turn on the link, and returns when that begins. */
static double enqueue(struct queue *queue, struct frame *frame, double time)
{
    double begins = time > queue->busy_until ? time : queue->busy_until;
    queue->busy_until = begins + (double)frame->length * seconds_a_byte;
    frame->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = frame;
    queue->last = frame;
    return begins;
}

static struct frame *take_due(struct queue *queue, double time)
{
    struct frame *frame = queue->first;
    if (!frame || frame->due > time)
        return NULL;
    queue->first = frame->next;
    return frame;
}

static void read_tap(int port)
{
    for (;;) {
        struct frame *frame = spares ? spares : calloc(1, sizeof *frame);
        if (!frame)
            err(1, "cannot hold a frame");
        spares = frame->next;
        ssize_t length = read(taps[port].fd, frame->bytes, sizeof frame->bytes);
        if (length <= 0) {
            recycle(frame);
            return;
        }
        frame->length = (size_t)length;
        frame->due = enqueue(&leaving[port], frame, now()) + delay;
    }
}

/* A frame whose first byte has come joins the queue of its receiver. */
static void forward(int from, struct frame *frame)
{
    const unsigned char *address = frame->bytes + sizeof(struct virtio_net_hdr);
    int to = address[ETH_ALEN - 1];
    if (address[0] & 1 || to >= ports) {
        recycle(frame); /* stations are told each other's addresses, so none need broadcast */
        return;
    }
    if (from > 0 && to > 0)
        board->crossed += (long)(frame->length - sizeof(struct virtio_net_hdr));
    enqueue(&arriving[to], frame, frame->due);
    frame->due = arriving[to].busy_until;
}

static double sooner(double time, const struct queue *queue)
{
    return queue->first && queue->first->due < time ? queue->first->due : time;
}

/* Returns when there is more to do. */
static double move_frames(void)
{
    double time = now(), next = time + 0.5;
    for (int port = 0; port < ports; port++)
        for (struct frame *frame; (frame = take_due(&leaving[port], time));)
            forward(port, frame);
    for (int port = 0; port < ports; port++) {
        for (struct frame *frame; (frame = take_due(&arriving[port], time)); recycle(frame))
            if (write(taps[port].fd, frame->bytes, frame->length) < 0)
                warn("cannot deliver a frame to tap%d", port);
        next = sooner(sooner(next, &leaving[port]), &arriving[port]);
    }
    return next;
}

int main(int argc, char **argv)
{
    if (argc != 5 || (ports = 1 + (int)strtol(argv[2], NULL, 10)) < 2 || ports > PORTS_MAX)
        errx(2, "usage: links BOARD HOSTS MICROSECONDS GBIT");
    board = map_board(argv[1]);
    delay = 1e-6 * strtod(argv[3], NULL);
    seconds_a_byte = 8e-9 / strtod(argv[4], NULL);
    for (int port = 0; port < ports; port++)
        taps[port] = (struct pollfd){make_tap(port), POLLIN};
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) != 0)
        warn("the links must wait for a CPU, and will be slower than was asked");
    fclose(stdout);
    for (;;) {
        double wait = move_frames();
        wait -= now();
        ppoll(taps, (nfds_t)ports, &(struct timespec){0, wait > 0 ? (long)(1e9 * wait) : 0}, NULL);
        for (int port = 0; port < ports; port++)
            if (taps[port].revents & POLLIN)
                read_tap(port);
    }
}
