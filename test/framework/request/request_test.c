/* Testing, waiting, cancelling, freeing and continuing, on requests that the program completes. */
#include "support/engine.h"

#define RESULT(...) (&(struct onward_result){__VA_ARGS__})
#define MS ONWARD_MILLISECOND

static onward_request *create(onward_context *context)
{
    onward_request *request;
    assert_ok(onward_request_create(context, NULL, NULL, &request));
    return request;
}

static void complete(onward_request *request, int status, int tag)
{
    assert_ok(onward_request_complete(request, RESULT(.status = status, .tag = tag)));
}

static int complete_on_timer(onward_event *self, unsigned ready, void *request)
{
    (void)ready;
    onward_event_remove(self);
    complete(request, ONWARD_OK, 99);
    return 1;
}

static void complete_soon(onward_context *context, onward_request *request)
{
    onward_event *timer;
    assert_ok(onward_timer_add(context, 0, complete_on_timer, request, &timer));
    assert_ok(onward_timer_set(timer, MS));
}

static void a_test_hands_over_the_whole_result(onward_context *context)
{
    onward_request *request = create(context);
    struct onward_result result = {.tag = -1};
    assert_int_equal(onward_test(&request, &result), ONWARD_AGAIN);
    assert_false(onward_request_peek(request, &result));
    assert_int_equal(result.tag, -1);

    assert_ok(onward_request_complete(request, RESULT(-77, 2, 3, (size_t)1 << 31, 5)));
    assert_true(onward_request_peek(request, NULL));
    assert_true(onward_request_peek(request, &result));
    assert_int_equal(result.tag, 3);
    result = (struct onward_result){0};
    assert_int_equal(onward_test(&request, &result), -77);
    assert_null(request);
    assert_contains(onward_last_error(), "-77");
    assert_true(result.status == -77 && result.source == 2 && result.tag == 3 &&
                result.length == (size_t)1 << 31 && result.group_id == 5);
}

static void a_test_runs_at_most_one_pass(onward_context *context)
{
    static atomic_long polls;
    onward_request *request = create(context);
    struct onward_callback_spec spec = {count_idle_poll, .argument = &polls};
    polls = 0;
    assert_ok(onward_callback_add(context, &spec, NULL));
    assert_false(onward_request_peek(request, NULL));
    assert_int_equal(polls, 0);
    assert_int_equal(onward_test(&request, NULL), ONWARD_AGAIN);
    assert_int_equal(polls, 1);
}

static void a_wait_blocks_until_completion(onward_context *context)
{
    struct onward_result result;
    onward_request *request = create(context);
    complete_soon(context, request);
    assert_ok(onward_wait(&request, &result));
    assert_null(request);
    assert_int_equal(result.tag, 99);
}

static void null_requests_are_complete(onward_context *context)
{
    (void)context;
    onward_request *none[2] = {NULL};
    struct onward_result results[2] = {{.status = -1}, {.status = -1}};
    size_t index = 7, completed = 7, indices[2];
    assert_ok(onward_test(none, NULL));
    assert_ok(onward_wait(none, NULL));
    assert_true(onward_request_peek(NULL, NULL));
    assert_ok(onward_wait_all(2, none, ONWARD_FOREVER, results));
    assert_true(results[0].status == ONWARD_OK && results[1].status == ONWARD_OK);
    assert_ok(onward_wait_all(0, NULL, ONWARD_FOREVER, NULL));
    assert_ok(onward_wait_any(2, none, ONWARD_FOREVER, &index, NULL));
    assert_int_equal(index, 2);
    assert_ok(onward_wait_some(2, none, ONWARD_FOREVER, &completed, indices, NULL));
    assert_int_equal(completed, 0);
    onward_cancel(NULL);
    assert_ok(onward_request_free(NULL));
}

static void wait_all_frees_all_or_none(onward_context *context)
{
    onward_request *requests[] = {create(context), NULL, create(context), create(context),
                                  create(context)};
    struct onward_result results[5];
    complete(requests[3], -30, 3);
    complete(requests[2], -20, 2);
    complete(requests[0], ONWARD_OK, 7);
    for (int64_t timeout = 0; timeout <= MS; timeout += MS) {
        assert_int_equal(onward_wait_all(5, requests, timeout, results), ONWARD_ERR_TIMEOUT);
        assert_true(requests[0] && requests[2] && requests[3] && requests[4]);
    }
    complete_soon(context, requests[4]);
    assert_int_equal(onward_wait_all(5, requests, ONWARD_FOREVER, results), -20);
    static const int tags[] = {7, 0, 2, 3, 99};
    for (size_t i = 0; i < COUNT(tags); i++) {
        assert_null(requests[i]);
        assert_int_equal(results[i].tag, tags[i]);
    }
    assert_int_equal(results[3].status, -30);
}

static void wait_any_frees_one(onward_context *context)
{
    onward_request *requests[] = {NULL, create(context), create(context), create(context)};
    struct onward_result result;
    size_t index = 77;
    assert_int_equal(onward_wait_any(4, requests, MS, &index, &result), ONWARD_ERR_TIMEOUT);
    assert_int_equal(index, 77);
    complete_soon(context, requests[2]);
    assert_ok(onward_wait_any(4, requests, ONWARD_FOREVER, &index, &result));
    assert_true(index == 2 && result.tag == 99 && !requests[2]);
    complete(requests[1], -10, 1);
    complete(requests[3], -10, 3);
    assert_int_equal(onward_wait_any(4, requests, 0, &index, &result), -10);
    assert_int_equal(result.tag, index);
    assert_null(requests[index]);
    assert_non_null(requests[4 - index]);
}

static void wait_some_frees_those_that_are_complete(onward_context *context)
{
    enum { MANY = 1000 };
    static onward_request *requests[MANY];
    static struct onward_result results[MANY];
    size_t indices[MANY], completed;
    uint64_t seed = 1;
    for (size_t i = 0; i < MANY; i++)
        requests[i] = create(context);
    assert_int_equal(onward_wait_some(MANY, requests, 0, &completed, indices, results),
                     ONWARD_ERR_TIMEOUT);
    for (size_t left = MANY; left > 0; left -= completed) {
        size_t due = 0;
        int first_error = ONWARD_OK;
        for (int i = 0; i < MANY; i++) {
            if (!requests[i] || (random_next(&seed) % 4 && left > 10))
                continue;
            int status = i % 100 == 50 ? -i : ONWARD_OK;
            complete(requests[i], status, i);
            first_error = first_error ? first_error : status;
            due++;
        }
        assert_int_equal(onward_wait_some(MANY, requests, MS, &completed, indices, results),
                         due ? first_error : ONWARD_ERR_TIMEOUT);
        completed = due ? completed : 0;
        assert_int_equal(completed, due);
        for (size_t i = 0; i < completed; i++) {
            assert_null(requests[indices[i]]);
            assert_int_equal(results[i].tag, indices[i]);
        }
    }
}

static void a_wait_takes_one_contexts_requests(onward_context *context)
{
    onward_context *other;
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &other));
    onward_request *requests[] = {create(context), create(other)};
    assert_int_equal(onward_wait_all(2, requests, ONWARD_FOREVER, NULL), ONWARD_ERR_ARGUMENT);
    onward_context_destroy(other);
}

static int fail_once(onward_callback *self, void *argument)
{
    (void)argument;
    onward_callback_remove(self);
    return onward_fail(ONWARD_ERR_SYSTEM, "a callback broke");
}

static void a_callbacks_error_leaves_the_requests(onward_context *context)
{
    static const struct onward_callback_spec spec = {fail_once};
    onward_request *requests[] = {create(context), create(context)};
    complete(requests[0], ONWARD_OK, 0);
    assert_ok(onward_callback_add(context, &spec, NULL));
    assert_int_equal(onward_wait(&requests[1], NULL), ONWARD_ERR_SYSTEM);
    assert_ok(onward_callback_add(context, &spec, NULL));
    assert_int_equal(onward_wait_all(2, requests, ONWARD_FOREVER, NULL), ONWARD_ERR_SYSTEM);
    assert_ok(onward_callback_add(context, &spec, NULL));
    int status;
    while ((status = onward_test(&requests[1], NULL)) == ONWARD_AGAIN) {
    }
    assert_int_equal(status, ONWARD_ERR_SYSTEM);
    assert_true(requests[0] && requests[1]);
    complete(requests[1], ONWARD_OK, 0);
    assert_ok(onward_wait_all(2, requests, ONWARD_FOREVER, NULL));
}

static void only_a_programs_request_is_completed_and_once(onward_context *context)
{
    onward_request *request = create(context), *schedule;
    assert_ok(onward_request_complete(request, NULL));
    assert_int_equal(onward_request_complete(request, RESULT(-5)), ONWARD_ERR_STATE);
    assert_ok(onward_wait(&request, NULL));
    assert_ok(onward_schedule_create(context, "test", NULL, NULL, &schedule));
    assert_int_equal(onward_request_complete(schedule, NULL), ONWARD_ERR_STATE);
}

static void count_cancel(onward_request *request, void *count)
{
    assert_int_equal(onward_wait(&request, NULL), ONWARD_ERR_IN_CALLBACK);
    count_call(count);
}

static void cancel_asks_once_and_may_be_too_late(onward_context *context)
{
    atomic_long asked = 0;
    onward_request *request;
    assert_ok(onward_request_create(context, count_cancel, &asked, &request));
    onward_cancel(request);
    onward_cancel(request);
    assert_int_equal(asked, 1);
    assert_int_equal(onward_test(&request, NULL), ONWARD_AGAIN);
    complete(request, ONWARD_ERR_CANCELLED, 0);
    assert_int_equal(onward_wait(&request, NULL), ONWARD_ERR_CANCELLED);

    assert_ok(onward_request_create(context, count_cancel, &asked, &request));
    complete(request, ONWARD_OK, 0);
    onward_cancel(request);
    assert_int_equal(asked, 1);
    assert_ok(onward_wait(&request, NULL));

    request = create(context);
    onward_cancel(request);
    assert_int_equal(onward_test(&request, NULL), ONWARD_AGAIN);
}

static void add_tag(const struct onward_result *result, void *sum)
{
    *(atomic_long *)sum += result->tag;
}

static void a_continuation_runs_once_in_any_order_of_calls(onward_context *context)
{
    static const char *const orders[] = {"tcw", "ctw", "tcf", "ctf", "tfc"};
    for (size_t i = 0; i < COUNT(orders); i++) {
        atomic_long sum = 0;
        onward_request *request = create(context);
        int needed = 2;
        for (const char *call = orders[i]; *call; call++) {
            if (*call == 't')
                assert_ok(onward_request_then(request, add_tag, &sum));
            else if (*call == 'c')
                complete(request, ONWARD_OK, 5);
            else
                assert_ok(*call == 'w' ? onward_wait(&request, NULL)
                                       : onward_request_free(request));
            needed -= *call == 't' || *call == 'c';
            assert_int_equal(sum, needed ? 0 : 5);
        }
        assert_int_equal(onward_progress(context), 0);
        assert_int_equal(sum, 5);
    }
}

static void a_request_takes_one_continuation(onward_context *context)
{
    atomic_long sum = 0;
    onward_request *request = create(context);
    assert_int_equal(onward_request_then(request, NULL, NULL), ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_request_then(NULL, add_tag, NULL), ONWARD_ERR_ARGUMENT);
    assert_ok(onward_request_then(request, add_tag, &sum));
    assert_int_equal(onward_request_then(request, add_tag, &sum), ONWARD_ERR_STATE);
    complete(request, ONWARD_OK, 1);
    assert_int_equal(onward_request_then(request, add_tag, &sum), ONWARD_ERR_STATE);
    assert_int_equal(sum, 1);
}

struct chain {
    onward_context *context;
    long left;
    bool inside;
};

static void extend_chain(const struct onward_result *result, void *argument)
{
    (void)result;
    struct chain *chain = argument;
    assert_false(chain->inside);
    if (--chain->left == 0)
        return;
    chain->inside = true;
    onward_request *request = create(chain->context);
    if (chain->left % 2)
        complete(request, ONWARD_OK, 0);
    assert_ok(onward_request_then(request, extend_chain, chain));
    if (chain->left % 2 == 0)
        complete(request, ONWARD_OK, 0);
    assert_ok(chain->left % 3 ? onward_request_free(request)
                              : onward_wait_all(1, &request, 0, NULL));
    chain->inside = false;
}

static void continuations_are_queued_not_nested(onward_context *context)
{
    struct chain chain = {context, 100000};
    onward_request *request = create(context);
    assert_ok(onward_request_then(request, extend_chain, &chain));
    complete(request, ONWARD_OK, 0);
    assert_int_equal(chain.left, 0);
}

static void collect_own_request(const struct onward_result *result, void *handle)
{
    size_t index;
    assert_int_equal(onward_wait(handle, NULL), ONWARD_ERR_IN_CALLBACK);
    assert_int_equal(onward_wait_any(1, handle, MS, &index, NULL), ONWARD_ERR_IN_CALLBACK);
    assert_ok(onward_test(handle, NULL));
    assert_int_equal(result->tag, 4);
}

static void a_continuation_may_test_but_not_wait(onward_context *context)
{
    onward_request *request = create(context);
    assert_ok(onward_request_then(request, collect_own_request, &request));
    complete(request, ONWARD_OK, 4);
    assert_null(request);
}

static void give_in(onward_request *request, void *argument)
{
    (void)argument;
    complete(request, ONWARD_ERR_CANCELLED, 0);
}

static int fail_with(onward_callback *self, void *status)
{
    onward_callback_remove(self);
    return onward_fail((int)(intptr_t)status, "on purpose");
}

static void fail_next_pass(onward_context *context, intptr_t status)
{
    struct onward_callback_spec spec = {.poll = fail_with, .argument = (void *)status};
    assert_ok(onward_callback_add(context, &spec, NULL));
}

static void finishing_leaves_no_request_and_loses_no_error(onward_context *context)
{
    onward_request *request;
    struct onward_result result;
    assert_ok(onward_request_create(context, give_in, NULL, &request));
    fail_next_pass(context, ONWARD_ERR_PROTOCOL);
    assert_int_equal(onward_finish(request, &result), ONWARD_ERR_PROTOCOL);
    assert_string_equal(onward_last_error(), "on purpose");
    assert_int_equal(onward_progress(context), 0);

    request = create(context); /* this one cannot be cancelled */
    complete_soon(context, request);
    fail_next_pass(context, ONWARD_ERR_PROTOCOL);
    assert_ok(onward_finish(request, &result));
    assert_int_equal(result.tag, 99);
    assert_int_equal(onward_progress(context), ONWARD_ERR_PROTOCOL);
}

static void a_callbacks_timeout_is_not_the_waits(onward_context *context)
{
    onward_request *request = create(context);
    for (int64_t timeout = 0; timeout <= ONWARD_SECOND; timeout += ONWARD_SECOND) {
        fail_next_pass(context, ONWARD_ERR_TIMEOUT);
        assert_int_equal(onward_wait_all(1, &request, timeout, NULL), ONWARD_ERR_STATE);
        assert_contains(onward_last_error(), "on purpose");
    }
}

enum { TRICKLE = 20000 };
static onward_request *trickle[TRICKLE];

static int complete_next(onward_callback *self, void *argument)
{
    int *next = argument;
    complete(trickle[*next], ONWARD_OK, 0);
    onward_callback_activate(self, ++*next < TRICKLE);
    return 1;
}

static void a_long_array_drains_in_a_few_calls(onward_context *context)
{
    static size_t indices[TRICKLE];
    int next = 0, calls = 0;
    for (size_t i = 0; i < TRICKLE; i++)
        trickle[i] = create(context);
    struct onward_callback_spec spec = {.poll = complete_next, .argument = &next};
    assert_ok(onward_callback_add(context, &spec, NULL));
    for (size_t done = 0, more; done < TRICKLE; done += more, calls++) {
        assert_ok(onward_wait_some(TRICKLE, trickle, ONWARD_FOREVER, &more, indices, NULL));
        assert_int_equal(indices[0], done);
    }
    assert_in_range(calls, 1, 8);
}

int main(int argc, char **argv)
{
    static const struct engine_test tests[] = {
        {SCENARIO(a_test_hands_over_the_whole_result)},
        {SCENARIO(a_test_runs_at_most_one_pass), PAUSED},
        {SCENARIO(a_wait_blocks_until_completion)},
        {SCENARIO(null_requests_are_complete), PAUSED | SINGLE},
        {SCENARIO(wait_all_frees_all_or_none)},
        {SCENARIO(wait_any_frees_one)},
        {SCENARIO(wait_some_frees_those_that_are_complete)},
        {SCENARIO(a_wait_takes_one_contexts_requests)},
        {SCENARIO(a_callbacks_error_leaves_the_requests)},
        {SCENARIO(finishing_leaves_no_request_and_loses_no_error), PAUSED},
        {SCENARIO(a_callbacks_timeout_is_not_the_waits), PAUSED},
        {SCENARIO(a_long_array_drains_in_a_few_calls), PAUSED | SINGLE},
        {SCENARIO(only_a_programs_request_is_completed_and_once)},
        {SCENARIO(cancel_asks_once_and_may_be_too_late)},
        {SCENARIO(a_continuation_runs_once_in_any_order_of_calls)},
        {SCENARIO(a_request_takes_one_continuation)},
        {SCENARIO(continuations_are_queued_not_nested)},
        {SCENARIO(a_continuation_may_test_but_not_wait)},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
