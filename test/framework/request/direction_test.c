/* What a transport's poll is told of the wait that runs it. */
#include "progress/context.h"
#include "support/support.h"

static onward_context *context;
static onward_request *to_cancel;
static bool seen[2];

static int note_direction(onward_callback *self, void *argument)
{
    (void)self, (void)argument;
    seen[ow_wait_is_for_send(context)] = true;
    onward_cancel(to_cancel);
    to_cancel = NULL;
    return 0;
}

static void expect(int status, int expected, bool sending)
{
    assert_int_equal(status, expected);
    assert_true(seen[sending] && !seen[!sending]);
    seen[sending] = false;
}

static void every_kind_of_wait_has_its_direction(onward_group *world)
{
    onward_request *requests[3] = {NULL}; /* none, a send, and a receive that does not match it */
    size_t count, indices[3];
    context = onward_group_context(world);
    assert_ok(onward_isend_buffer(world, &(struct onward_buffer){0}, 0, 1, ONWARD_SYNCHRONOUS,
                                  &requests[1]));
    assert_ok(onward_irecv(world, NULL, 0, 0, 2, &requests[2]));
    struct onward_callback_spec spec = {.poll = note_direction};
    assert_ok(onward_callback_add(context, &spec, NULL));

    for (int64_t timeout = 0; timeout <= ONWARD_MILLISECOND; timeout += ONWARD_MILLISECOND) {
        expect(onward_wait_all(3, requests, timeout, NULL), ONWARD_ERR_TIMEOUT, true);
        expect(onward_wait_all(1, &requests[2], timeout, NULL), ONWARD_ERR_TIMEOUT, false);
        for (size_t n = 2; n <= 3; n++) {
            expect(onward_wait_any(n, requests, timeout, indices, NULL), ONWARD_ERR_TIMEOUT,
                   n == 2);
            expect(onward_wait_some(n, requests, timeout, &count, indices, NULL),
                   ONWARD_ERR_TIMEOUT, n == 2);
        }
        expect(onward_probe(world, 0, 2, timeout, NULL, NULL), ONWARD_ERR_TIMEOUT, false);
    }
    for (int i = 1; i <= 2; i++) {
        expect(onward_test(&requests[i], NULL), ONWARD_AGAIN, i == 1);
        expect(onward_progress(context), 0, false);
        to_cancel = requests[i];
        expect(onward_wait(&requests[i], NULL), ONWARD_ERR_CANCELLED, i == 1);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(every_kind_of_wait_has_its_direction), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
