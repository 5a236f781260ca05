/* Segments, onward_alloc(), doorbells and kernel copies, between real ranks. */
#include "support/support.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 100000 };

static void share_one(onward_group *world, int maker, struct onward_segment *segment)
{
    struct onward_segment_name name;
    *segment = (struct onward_segment){0};
    if (onward_group_rank(world) == maker) {
        assert_ok(onward_segment_create(LENGTH, segment));
        paint(segment->base, LENGTH, (uint64_t)maker);
        name = segment->name;
    }
    assert_ok(onward_broadcast(world, &name, sizeof name, maker));
    if (onward_group_rank(world) != maker)
        assert_ok(onward_segment_map(&name, segment));
    assert_painted(segment->base, LENGTH, (uint64_t)maker);
    assert_ok(onward_barrier(world));
}

static void a_segment_lasts_until_its_last_unmapping(onward_group *world)
{
    struct onward_segment segment, next;
    int rank = onward_group_rank(world);
    share_one(world, 1, &segment);
    struct onward_segment_name name = segment.name;
    if (rank == 1) {
        onward_segment_unmap(&segment);
        assert_ok(onward_segment_create(LENGTH, &next));
        memset(next.base, 1, LENGTH);
        onward_segment_unmap(&next);
    }
    assert_ok(onward_barrier(world));
    if (rank != 1)
        assert_painted(segment.base, LENGTH, 1);
    onward_segment_unmap(&segment);
    assert_ok(onward_barrier(world));
    if (rank == 1) {
        assert_ok(onward_segment_create(LENGTH, &next));
        assert_int_equal(next.name.offset, name.offset);
        for (size_t i = 0; i < LENGTH; i++)
            assert_int_equal(((char *)next.base)[i], 0);
    }
    assert_ok(onward_barrier(world));
    assert_int_equal(onward_segment_map(&name, &segment), ONWARD_ERR_NOT_FOUND);
}

static void a_wrong_name_is_refused(onward_group *world)
{
    struct onward_segment segment, other;
    share_one(world, 0, &segment);
    struct onward_segment_name wrong[] = {segment.name, segment.name, segment.name, segment.name};
    wrong[0].length *= 2;
    wrong[1].length = UINT64_MAX;
    wrong[2].offset = UINT64_C(1) << 62;
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(onward_segment_map(&wrong[i], &other), ONWARD_ERR_NOT_FOUND);
    wrong[3].file += 2;
    assert_int_equal(onward_segment_map(&wrong[3], &other), ONWARD_ERR_UNREACHABLE);
    assert_int_equal(onward_segment_create(SIZE_MAX, &other), ONWARD_ERR_MEMORY);
}

static void a_stopped_maker_is_not_needed(onward_group *world)
{
    struct onward_segment segment;
    struct {
        struct onward_segment_name name;
        pid_t pid;
    } maker = {.pid = getpid()};
    assert_ok(onward_segment_create(LENGTH, &segment));
    paint(segment.base, LENGTH, (uint64_t)onward_group_rank(world));
    maker.name = segment.name;
    assert_ok(onward_broadcast(world, &maker, sizeof maker, 0));
    if (onward_group_rank(world) == 1) {
        kill(maker.pid, SIGSTOP);
        assert_ok(onward_segment_map(&maker.name, &segment));
        assert_painted(segment.base, LENGTH, 0);
        kill(maker.pid, SIGCONT);
    }
}

static void blocks_are_apart_and_shared(onward_group *world)
{
    enum { BLOCKS = 400 };
    static void *blocks[BLOCKS];
    static size_t lengths[BLOCKS];
    uint64_t seed = 5;
    for (int step = 0; step < 4 * BLOCKS; step++) {
        size_t i = step < BLOCKS ? (size_t)step : random_next(&seed) % BLOCKS;
        assert_painted(blocks[i], lengths[i], i);
        assert_ok(onward_free(blocks[i]));
        lengths[i] = random_next(&seed) % 600000 >> random_next(&seed) % 20;
        size_t alignment = (size_t)1 << (step % 4 ? 0 : random_next(&seed) % 22);
        assert_ok(onward_alloc_aligned(lengths[i], alignment, &blocks[i]));
        assert_int_equal((uintptr_t)blocks[i] % 64 + (uintptr_t)blocks[i] % alignment, 0);
        paint(blocks[i], lengths[i], i);
    }
    for (size_t i = 0; i < BLOCKS; i += 20) {
        struct {
            struct onward_segment_name name;
            size_t offset;
        } found;
        struct onward_segment segment;
        assert_true(onward_segment_find(blocks[i], lengths[i], &found.name, &found.offset));
        assert_ok(onward_broadcast(world, &found, sizeof found, 0));
        assert_ok(onward_segment_map(&found.name, &segment));
        assert_painted((char *)segment.base + found.offset, lengths[i], i);
        onward_segment_unmap(&segment);
        assert_false(onward_segment_find(blocks[i], 1 << 30, &found.name, &found.offset));
        assert_false(onward_segment_find(&seed, 1, &found.name, &found.offset));
    }
    assert_ok(onward_barrier(world));
    assert_int_equal(onward_free((char *)blocks[0] + 1), ONWARD_ERR_ARGUMENT);
    for (size_t i = 0; i < BLOCKS; i++)
        assert_ok(onward_free(blocks[i]));
    assert_int_equal(onward_free(blocks[0]), ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_alloc((size_t)1 << 60, &blocks[0]), ONWARD_ERR_MEMORY);
}

static void blocks_outlive_the_job_and_a_child(onward_group *world)
{
    void *early, *small, *large, *childs;
    assert_ok(onward_alloc(100, &early));
    assert_ok(onward_init(0, &world));
    assert_ok(onward_alloc(100, &small));
    assert_ok(onward_alloc(1 << 20, &large));
    paint(large, 1 << 20, 3);
    if (fork() == 0) {
        bool right = onward_free(large) == ONWARD_OK && onward_free(small) == ONWARD_OK &&
                     onward_alloc(100, &childs) == ONWARD_OK && childs != small;
        _exit(!right);
    }
    int status;
    assert_true(wait(&status) > 0 && status == 0);
    assert_ok(onward_finalize());
    assert_painted(large, 1 << 20, 3);
    assert_ok(onward_free(early));
    assert_ok(onward_free(small));
    assert_ok(onward_free(large));
}

static bool is_rung(onward_context *context)
{
    return poll(&(struct pollfd){.fd = onward_context_fd(context), .events = POLLIN}, 1, 0) > 0;
}

/* Far more rings than one socket can have outstanding come first, and nobody takes them. */
static void no_ring_is_lost(onward_group *world)
{
    enum { DEAF = 80 };
    onward_context *contexts[2];
    onward_doorbell *doorbells[DEAF + 1];
    uint64_t names[DEAF + 1];
    (void)world;
    for (size_t i = 0; i < 2; i++)
        assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &contexts[i]));
    for (size_t i = 0; i <= DEAF; i++)
        assert_ok(onward_doorbell_open(contexts[i == DEAF], &doorbells[i], &names[i]));
    for (size_t i = 0; i < 20 * (size_t)DEAF; i++)
        onward_doorbell_ring(doorbells[0], names[i % DEAF]);
    assert_ok(onward_context_arm(contexts[1]));
    assert_false(is_rung(contexts[1]));
    onward_doorbell_ring(doorbells[0], names[DEAF]);
    assert_true(is_rung(contexts[1]));
    assert_ok(onward_progress(contexts[1]));
    assert_false(is_rung(contexts[1]));
    for (size_t i = 0; i <= DEAF; i++)
        onward_doorbell_close(doorbells[i]);
    for (size_t i = 0; i < 2; i++)
        onward_context_destroy(contexts[i]);
}

static void the_kernel_copies_any_number_of_pieces(onward_group *world)
{
    enum { PIECES = 2500, PIECE = LENGTH / PIECES };
    static char mine[LENGTH], copy[LENGTH];
    static struct iovec pieces[PIECES];
    int rank = onward_group_rank(world), peer = 1 - rank;
    uint64_t places[2][2], here[] = {(uintptr_t)mine, (uintptr_t)copy};
    paint(mine, LENGTH, (uint64_t)rank);
    assert_ok(onward_allgather(world, here, places, sizeof here));
    int reached = onward_kernel_reaches(peer);
    assert_ok(onward_allreduce(world, &reached, &reached, 1, ONWARD_INT32, ONWARD_MIN));
    if (!reached) {
        assert_int_equal(onward_kernel_read(peer, copy, places[peer][0], 1),
                         ONWARD_ERR_UNSUPPORTED);
        return;
    }
    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = (struct iovec){copy + i * PIECE, PIECE};
    struct iovec whole = {(void *)(uintptr_t)places[peer][0], LENGTH};
    assert_ok(onward_kernel_readv(peer, pieces, PIECES, &whole, 1));
    assert_painted(copy, LENGTH, (uint64_t)peer);
    assert_ok(onward_kernel_read(rank, copy, here[0], LENGTH));
    assert_painted(copy, LENGTH, (uint64_t)rank);
    assert_ok(onward_barrier(world));
    assert_ok(onward_kernel_write(peer, places[peer][1], mine, LENGTH));
    assert_int_equal(onward_kernel_write(peer, 8, mine, 1), ONWARD_ERR_ARGUMENT);
    assert_ok(onward_barrier(world));
    assert_painted(copy, LENGTH, (uint64_t)peer);
}

static void a_dead_rank_is_not_copied_from(onward_group *world)
{
    int status, byte;
    assert_ok(onward_barrier(world));
    if (onward_group_rank(world) == 1)
        raise(SIGKILL);
    assert_int_equal(onward_recv(world, NULL, 0, 1, 0, NULL), ONWARD_ERR_PEER_LOST);
    status = onward_kernel_read(1, &byte, (uintptr_t)&byte, 1);
    assert_true(status == ONWARD_ERR_PEER_LOST || status == ONWARD_ERR_UNSUPPORTED);
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
    fputs("rank 0 lived on\n", stderr);
}

/* A host of two whose leader is this process; the other rank is played by exchange(). */
static struct {
    onward_context *context;
    struct {
        uint64_t file, socket;
        uint8_t secret[16];
    } invitation;
    int answers[2];
} play;

static int ask_leader(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *end = stpcpy(address.sun_path + 1, "onward-");
    for (uint64_t name = play.invitation.socket; name; name >>= 4)
        *end++ = (char)('a' + name % 16);
    int pair[2], sender = socket(AF_UNIX, SOCK_DGRAM, 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    assert_true(onward_descriptor_send(
        sender, (struct onward_blob){&address, (size_t)(end - (char *)&address)},
        (struct onward_blob){play.invitation.secret, sizeof play.invitation.secret}, pair[1]));
    close(pair[1]);
    while (poll(&(struct pollfd){.fd = pair[0], .events = POLLIN}, 1, 1) == 0)
        onward_progress(play.context);
    return onward_descriptor_receive(pair[0], &(char){0}, 1);
}

static int exchange(struct onward_blob mine, struct onward_blob *all)
{
    all[0] = all[1] = mine;
    if (mine.length == sizeof play.invitation) {
        memcpy(&play.invitation, mine.data, mine.length);
        return ONWARD_OK;
    }
    for (size_t i = 0; i < 2; i++) {
        play.invitation.secret[15] ^= 1;
        play.answers[i] = ask_leader();
    }
    return ONWARD_OK;
}

static void only_the_secret_gets_the_file(onward_group *world)
{
    (void)world;
    struct onward_boot boot = {.size = sizeof boot, .exchange = exchange};
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &play.context));
    onward_loop_add_users(play.context, 1);
    assert_ok(onward_host_join(play.context, 0, 2, (const int[]){0, 0}, &boot));
    assert_true(play.answers[0] < 0 && play.answers[1] >= 0);
    onward_host_leave();
    onward_context_destroy(play.context);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_segment_lasts_until_its_last_unmapping), .ranks = 3},
        {SCENARIO(a_wrong_name_is_refused), .ranks = 2},
        {SCENARIO(a_stopped_maker_is_not_needed), .ranks = 2},
        {SCENARIO(blocks_are_apart_and_shared), .ranks = 2},
        {SCENARIO(blocks_outlive_the_job_and_a_child), .ranks = 1, .own_init = true},
        {SCENARIO(no_ring_is_lost), .ranks = 1},
        {SCENARIO(the_kernel_copies_any_number_of_pieces), .ranks = 2},
        {SCENARIO(a_dead_rank_is_not_copied_from), .ranks = 2, .flags = ONWARD_INIT_SURVIVE,
         .status = 128 + SIGKILL, .says = "rank 0 lived on"},
        {SCENARIO(only_the_secret_gets_the_file), .ranks = 1, .own_init = true},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
