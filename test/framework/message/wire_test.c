/* Rank 0 hands its transport fragments that the library would never make. test/fuzz tries many
 * more; these are the ones that a receive could pass on to the program. */
#include "message/messenger.h"
#include "support/support.h"

static void is_refused(onward_group *world, struct onward_header header, bool posted_first)
{
    uint64_t word = 0;
    if (onward_group_rank(world) == 0) {
        const struct ow_route *route = &world->messenger->peers->routes.to[1];
        assert_ok(onward_recv(world, NULL, 0, 1, 0, NULL));
        assert_ok(route->send(route->link, header, &word, sizeof word, 0));
        onward_recv(world, NULL, 0, 1, 0, NULL); /* until the job ends */
        fail();
    }
    onward_request *receive;
    if (posted_first)
        assert_ok(
            onward_irecv(world, &word, sizeof word, ONWARD_ANY_SOURCE, ONWARD_ANY_TAG, &receive));
    assert_ok(onward_send(world, NULL, 0, 0, 0));
    assert_int_equal(posted_first ? onward_wait(&receive, NULL)
                                  : onward_probe(world, ONWARD_ANY_SOURCE, ONWARD_ANY_TAG,
                                                 ONWARD_FOREVER, NULL, NULL),
                     ONWARD_ERR_PROTOCOL);
    onward_abort(3, "%s", onward_last_error());
}

static struct onward_header eager(int source, int tag)
{
    return ow_header(OW_EAGER, ow_key(OW_WORLD_ID, 0, 0).space, ow_key(0, source, tag).who);
}

static void a_source_beyond_the_job(onward_group *world)
{
    is_refused(world, eager(2, 0), true);
}

static void the_same_before_its_receive(onward_group *world)
{
    is_refused(world, eager(2, 0), false);
}

static void a_wildcard_for_a_source(onward_group *world)
{
    is_refused(world, eager(ONWARD_ANY_SOURCE, 0), true);
}

static void a_negative_tag(onward_group *world)
{
    is_refused(world, eager(0, -5), true);
}

#define REFUSED .ranks = 2, .status = 3, .says = "rank 0 sent a fragment that makes no sense"

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_source_beyond_the_job), REFUSED},
        {SCENARIO(the_same_before_its_receive), REFUSED},
        {SCENARIO(a_wildcard_for_a_source), REFUSED},
        {SCENARIO(a_negative_tag), REFUSED},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), WORDS("btl=self,sm"));
}
