#include "support/support.h"

#include <stdlib.h>

static void more_than_its_buffer_holds(onward_group *world)
{
    enum { SENDS = 40 };
    int rank = onward_group_rank(world);
    const size_t step = 7001;
    char *out = malloc(SENDS * step), *in = malloc(SENDS * step);
    onward_request *requests[SENDS];
    assert_string_equal(onward_route_name(onward_group_context(world), rank), "self");
    paint(out, SENDS * step, 1);
    for (size_t i = 0; i < SENDS; i++)
        assert_ok(onward_isend(world, out, i * step, rank, 0, &requests[i]));
    for (size_t i = 0; i < SENDS; i++) {
        struct onward_result result;
        assert_ok(onward_recv(world, in, SENDS * step, rank, 0, &result));
        assert_int_equal(result.length, i * step);
        assert_painted(in, i * step, 1);
        in[result.length / 2] ^= 1;
    }
    assert_ok(onward_wait_all(SENDS, requests, ONWARD_FOREVER, NULL));
    free(in);
    free(out);
}

static int echo(int source, const void *data, size_t length, void *context)
{
    onward_request *request;
    (void)data;
    (void)length;
    assert_ok(onward_isend_active(context, NULL, 0, source, 0, &request));
    return onward_request_free(request);
}

static void an_endless_echo_does_not_hold_a_pass(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    assert_ok(onward_handler_set(context, 0, echo, context));
    assert_ok(echo(0, NULL, 0, context));
    for (int pass = 0; pass < 30000; pass++)
        assert_in_range(onward_progress(context), 0, 4);
    assert_ok(onward_handler_set(context, 0, NULL, NULL));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(more_than_its_buffer_holds), .ranks = 1},
        {SCENARIO(more_than_its_buffer_holds), .ranks = 2, .mca = "btl=sm"},
        {SCENARIO(more_than_its_buffer_holds), .ranks = 2, .mca = "btl=^self"},
        {SCENARIO(an_endless_echo_does_not_hold_a_pass), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
