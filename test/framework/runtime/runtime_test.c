#include "support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

/* Also checks that any descriptor that was not inherited is close-on-exec. */
static int count_descriptors(const bool *inherited, bool *open_now)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        int flags = fcntl(fd, F_GETFD);
        open_now[fd] = flags >= 0;
        count += flags >= 0;
        if (flags >= 0 && inherited && !inherited[fd])
            assert_true(flags & FD_CLOEXEC);
    }
    return count;
}

static void a_job_leaves_the_process_as_it_was(onward_group *world)
{
    bool before[1024], now[1024];
    struct sigaction actions[32], action;
    int count = count_descriptors(NULL, before);
    for (int number = 1; number < 32; number++)
        sigaction(number, NULL, &actions[number]);
    assert_ok(onward_init(0, &world));
    assert_ok(onward_barrier(world));
    assert_true(count_descriptors(before, now) > count);
    for (int number = 1; number < 32; number++) {
        sigaction(number, NULL, &action);
        assert_true(action.sa_handler == actions[number].sa_handler);
    }
    assert_ok(onward_finalize());
    count_descriptors(NULL, now);
    for (int fd = 0; fd < 1024; fd++)
        assert_true(before[fd] || !now[fd]);
}

static void joining_is_counted(onward_group *world)
{
    onward_group *again;
    assert_int_equal(onward_init(ONWARD_INIT_SURVIVE, &again), ONWARD_ERR_STATE);
    assert_ok(onward_init(ONWARD_INIT_THREADS, &again));
    assert_ptr_equal(again, world);
    assert_ok(onward_finalize());
    assert_ok(onward_barrier(world));
    assert_ok(onward_finalize());
    assert_ok(onward_finalize());
    assert_int_equal(onward_init(0, &world), ONWARD_ERR_STATE);
    assert_int_equal(onward_world_create(1, ONWARD_THREAD_SINGLE, &world), ONWARD_ERR_STATE);
}

static void finalize_drives_every_context(onward_group *world)
{
    static char buffer[1 << 20];
    onward_group *further;
    onward_request *request;
    assert_ok(onward_world_create(1, ONWARD_THREAD_SINGLE, &further));
    if (onward_group_rank(world) == 0) {
        assert_ok(onward_isend_buffer(further, &(struct onward_buffer){buffer, 100}, 1, 0,
                                      ONWARD_SYNCHRONOUS, &request));
        assert_ok(onward_request_free(request));
    } else {
        assert_ok(onward_recv(further, buffer, sizeof buffer, 0, 0, NULL));
    }
}

static void finalize_frees_what_was_left(onward_group *world)
{
    static char buffer[1 << 20];
    int other = 1 - onward_group_rank(world);
    onward_request *request;
    onward_message *message;
    assert_ok(onward_send(world, buffer, 1000, other, 1));
    assert_ok(onward_send(world, buffer, 1000, other, 2));
    assert_ok(onward_isend(world, buffer, sizeof buffer, other, 3, &request));
    assert_ok(onward_isend_active(onward_group_context(world), buffer, 1000, other, 4, &request));
    assert_ok(onward_irecv(world, NULL, 0, other, 5, &request));
    assert_ok(onward_probe(world, other, 2, ONWARD_FOREVER, NULL, &message));
    assert_ok(onward_isend(world, buffer, sizeof buffer, other, 6, &request));
    assert_ok(onward_probe(world, other, 6, ONWARD_FOREVER, NULL, &message));
}

static int late_failures;

static void on_late_failure(const struct onward_result *result, void *unused)
{
    (void)unused;
    assert_int_equal(result->status, ONWARD_ERR_PEER_LOST);
    assert_contains(onward_last_error(), "this rank has finalized");
    late_failures++;
}

static void receive_again(const struct onward_result *result, void *world)
{
    onward_request *request;
    assert_int_equal(result->status, ONWARD_ERR_CANCELLED);
    assert_ok(onward_irecv(world, NULL, 0, ONWARD_ANY_SOURCE, 0, &request));
    assert_ok(onward_request_then(request, on_late_failure, NULL));
    /* From a rank that this one has had nothing to do with. */
    assert_ok(onward_irecv(world, NULL, 0, onward_group_rank(world), 0, &request));
    assert_ok(onward_request_then(request, on_late_failure, NULL));
}

static _Atomic int64_t deaf_until;

/* Stands in for the C library's, and holds back what the launcher says. */
__attribute__((visibility("default"))) ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    int domain = 0;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    if (domain != AF_UNIX || onward_now() >= deaf_until)
        return recvfrom(fd, buf, n, flags, NULL, 0);
    errno = EAGAIN;
    return -1;
}

/* Rank 1 sees rank 0 leave before it hears that the fence is over. */
static void what_starts_during_finalize_is_told_so(onward_group *world)
{
    onward_request *request;
    if (onward_group_rank(world) == 1)
        deaf_until = onward_now() + 300 * ONWARD_MILLISECOND;
    assert_ok(onward_irecv(world, NULL, 0, ONWARD_ANY_SOURCE, 0, &request));
    assert_ok(onward_request_then(request, receive_again, world));
    assert_ok(onward_finalize());
    assert_int_equal(late_failures, 2);
}

static void a_stalled_wait_explains_itself(onward_group *world)
{
    char buffer[24] = "";
    if (onward_group_rank(world) == 0) {
        assert_ok(onward_send(world, buffer, sizeof buffer, 1, 6));
        assert_ok(onward_send(world, NULL, 0, 1, 1));
        return;
    }
    assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
    assert_int_equal(onward_probe(world, 0, 7, 200 * ONWARD_MILLISECOND, NULL, NULL),
                     ONWARD_ERR_TIMEOUT);
}

static void finalize_matches_no_collective(onward_group *world)
{
    char byte = 77;
    onward_request *request;
    if (onward_group_rank(world) == 0)
        return;
    assert_ok(onward_ibroadcast(world, &byte, 1, 0, &request));
    assert_int_equal(onward_wait_all(1, &request, 200 * ONWARD_MILLISECOND, NULL),
                     ONWARD_ERR_TIMEOUT);
    assert_ok(onward_finalize());
    assert_int_equal(byte, 77);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_job_leaves_the_process_as_it_was), .ranks = 2, .own_init = true},
        {SCENARIO(joining_is_counted), .ranks = 2},
        {SCENARIO(finalize_drives_every_context), .ranks = 2},
        {SCENARIO(finalize_frees_what_was_left), .ranks = 2},
        {SCENARIO(what_starts_during_finalize_is_told_so), .ranks = 2},
        {SCENARIO(finalize_matches_no_collective), .ranks = 2, .mca = "progress_base_stall=1ms",
         .says = "waiting: receive from rank 1, finalize"},
        {SCENARIO(a_stalled_wait_explains_itself), .ranks = 2, .mca = "progress_base_stall=20ms",
         .says = "unexpected: message from rank 0, tag 6, 24 bytes"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
