#include "endpoint.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    PAYLOAD_CAP = 4 << 20,
    NOISE = 65521, /* a prime, so that misplaced data does not look right */
    NEARBY = 4096, /* how far to look for a misplaced fragment's true number */
    SPINS = 20,
    NAP = 50 * ONWARD_MICROSECOND,
};

const struct onward_btl *btl;
static bool far; /* the transport serves only other hosts, so each rank is said to have its own */
static uint8_t noise[NOISE];
static _Thread_local const struct endpoint *in_pass;

/* What fragments hold */

void paint(uint8_t *data, size_t length, uint64_t seed)
{
    for (size_t from = scramble(seed) % NOISE, piece; length > 0; from = 0) {
        piece = length < NOISE - from ? length : NOISE - from;
        memcpy(data, noise + from, piece);
        data += piece, length -= piece;
    }
}

bool painted(const uint8_t *data, size_t length, uint64_t seed)
{
    for (size_t from = scramble(seed) % NOISE, piece; length > 0; from = 0) {
        piece = length < NOISE - from ? length : NOISE - from;
        if (memcmp(data, noise + from, piece) != 0)
            return false;
        data += piece, length -= piece;
    }
    return true;
}

static uint64_t seed_of(const struct endpoint *endpoint, int from, int to, size_t number)
{
    return number << 12 | (uint64_t)(endpoint->setup.context_id << 8 | from << 4 | to);
}

/* Two are all zeros and all ones, which a transport might have kept for itself. */
static struct onward_header header_of(uint64_t seed)
{
    uint64_t number = seed >> 12;
    if (number == 10 || number == 20)
        return (struct onward_header){{number == 10 ? 0 : ~0ULL, number == 10 ? 0 : ~0ULL}};
    return (struct onward_header){{scramble(seed), scramble(~seed)}};
}

static bool has_header(struct onward_header header, uint64_t seed)
{
    struct onward_header due = header_of(seed);
    return header.words[0] == due.words[0] && header.words[1] == due.words[1];
}

/* Mostly small, as real traffic is. */
static size_t mixed_length(const struct endpoint *endpoint, size_t number)
{
    uint64_t random = scramble(number);
    size_t limit = number % 64 == 63 ? endpoint->largest : number % 4 == 3 ? 1024 : 64;
    return random % ((limit < 65536 ? limit : 65536) + 1);
}

/* Sending */

void refused(struct endpoint *endpoint, int peer, const char *operation, int status)
{
    if (status > 0)
        fail("%s returned %d, which means nothing", operation, status);
    if (!endpoint->peers[peer].mortal)
        must(status, operation);
    if (!*onward_last_error())
        fail("%s gave an error without onward_fail()", operation);
    endpoint->peers[peer].lost = true;
}

/* What pack() should be asked for. */
struct packing {
    const uint8_t *payload;
    size_t offset, length, calls;
};

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    struct packing *packing = from->state;
    if (offset != packing->offset || length != packing->length || packing->calls++ > 0)
        fail("send_packed() must call pack() once, for the bytes that it was given");
    memcpy(piece, packing->payload, length);
}

static int send_packed(void *link, struct onward_header header, const void *payload, size_t length,
                       unsigned flags)
{
    static const struct onward_layout layout = {.pack = pack};
    struct packing packing = {payload, header.words[0] % 1000 * ONWARD_PIECE_ALIGNMENT, length, 0};
    struct onward_buffer buffer = {NULL, packing.offset + length + 1, &layout, &packing};
    int status = btl->send_packed(link, header, &buffer, packing.offset, length, flags);
    if (status == ONWARD_AGAIN && packing.calls > 0)
        fail("send_packed() packed a fragment that it did not take");
    return status;
}

static bool send_next(struct endpoint *endpoint, int rank)
{
    struct peer *peer = &endpoint->peers[rank];
    uint64_t seed = seed_of(endpoint, part.rank, rank, peer->taken);
    size_t length = endpoint->length_of(endpoint, peer->taken);
    unsigned flags = scramble(seed) % 4 ? ONWARD_BTL_MAY_GATHER : 0;
    /* Payloads end where the buffer does, so they start at every alignment. */
    uint8_t *payload = endpoint->scratch + endpoint->largest - length;
    paint(payload, length, seed);
    bool packed = endpoint->packed && length > 0 && scramble(seed) % 5 != 0;
    endpoint->operation = packed ? "send_packed()" : "send()";
    int status = (packed ? send_packed : btl->send)(peer->link, header_of(seed),
                                                    length ? payload : NULL, length, flags);
    endpoint->operation = NULL;
    memset(payload, 0, length);

    if (status == ONWARD_OK)
        peer->safe = ++peer->taken;
    else if (status == ONWARD_BTL_QUEUED)
        peer->taken++, peer->queued++;
    else if (status != ONWARD_AGAIN)
        refused(endpoint, rank, "send()", status);
    return status >= 0;
}

void send_more(struct endpoint *endpoint, int rank, size_t count)
{
    struct peer *peer = &endpoint->peers[rank];
    peer->due += count;
    while (peer->taken < peer->due && !peer->lost && send_next(endpoint, rank))
        headway();
}

/* The transport's calls */

struct peer *upcall(struct endpoint *endpoint, const char *name, int peer)
{
    if (endpoint->operation)
        fail("%s was called from %s; only poll() and callbacks may", name, endpoint->operation);
    if (in_pass != endpoint)
        fail("%s was called outside a pass of the endpoint's context", name);
    if (endpoint->closed)
        fail("%s was called after close()", name);
    if (peer < 0 || peer >= part.size)
        fail("%s named rank %d, in a job of %d", name, peer, part.size);
    if (endpoint->peers[peer].disconnected && btl->disconnect)
        fail("%s named rank %d after disconnect()", name, peer);
    endpoint->upcalls++;
    return &endpoint->peers[peer];
}

static _Noreturn void fail_stray(const struct endpoint *endpoint, int from, size_t due,
                                 struct onward_header header)
{
    for (size_t number = due > NEARBY ? due - NEARBY : 0; number < due + NEARBY; number++)
        if (has_header(header, seed_of(endpoint, from, part.rank, number)))
            fail("fragment %zu from rank %d came when %zu was due: %s", number, from, due,
                 number < due ? "it came twice" : "one was dropped or overtaken");
    fail("fragment %zu from rank %d has a changed header, or another link's", due, from);
}

static bool deliver(void *owner, int from, struct onward_header header, const void *payload,
                    size_t length)
{
    struct endpoint *endpoint = owner;
    struct btl_shared *shared = part.shared;
    size_t number = upcall(endpoint, "deliver()", from)->received++;
    uint64_t seed = seed_of(endpoint, from, part.rank, number);
    if (!has_header(header, seed))
        fail_stray(endpoint, from, number, header);
    if (length != endpoint->length_of(endpoint, number))
        fail("a payload of %zu bytes arrived as %zu", endpoint->length_of(endpoint, number),
             length);
    if (endpoint->reply)
        send_more(endpoint, from, 1);
    if (endpoint->announced)
        transfer_announced(endpoint);
    if (!painted(payload, length, seed))
        fail("fragment %zu from rank %d, of %zu bytes, has wrong data%s", number, from, length,
             endpoint->reply ? " after a send() from deliver()" : "");
    shared->lanes[endpoint->setup.context_id][part.rank].received[from] = number + 1;
    headway();
    return !endpoint->impede && scramble(seed) % 16 != 0;
}

static void sent(void *owner, int rank, size_t count)
{
    struct peer *peer = upcall(owner, "sent()", rank);
    if (count > peer->queued)
        fail("sent() reported %zu fragments, with %zu queued", count, peer->queued);
    peer->queued -= count;
    if (peer->safe < peer->taken - peer->queued)
        peer->safe = peer->taken - peer->queued;
}

static void lost(void *owner, int rank, const char *why)
{
    struct peer *peer = upcall(owner, "lost()", rank);
    if (!why || !*why)
        fail("lost() gave no reason");
    if (!peer->mortal)
        fail("rank %d, which is alive, was reported lost: %s", rank, why);
    peer->lost = true;
}

/* Passes */

static int on_poll(onward_callback *self, void *argument)
{
    (void)self;
    struct endpoint *endpoint = argument;
    enum onward_direction direction = ONWARD_POLL_RECEIVE;
    for (const struct peer *peer = endpoint->peers; peer < endpoint->peers + part.size; peer++)
        if (!peer->lost && peer->safe < peer->due)
            direction = ONWARD_POLL_SEND;
    return btl->poll ? btl->poll(endpoint->state, direction) : 0;
}

static int on_arm(void *argument)
{
    struct endpoint *endpoint = argument;
    endpoint->operation = "arm()";
    int answer = btl->arm(endpoint->state);
    endpoint->operation = NULL;
    if (answer != ONWARD_AGAIN)
        must(answer, "arm()");
    return answer;
}

int pass(struct endpoint *endpoint)
{
    unsigned long upcalls = endpoint->upcalls;
    in_pass = endpoint;
    int events = onward_progress(endpoint->setup.context);
    in_pass = NULL;
    must(events, "poll() or a callback");
    if (events == 0 && endpoint->upcalls != upcalls)
        fail("poll() or a callback called the framework, yet counted no event");
    return events;
}

static void pass_and_send(struct endpoint *endpoint)
{
    endpoint->idle_passes = pass(endpoint) ? 0 : endpoint->idle_passes + 1;
    for (int rank = 0; rank < part.size; rank++)
        send_more(endpoint, rank, 0);
}

void work(struct endpoint *endpoint)
{
    if (endpoint->idle_passes > SPINS)
        nap(NAP);
    onward_loop_add_users(endpoint->setup.context, 1);
    pass_and_send(endpoint);
    onward_loop_add_users(endpoint->setup.context, -1);
}

static bool arm(struct endpoint *endpoint)
{
    in_pass = endpoint;
    int status = onward_context_arm(endpoint->setup.context);
    in_pass = NULL;
    if (status != ONWARD_AGAIN)
        must(status, "arming");
    return status == ONWARD_OK;
}

static bool woken(const struct endpoint *endpoint, int milliseconds)
{
    struct pollfd context = {.fd = onward_context_fd(endpoint->setup.context), .events = POLLIN};
    return poll(&context, 1, milliseconds) != 0;
}

bool would_sleep(struct endpoint *endpoint)
{
    return arm(endpoint) && !woken(endpoint, 0);
}

void doze(struct endpoint *endpoint)
{
    unsigned long upcalls = endpoint->upcalls;
    if (arm(endpoint) && endpoint->upcalls == upcalls)
        woken(endpoint, -1);
    else if (endpoint->idle_passes > SPINS)
        nap(NAP);
    pass_and_send(endpoint);
}

void meet(struct endpoint *endpoint)
{
    doing("waiting for the others, making no call");
    arrive(endpoint->setup.context_id);
    while (!all_arrived(endpoint->setup.context_id))
        nap(NAP);
}

void meet_working(struct endpoint *endpoint)
{
    doing("polling until the others finish");
    arrive(endpoint->setup.context_id);
    while (!all_arrived(endpoint->setup.context_id))
        work(endpoint);
}

void settle(struct endpoint *endpoint)
{
    struct btl_shared *shared = part.shared;
    for (int rank = 0; rank < part.size; rank++) {
        const struct peer *peer = &endpoint->peers[rank];
        doing("waiting for rank %d to receive %zu fragments", rank, peer->due);
        while (!peer->lost &&
               shared->lanes[endpoint->setup.context_id][rank].received[part.rank] < peer->due)
            work(endpoint);
        doing("waiting for sent() to report %zu queued fragments, which arrived", peer->queued);
        while (!peer->lost && peer->queued > 0)
            work(endpoint);
    }
    doing("waiting for bulk_done()");
    while (transferring(endpoint))
        work(endpoint);
    meet_working(endpoint);
    meet(endpoint);
}

/* Start and end */

void prepare_transport(const void *operations)
{
    static struct onward_btl table; /* an older component's is shorter */
    size_t size = *(const size_t *)operations;
    btl = memcpy(&table, operations, size < sizeof table ? size : sizeof table);
    if (!btl->reaches || !btl->open || !btl->connect || !btl->send || !btl->close)
        fail("reaches(), open(), connect(), send() and close() are all required");
    if (!btl->bulk_send != !btl->bulk_receive || (btl->bulk_send && !btl->disconnect))
        fail("a bulk path needs bulk_send(), bulk_receive() and disconnect()");
    doing("calling reaches()");
    bool near = btl->reaches(ONWARD_SAME_HOST, true);
    far = !near && btl->reaches(ONWARD_OTHER_HOST, true);
    if (!near && !far) {
        if (!btl->reaches(ONWARD_SAME_PROCESS, true))
            fail("reaches() is false at every distance, even when the user names it");
        part.size = 1;
    }
    for (size_t at = 0; at < NOISE; at++)
        noise[at] = (uint8_t)(scramble(at) >> 24);
}

static struct endpoint *joining;

static void meet_joining(void)
{
    for (arrive(0); !all_arrived(0); nap(NAP))
        onward_progress(joining->setup.context);
}

static int exchange(struct onward_blob mine, struct onward_blob *all)
{
    struct btl_shared *shared = part.shared;
    meet_joining(); /* the last exchange has been read */
    shared->blobs[part.rank].length = mine.length;
    memcpy(shared->blobs[part.rank].data, mine.data, mine.length);
    meet_joining();
    for (int rank = 0; rank < part.size; rank++)
        all[rank] = (struct onward_blob){shared->blobs[rank].data, shared->blobs[rank].length};
    return ONWARD_OK;
}

/* As in a job, a transport may use <onward/segment.h>. */
static void join_host(struct endpoint *endpoint)
{
    static const struct onward_boot boot = {.size = sizeof boot, .exchange = exchange};
    onward_context *context = endpoint->setup.context;
    doing("joining the host");
    prctl(PR_SET_PTRACER, (unsigned long)getppid(), 0, 0, 0);
    joining = endpoint;
    onward_loop_add_users(context, 1);
    must(onward_host_join(context, part.rank, part.size, endpoint->hosts, &boot),
         "joining the host");
    onward_loop_add_users(context, -1);
}

struct endpoint *endpoint_create(int lane)
{
    struct btl_shared *shared = part.shared;
    struct endpoint *endpoint = allocate(sizeof *endpoint);
    endpoint->setup = (struct onward_btl_setup){
        .rank = part.rank,
        .size = part.size,
        .context_id = lane,
        .hosts = endpoint->hosts,
        .crowded = part.size > 2,
        .verbose = onward_framework_verbosity(part.framework) > 0,
        .owner = endpoint,
        .deliver = deliver,
        .sent = sent,
        .bulk_done = transfer_done,
        .lost = lost,
    };
    for (int rank = 0; rank < part.size; rank++)
        endpoint->hosts[rank] = far ? rank : 0;
    endpoint->partner = part.rank == 0 && part.size > 1;
    endpoint->length_of = mixed_length;

    doing("making a context");
    must(onward_context_create(ONWARD_THREAD_SINGLE, &endpoint->setup.context), "making a context");
    /* The rules decide when passes run, so helpers, if there are any, must not. */
    onward_async_pause(endpoint->setup.context);
    onward_context_set_yield(endpoint->setup.context, false);

    if (lane == 0)
        join_host(endpoint);
    if (part.rank == 0 && lane == 0 && getrandom(shared->secret, ONWARD_BTL_SECRET, 0) < 0)
        must(onward_fail_errno("getrandom"), "making a secret");
    meet(endpoint);
    memcpy(endpoint->setup.secret, shared->secret, ONWARD_BTL_SECRET);
    return endpoint;
}

void endpoint_open(struct endpoint *endpoint)
{
    struct btl_shared *shared = part.shared;
    struct onward_btl_endpoint opened = {0};
    doing("calling open()");
    endpoint->operation = "open()";
    must(btl->open(&endpoint->setup, true, &opened), "open()");
    endpoint->operation = NULL;
    if (opened.max_payload < ONWARD_BTL_FRAGMENT_MIN)
        fail("max_payload is %zu, below ONWARD_BTL_FRAGMENT_MIN", opened.max_payload);
    if (opened.address_length > ONWARD_BTL_ADDRESS_MAX)
        fail("address_length is %zu, above ONWARD_BTL_ADDRESS_MAX", opened.address_length);
    if (opened.gate && !opened.gate->word)
        fail("the gate has no word");
    endpoint->state = opened.state;
    endpoint->gated = opened.gate;
    endpoint->largest = opened.max_payload < PAYLOAD_CAP ? opened.max_payload : PAYLOAD_CAP;
    endpoint->scratch = allocate(endpoint->largest);
    shared->lanes[endpoint->setup.context_id][part.rank].opened = opened;

    struct onward_callback_spec spec = {.poll = on_poll,
                                        .arm = btl->arm ? on_arm : NULL,
                                        .argument = endpoint,
                                        .gate = opened.gate,
                                        .passive = true};
    if (btl->poll || btl->arm)
        must(onward_callback_add(endpoint->setup.context, &spec, &endpoint->callback),
             "adding a callback");
    meet(endpoint);
}

void endpoint_connect(struct endpoint *endpoint)
{
    struct btl_shared *shared = part.shared;
    for (int rank = 0; rank < part.size; rank++) {
        if (rank == part.rank && !btl->reaches(ONWARD_SAME_PROCESS, true))
            continue;
        const struct onward_btl_endpoint *theirs =
            &shared->lanes[endpoint->setup.context_id][rank].opened;
        uint8_t *copy = allocate(1 + theirs->address_length); /* to misalign it */
        memcpy(copy + 1, theirs->address, theirs->address_length);
        doing("calling connect() for rank %d, which makes no call", rank);
        endpoint->operation = "connect()";
        must(btl->connect(endpoint->state, rank,
                          (struct onward_blob){copy + 1, theirs->address_length},
                          &endpoint->peers[rank].link),
             "connect()");
        endpoint->operation = NULL;
        explicit_bzero(copy, 1 + theirs->address_length);
        free(copy);
    }
    meet(endpoint);
}

struct endpoint *endpoint_start(int lane)
{
    struct endpoint *endpoint = endpoint_create(lane);
    endpoint_open(endpoint);
    endpoint_connect(endpoint);
    return endpoint;
}

void disconnect(struct endpoint *endpoint, int rank)
{
    struct peer *peer = &endpoint->peers[rank];
    doing("calling let_go() until it is done");
    endpoint->operation = "let_go()";
    while (btl->let_go && btl->let_go(peer->link) == ONWARD_AGAIN)
        usleep(1000);
    doing("calling disconnect()");
    endpoint->operation = "disconnect()";
    if (btl->disconnect)
        btl->disconnect(peer->link);
    endpoint->operation = NULL;
    peer->lost = peer->disconnected = true;
    transfers_forget(endpoint, rank);
}

void endpoint_close(struct endpoint *endpoint)
{
    doing("calling close()");
    onward_callback_remove(endpoint->callback);
    endpoint->operation = "close()";
    btl->close(endpoint->state);
    endpoint->operation = NULL;
    endpoint->closed = true;
    memset(endpoint->peers, 0, sizeof endpoint->peers);
    meet(endpoint);
}

void endpoint_destroy(struct endpoint *endpoint)
{
    doing("destroying the context");
    onward_context_destroy(endpoint->setup.context);
    transfers_free(endpoint);
    free(endpoint->scratch);
    free(endpoint);
}

void endpoint_stop(struct endpoint *endpoint)
{
    settle(endpoint);
    endpoint_close(endpoint);
    endpoint_destroy(endpoint);
}
