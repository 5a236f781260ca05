/* The rules of <onward/btl.h>. Rank 0 is the sender and its partner the receiver, unless both send.
 * For a transport that reaches only its own process, they are one and the same. */
#include "endpoint.h"

#include <pthread.h>

enum {
    FILL_BYTES = 32 << 20, /* a link that takes this much, or this many, has no limit to test */
    FILL_FRAGMENTS = 100000,
    FULL_PASSES = 40, /* a link is full when this many have made no room */
};

static bool is_sender(void)
{
    return part.rank == 0;
}

static bool is_receiver(void)
{
    return part.rank == (part.size > 1);
}

static struct peer *partner(struct endpoint *endpoint)
{
    return &endpoint->peers[endpoint->partner];
}

static atomic_size_t *mark(void)
{
    return &((struct btl_shared *)part.shared)->mark;
}

void greet(struct endpoint *endpoint, size_t count)
{
    for (int rank = 0; rank < part.size; rank++)
        if (rank != part.rank || btl->reaches(ONWARD_SAME_PROCESS, true))
            send_more(endpoint, rank, count);
    settle(endpoint);
}

bool fill(struct endpoint *endpoint, int rank)
{
    struct peer *peer = &endpoint->peers[rank];
    doing("sending to rank %d, which makes no call", rank);
    for (size_t bytes = 0, count = 0; bytes < FILL_BYTES && count < FILL_FRAGMENTS; count++) {
        bytes += endpoint->length_of(endpoint, peer->due);
        send_more(endpoint, rank, 1);
        for (int i = 0; i < FULL_PASSES && peer->taken < peer->due && rank != part.rank; i++)
            work(endpoint);
        if (peer->taken < peer->due)
            return true;
    }
    return false;
}

static size_t largest_length(const struct endpoint *endpoint, size_t number)
{
    return endpoint->largest - number % 2;
}

static void open_rule(void)
{
    struct endpoint *endpoint = endpoint_start(0);
    for (int i = 0; i < 10; i++)
        work(endpoint);
    endpoint_stop(endpoint);
}

static void address(void)
{
    struct btl_shared *shared = part.shared;
    struct endpoint *endpoint = endpoint_create(0);
    endpoint_open(endpoint);
    if (shared->lanes[0][part.rank].opened.address_length == 0)
        skip("it has no addresses");
    doing("calling connect() with an empty address");
    onward_fail(ONWARD_OK, "%s", "");
    if (btl->connect(endpoint->state, endpoint->partner, (struct onward_blob){"", 0},
                     &partner(endpoint)->link) >= 0)
        fail("connect() accepted an empty address");
    if (!*onward_last_error())
        fail("connect() gave an error without onward_fail()");
    endpoint_stop(endpoint);
}

static void order(void)
{
    struct endpoint *endpoint = endpoint_start(0);
    greet(endpoint, 10000);
    for (size_t burst = 1; burst < 20; burst++)
        greet(endpoint, burst);
    endpoint_stop(endpoint);
}

/* Every length up to a page and more; then those near each power of two and near the largest,
 * leaving room for a header of the transport's own. */
enum { EVERY_LENGTH = 4200, BELOW = 80, ABOVE = 2, WIDE = 128 << 10 };

static size_t boundary_length(const struct endpoint *endpoint, size_t number)
{
    if (number < EVERY_LENGTH && number <= endpoint->largest)
        return number;
    number -= endpoint->largest < EVERY_LENGTH ? endpoint->largest + 1 : EVERY_LENGTH;
    for (size_t edge = 8192; edge / 2 < endpoint->largest; edge *= 2) {
        size_t last = edge + ABOVE < endpoint->largest ? edge + ABOVE : endpoint->largest;
        size_t count = (edge > WIDE ? ABOVE : BELOW) + ABOVE + 1;
        if (number < count)
            return last - number;
        number -= count;
    }
    return 0;
}

static void try_sizes(struct endpoint *endpoint)
{
    endpoint->length_of = boundary_length;
    size_t count = 1;
    while (boundary_length(endpoint, count) > 0)
        count++;
    greet(endpoint, count + 1);
}

static void sizes(void)
{
    struct endpoint *endpoint = endpoint_start(0);
    try_sizes(endpoint);
    endpoint_stop(endpoint);
}

static void packed(void)
{
    if (!btl->send_packed)
        skip("it has no send_packed()");
    struct endpoint *endpoint = endpoint_start(0);
    endpoint->packed = true;
    try_sizes(endpoint);
    endpoint->length_of = largest_length;
    if (is_sender())
        fill(endpoint, endpoint->partner);
    meet(endpoint);
    endpoint_stop(endpoint);
}

static void mesh(void)
{
    struct endpoint *endpoint = endpoint_start(0);
    greet(endpoint, 2000);
    endpoint_stop(endpoint);
}

static void reply(void)
{
    struct endpoint *endpoint = endpoint_start(0);
    endpoint->reply = true;
    if (is_sender()) {
        send_more(endpoint, endpoint->partner, 40);
        doing("answering fragments from deliver()");
        while (partner(endpoint)->received < 2000)
            work(endpoint);
        endpoint->reply = false;
    }
    meet_working(endpoint);
    endpoint->reply = false;
    endpoint_stop(endpoint);
}

static void back_pressure(void)
{
    struct endpoint *endpoint = endpoint_start(0);
    bool refuses = false;
    greet(endpoint, 1);
    for (int round = 0; round < 4; round++) {
        if (round == 2)
            endpoint->length_of = largest_length;
        if (is_sender())
            refuses |= fill(endpoint, endpoint->partner);
        meet(endpoint);
        greet(endpoint, 3);
    }
    if (is_sender() && !refuses)
        skip("send() never answered ONWARD_AGAIN; all that it took arrived");
    endpoint_stop(endpoint);
}

/* The sender has stopped, and what it was promised must arrive. */
static void collect(struct endpoint *endpoint)
{
    if (is_sender())
        *mark() = partner(endpoint)->safe;
    if (is_receiver()) {
        doing("waiting for fragments that got ONWARD_OK or sent(), from a sender that has stopped");
        while (*mark() == 0 || partner(endpoint)->received < *mark())
            work(endpoint);
        *mark() = 0;
    }
    meet(endpoint);
}

static void hand_over(void)
{
    static const size_t bursts[] = {1, 1, 2, 3, 10, 100, 1000};
    struct endpoint *endpoint = endpoint_start(0);
    for (size_t i = 0; i < COUNT(bursts); i++) {
        if (is_sender()) {
            send_more(endpoint, endpoint->partner, bursts[i]);
            doing("waiting for send() to take %zu fragments, and for sent()", bursts[i]);
            while (partner(endpoint)->safe < partner(endpoint)->due)
                work(endpoint);
        }
        collect(endpoint);
    }
    for (int round = 0; round < 2; round++) {
        if (is_sender())
            fill(endpoint, endpoint->partner);
        meet(endpoint);
        collect(endpoint);
        settle(endpoint);
        endpoint->length_of = largest_length;
    }
    endpoint_stop(endpoint);
}

/* Every rule obeys the gate. This one names it when an arrival leaves it shut. */
static void gate(void)
{
    struct endpoint *endpoint = endpoint_start(0);
    if (!endpoint->gated)
        skip("it has no gate");
    for (size_t burst = 1, count = 1; burst <= 100; count += ++burst) {
        endpoint->impede = burst % 2 == 0;
        send_more(endpoint, endpoint->partner, burst);
        doing("waiting for the gate to open, with fragments to deliver or to report as sent%s",
              endpoint->impede ? ", after a poll that deliver() cut short" : "");
        while (partner(endpoint)->received < count || partner(endpoint)->safe < count)
            work(endpoint);
        settle(endpoint);
    }
    endpoint_stop(endpoint);
}

static struct endpoint *start_sleeper(void)
{
    if (btl->poll && !btl->arm)
        skip("it has no arm(), so each sleep is a short one");
    return endpoint_start(0);
}

static void doze_until_received(struct endpoint *endpoint, size_t count, const char *when)
{
    doing("asleep, although a fragment was sent %s", when);
    while (partner(endpoint)->received < count)
        doze(endpoint);
}

static void wake_arrival(void)
{
    struct endpoint *endpoint = start_sleeper();
    size_t count = 0;
    for (int round = 0; round < 3; round++) {
        count++;
        if (is_sender()) {
            nap(ASLEEP);
            send_more(endpoint, endpoint->partner, 1);
        }
        if (is_receiver())
            doze_until_received(endpoint, count, round ? "during the sleep" : "on a new link");
        settle(endpoint);
    }
    for (size_t burst = 1; burst <= 8; burst++) {
        count += burst;
        endpoint->impede = burst > 4;
        if (is_sender())
            send_more(endpoint, endpoint->partner, burst);
        meet(endpoint);
        if (is_receiver())
            doze_until_received(endpoint, count,
                                endpoint->impede ? "before a poll that deliver() cut short"
                                                 : "between the last poll and arm()");
        settle(endpoint);
    }
    endpoint_stop(endpoint);
}

static void wake_race(void)
{
    struct endpoint *endpoint = start_sleeper();
    for (size_t round = 0; round < 1000; round++) {
        if (!is_sender())
            doze_until_received(endpoint, round + 1, "as it fell asleep");
        dither(2 * round + is_sender());
        send_more(endpoint, endpoint->partner, 1);
        dither(~(2 * round + is_sender()));
        if (is_sender())
            doze_until_received(endpoint, round + 1, "as it fell asleep");
    }
    endpoint_stop(endpoint);
}

static void wake_room(void)
{
    struct endpoint *endpoint = start_sleeper();
    greet(endpoint, 1);
    for (int round = 0; round < 4; round++) {
        bool early = round % 2; /* the room is made before the sender arms */
        if (round == 2)
            endpoint->length_of = largest_length;
        if (is_sender())
            fill(endpoint, endpoint->partner);
        meet(endpoint);
        if (early)
            collect(endpoint);
        if (is_sender()) {
            partner(endpoint)->due += partner(endpoint)->taken < partner(endpoint)->due ? 50 : 0;
            doing("asleep with fragments refused or queued, although room was made %s",
                  early ? "before arm()" : "during the sleep");
            while (partner(endpoint)->safe < partner(endpoint)->due)
                doze(endpoint);
        } else {
            nap(ASLEEP);
        }
        settle(endpoint);
    }
    endpoint_stop(endpoint);
}

static void rest(void)
{
    struct endpoint *endpoint = start_sleeper();
    for (int round = 0; round < 3; round++) {
        doing("trying to sleep with no work: arm() refuses, or a watched descriptor stays ready");
        while (!would_sleep(endpoint))
            work(endpoint);
        meet(endpoint);
        send_more(endpoint, endpoint->partner, 500);
        settle(endpoint);
    }
    endpoint_stop(endpoint);
}

/* One way at a time, and the sender makes no call once it has its bulk_done(). */
static void transfer_each(struct endpoint *endpoint, void (*wait)(struct endpoint *endpoint))
{
    static const size_t lengths[] = {1,     63,     4096,   4097,          32767,
                                     65536, 131073, 524288, (1 << 20) + 1, (12 << 20) + 5};
    bool accepted = false;
    if (!btl->bulk_send)
        skip("it has no bulk path");
    greet(endpoint, 1);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        int from = (int)i % part.size;
        accepted |= transfer_start(endpoint, from, (from + 1) % part.size, lengths[i]);
        doing("%s until bulk_done() for %zu bytes that it %s", wait == doze ? "asleep" : "polling",
              lengths[i], part.rank == from ? "sends" : "receives");
        while (transferring(endpoint))
            wait(endpoint);
        if (part.rank == from)
            meet(endpoint);
        else
            meet_working(endpoint);
        settle(endpoint);
        transfers_free(endpoint);
    }
    if (!accepted)
        skip("bulk_receive() always asked for fragments instead");
}

static void bulk(void)
{
    struct endpoint *endpoint = endpoint_start(0);
    transfer_each(endpoint, work);
    endpoint->unpacking = btl->traits & ONWARD_BTL_UNPACKS;
    if (endpoint->unpacking)
        transfer_each(endpoint, work);
    endpoint->unpacking = false;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < TRANSFERS_MAX; i++) {
            int from = round == 0 ? 0 : i % part.size;
            transfer_start(endpoint, from, (from + 1) % part.size,
                           1 + scramble(endpoint->next_id) % (1 << 20));
        }
        greet(endpoint, 200);
        transfers_free(endpoint);
    }
    endpoint_stop(endpoint);
}

/* Pipelined fragments are like any others, so only the bulk path has more to show. */
static void pipeline(void)
{
    if (!btl->pipeline || part.size < 2)
        skip("it pipelines nothing");
    struct endpoint *endpoint = endpoint_start(0);
    struct btl_shared *shared = part.shared;
    greet(endpoint, 1);
    for (size_t length = ONWARD_BTL_PIPELINE_MIN; length <= ONWARD_BTL_PIPELINE_MAX; length *= 2) {
        if (part.rank == 0)
            shared->mark = btl->pipeline(endpoint->peers[1].link, length, 0);
        meet(endpoint);
        size_t piece = shared->mark;
        bool by_bulk = piece > shared->lanes[0][0].opened.max_payload;
        if ((piece > 0 && piece < ONWARD_BTL_FRAGMENT_MIN) || (by_bulk && !btl->bulk_send))
            fail("pipeline() asked for pieces of %zu bytes, which it cannot have", piece);
        if (by_bulk)
            transfer_pipeline(endpoint, length);
        doing("polling until bulk_done() for %zu pipelined bytes", length);
        while (transferring(endpoint))
            work(endpoint);
        settle(endpoint);
        transfers_free(endpoint);
    }
    endpoint_stop(endpoint);
}

static void wake_bulk(void)
{
    struct endpoint *endpoint = start_sleeper();
    transfer_each(endpoint, doze);
    endpoint_stop(endpoint);
}

static void *traffic(void *endpoint)
{
    greet(endpoint, 2000);
    return NULL;
}

static void threads(void)
{
    struct endpoint *endpoints[LANES_MAX];
    pthread_t workers[LANES_MAX];
    for (int lane = 0; lane < LANES_MAX; lane++)
        endpoints[lane] = endpoint_start(lane);
    for (int lane = 0; lane < LANES_MAX; lane++)
        if (pthread_create(&workers[lane], NULL, traffic, endpoints[lane]) != 0)
            fail("onward-check cannot start a thread");
    for (int lane = 0; lane < LANES_MAX; lane++)
        pthread_join(workers[lane], NULL);
    /* Those that are left outlive each close(). */
    for (int lane = 0; lane < LANES_MAX; lane++) {
        greet(endpoints[lane], 10);
        endpoint_stop(endpoints[lane]);
    }
}

static void exercise(struct endpoint *endpoint)
{
    endpoint_open(endpoint);
    endpoint_connect(endpoint);
    greet(endpoint, 1);
    if (btl->bulk_send)
        transfer_start(endpoint, 0, part.size - 1, 1 << 20);
    greet(endpoint, 200);
}

static void close_rule(void)
{
    /* What the first round leaves is a library's own, kept once for the process. */
    struct endpoint *endpoint = endpoint_create(0);
    exercise(endpoint);
    endpoint_stop(endpoint);

    struct census before;
    endpoint = endpoint_create(1);
    census_take(&before);
    exercise(endpoint);
    endpoint_close(endpoint);
    expect_no_leak(&before, "close()");
    unload();
    doing("running passes after close() and unloading, which is safe once its callbacks are gone");
    for (int i = 0; i < 2 * FULL_PASSES; i++)
        work(endpoint);
    would_sleep(endpoint);
    endpoint_destroy(endpoint);
}

static void manners(void)
{
    struct census before;
    struct endpoint *endpoint = endpoint_create(0);
    census_take(&before);
    exercise(endpoint);
    expect_manners(&before, "the transport");
    endpoint_stop(endpoint);
    expect_manners(&before, "close()");
}

static void exec_rule(void)
{
    struct census before;
    struct endpoint *endpoint = endpoint_create(0);
    census_take(&before);
    exercise(endpoint);
    expect_close_on_exec(&before);
    endpoint_stop(endpoint);
}

const struct suite btl_suite = {
    .framework = &onward_btl_framework,
    .prepare = prepare_transport,
    .shared_size = sizeof(struct btl_shared),
    .may_be_layered = true,
    .rules =
        (const struct rule[]){
            {"load", NULL, 1, "Loading changes nothing, and the table is whole"},
            {"open", open_rule, 2, "Endpoints open, connect and close unused"},
            {"address", address, 2, "An empty address is refused, with a reason"},
            {"order", order, 2, "Fragments arrive once, whole and in order"},
            {"sizes", sizes, 2, "So they do at every size boundary and alignment"},
            {"mesh", mesh, 4, "So they do among four ranks that all start at once"},
            {"reply", reply, 2, "deliver() may send, and keeps its payload"},
            {"back-pressure", back_pressure, 2,
             "A full link refuses whole fragments, and recovers"},
            {"packed", packed, 2, "send_packed() does as send() does, and packs once"},
            {"hand-over", hand_over, 2, "After ONWARD_OK or sent(), no further call is needed"},
            {"gate", gate, 2, "The gate is open whenever poll() has work"},
            {"wake-arrival", wake_arrival, 2, "An arrival ends or prevents a sleep"},
            {"wake-race", wake_race, 2, "So it does at any moment of falling asleep"},
            {"wake-room", wake_room, 2, "So do room on a full link, and queued fragments"},
            {"rest", rest, 2, "An endpoint with no work can sleep"},
            {"bulk", bulk, 2, "Bulk data arrives whole, alone and among other traffic"},
            {"pipeline", pipeline, 2,
             "Bulk data that waits for no answer keeps behind its fragment"},
            {"wake-bulk", wake_bulk, 2, "Bulk transfers finish between sleepers"},
            {"put", put_rule, 2, "A put is whole at the target when it is done, asleep or not"},
            {"get", get_rule, 2, "So is a get at the origin"},
            {"disconnect", disconnect_rule, 3,
             "Nothing of a disconnected peer is touched or reported"},
            {"dead-peer", dead_peer, 3, "A peer's death harms no other link"},
            {"lost-peer", lost_peer, 3, "A peer's death is noticed"},
            {"threads", threads, 2, "Endpoints on different threads keep apart"},
            {"close", close_rule, 2, "No descriptor, thread, mapping or callback is left"},
            {"manners", manners, 2, "Signals and standard output are left alone"},
            {"exec", exec_rule, 2, "Its descriptors are close-on-exec"},
            {0},
        },
};
