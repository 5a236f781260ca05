/* An endpoint is given its own address as a peer's, with one field wrong. */
#include "../../../components/btl_sm/sm.h"
#include "support/support.h"

#include <string.h>

static int exchange(struct onward_blob mine, struct onward_blob *all)
{
    all[0] = mine;
    return ONWARD_OK;
}

static void an_address_is_checked_against_the_memory(void **state)
{
    (void)state;
    static const int hosts[2];
    struct onward_btl_setup setup = {.size = 2, .hosts = hosts};
    onward_framework *btl;
    assert_ok(onward_param_set("btl", "sm"));
    assert_ok(onward_framework_open(&onward_btl_framework, &btl));
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &setup.context));
    struct onward_boot boot = {.size = sizeof boot, .exchange = exchange};
    assert_ok(onward_host_join(setup.context, 0, 1, hosts, &boot));
    size_t index = 0;
    while (strcmp(onward_framework_candidate(btl, index)->component->name, "sm") != 0)
        index++;
    const struct onward_btl *sm = onward_framework_candidate(btl, index)->component->ops;
    struct onward_btl_endpoint endpoint;
    assert_ok(sm->open(&setup, true, &endpoint));

    struct address right;
    memcpy(&right, endpoint.address, sizeof right);
    struct address wrong[] = {right, right, right, right};
    wrong[0].ring_size *= 2; /* a write to the end of that ring would harm another segment */
    wrong[1].ring_size /= 2;
    wrong[2].ring_size += 1;
    wrong[3].home.file += 2;
    void *link;
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_int_equal(
            sm->connect(endpoint.state, 1, (struct onward_blob){&wrong[i], sizeof right}, &link),
            i < 3 ? ONWARD_ERR_PROTOCOL : ONWARD_ERR_UNREACHABLE);
    assert_ok(sm->connect(endpoint.state, 1, (struct onward_blob){&right, sizeof right}, &link));

    sm->close(endpoint.state);
    onward_host_leave();
    onward_context_destroy(setup.context);
    onward_framework_close(btl);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_address_is_checked_against_the_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
