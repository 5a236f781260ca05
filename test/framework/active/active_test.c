/* What <onward/active.h> promises, on each transport and under each strategy. */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST = ONWARD_ACTIVE_MAX + 4097 };

static const size_t lengths[] = {0, 1, 8, 39, 900, 16000, 70000, LONGEST};
static const size_t header_lengths[] = {0, 1, 16, 23, ONWARD_ACTIVE_HEADER_MAX};
enum { MESSAGES = COUNT(lengths) * COUNT(header_lengths) };

struct progress {
    size_t asked, handled;
    char *own; /* the receiver's buffer, for every other message */
};

static void check_envelope(const struct onward_active *message, size_t nth)
{
    assert_int_equal(message->length, lengths[nth % COUNT(lengths)]);
    assert_int_equal(message->header_length, header_lengths[nth % COUNT(header_lengths)]);
    assert_int_equal((uintptr_t)message->header % ONWARD_ACTIVE_ALIGNMENT, 0);
    assert_painted(message->header, message->header_length, nth);
}

static bool wants_own_buffer(size_t nth)
{
    return nth / COUNT(lengths) % 2;
}

static bool give_buffer(const struct onward_active *message, void *argument,
                        struct onward_buffer *buffer)
{
    struct progress *progress = argument;
    check_envelope(message, progress->asked);
    *buffer = (struct onward_buffer){progress->own + 1, LONGEST};
    return wants_own_buffer(progress->asked++);
}

static int check_message(const struct onward_active *message, void *argument)
{
    struct progress *progress = argument;
    size_t nth = progress->handled++;
    assert_ok(message->status);
    assert_int_equal(progress->asked, progress->handled);
    check_envelope(message, nth);
    if (wants_own_buffer(nth))
        assert_ptr_equal(message->data, progress->own + 1);
    else
        assert_int_equal((uintptr_t)message->data % ONWARD_ACTIVE_ALIGNMENT, 0);
    assert_painted(message->data, message->length, 1000 + nth);
    return ONWARD_OK;
}

static bool all_handled(void *progress)
{
    return ((struct progress *)progress)->handled == MESSAGES;
}

/* Each rank sends to the next, and spoils its buffers as soon as the call returns. */
static void headers_and_data_of_any_length_arrive_in_order(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    struct progress progress = {.own = malloc(LONGEST + 1)};
    char header[ONWARD_ACTIVE_HEADER_MAX], *data = malloc(LONGEST);
    int next = (onward_group_rank(world) + 1) % onward_group_size(world);
    assert_ok(onward_active_set(
        context, 9, &(struct onward_active_spec){check_message, give_buffer, &progress}));
    for (size_t nth = 0; nth < MESSAGES; nth++) {
        struct onward_buffer buffer = {data, lengths[nth % COUNT(lengths)]};
        paint(header, sizeof header, nth);
        paint(data, buffer.length, 1000 + nth);
        assert_ok(onward_active_send(context, next, 9, header,
                                     header_lengths[nth % COUNT(header_lengths)], &buffer, NULL));
        memset(header, 0, sizeof header);
        memset(data, 0, buffer.length);
    }
    assert_ok(onward_wait_until(context, all_handled, &progress, ONWARD_FOREVER));
    free(data);
    free(progress.own);
}

static bool give_ten_bytes(const struct onward_active *message, void *argument,
                           struct onward_buffer *buffer)
{
    static char ten[10];
    (void)message, (void)argument;
    *buffer = (struct onward_buffer){ten, sizeof ten};
    return true;
}

static int expect_truncation(const struct onward_active *message, void *count)
{
    assert_int_equal(message->status, ONWARD_ERR_TRUNCATED);
    assert_int_equal(message->length, 10);
    assert_painted(message->data, 10, 1);
    ++*(int *)count;
    return ONWARD_OK;
}

static onward_context *join(int *rank)
{
    onward_group *world;
    assert_ok(onward_init(0, &world));
    *rank = onward_group_rank(world);
    return onward_group_context(world);
}

/* The sender goes straight to finalize, and the receiver sets its handler late. */
static void finalize_runs_all_that_was_sent(onward_group *unused)
{
    static char data[LONGEST];
    int rank, count = 0;
    onward_context *context = join(&rank);
    (void)unused;
    paint(data, sizeof data, 1);
    for (int i = 0; i < 20 && rank == 0; i++) {
        onward_request *request;
        assert_ok(onward_active_send(context, 1, 0, NULL, 0,
                                     &(struct onward_buffer){data, i % 2 ? 11 : sizeof data},
                                     &request));
        assert_ok(onward_request_free(request));
    }
    if (rank == 1) {
        for (int64_t end = onward_now() + 10 * ONWARD_MILLISECOND; onward_now() < end;)
            assert_true(onward_progress(context) >= 0);
        assert_ok(onward_active_set(
            context, 0, &(struct onward_active_spec){expect_truncation, give_ten_bytes, &count}));
    }
    assert_ok(onward_finalize());
    assert_int_equal(count, rank == 1 ? 20 : 0);
}

static int hops_seen;

static int pass_on(const struct onward_active *message, void *context)
{
    static char data[100000];
    int left = *(const int *)message->header - 1;
    hops_seen++;
    return left == 0 ? ONWARD_OK
                     : onward_active_send(context, message->source, 0, &left, sizeof left,
                                          &(struct onward_buffer){data, sizeof data}, NULL);
}

static void finalize_runs_replies_too(onward_group *unused)
{
    int rank;
    onward_context *context = join(&rank);
    (void)unused;
    assert_ok(onward_active_set(context, 0, &(struct onward_active_spec){pass_on, NULL, context}));
    if (rank == 0)
        assert_ok(onward_active_send(context, 1, 0, &(int){6}, sizeof(int), NULL, NULL));
    assert_ok(onward_finalize());
    assert_int_equal(hops_seen, 3);
}

static int refuse(const struct onward_active *message, void *argument)
{
    (void)message, (void)argument;
    return onward_fail(ONWARD_ERR_NOT_FOUND, "no such key");
}

/* The launcher would fail the job if a rank left without the fence. */
static void finalize_returns_a_handlers_error_and_still_ends_the_job(onward_group *unused)
{
    int rank;
    onward_context *context = join(&rank);
    (void)unused;
    assert_ok(onward_active_set(context, 0, &(struct onward_active_spec){refuse}));
    if (rank == 0)
        assert_ok(onward_active_send(context, 1, 0, NULL, 0, NULL, NULL));
    assert_int_equal(onward_finalize(), rank == 1 ? ONWARD_ERR_NOT_FOUND : ONWARD_OK);
    if (rank == 1)
        assert_contains(onward_last_error(), "no such key");
}

static void a_send_without_a_handler_can_be_cancelled(onward_group *world)
{
    static char data[LONGEST];
    onward_request *request;
    assert_ok(onward_active_send(onward_group_context(world), 1 - onward_group_rank(world), 3, NULL,
                                 0, &(struct onward_buffer){data, sizeof data}, &request));
    assert_ok(onward_barrier(world));
    onward_cancel(request);
    assert_int_equal(onward_wait(&request, NULL), ONWARD_ERR_CANCELLED);
}

static void bad_arguments_are_named(onward_group *world)
{
    onward_context *context = onward_group_context(world), *alone;
    assert_int_equal(onward_active_send(context, 1, 0, NULL, 0, NULL, NULL), ONWARD_ERR_RANK);
    assert_int_equal(onward_active_send(context, 0, 0, NULL, 4, NULL, NULL), ONWARD_ERR_ARGUMENT);
    assert_int_equal(
        onward_active_send(context, 0, 0, "", ONWARD_ACTIVE_HEADER_MAX + 1, NULL, NULL),
        ONWARD_ERR_ARGUMENT);
    assert_contains(onward_last_error(), "at most 256 bytes");
    assert_int_equal(onward_active_set(context, 0, &(struct onward_active_spec){0}),
                     ONWARD_ERR_ARGUMENT);
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &alone));
    assert_int_equal(onward_loss_observe(alone, NULL, NULL), ONWARD_ERR_STATE);
    onward_context_destroy(alone);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(headers_and_data_of_any_length_arrive_in_order), .ranks = 1},
        {SCENARIO(headers_and_data_of_any_length_arrive_in_order), .ranks = 2,
         .mca = "message_base_budget=0"},
        {SCENARIO(finalize_runs_all_that_was_sent), .ranks = 2, .own_init = true},
        {SCENARIO(finalize_runs_replies_too), .ranks = 2, .own_init = true},
        {SCENARIO(finalize_returns_a_handlers_error_and_still_ends_the_job), .ranks = 2,
         .own_init = true},
        {SCENARIO(a_send_without_a_handler_can_be_cancelled), .ranks = 2},
        {SCENARIO(bad_arguments_are_named), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
