/* Real jobs over each driver: the stand-in for Myrinet Express, and libfabric's providers. */
#include "standin/standin.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const size_t lengths[] = {0, 8, 16352, 16353, 40000, (3 << 20) + 1};

static void every_pair_exchanges(onward_group *world)
{
    int me = onward_group_rank(world), size = onward_group_size(world);
    char *out = malloc(4 << 20), *in = malloc(4 << 20);
    for (int step = 1; step < size; step++) {
        int to = (me + step) % size, from = (me + size - step) % size;
        assert_string_equal(onward_route_name(onward_group_context(world), to), "mx");
        for (size_t i = 0; i < COUNT(lengths); i++) {
            onward_request *send;
            paint(out, lengths[i], i + (size_t)me);
            assert_ok(onward_isend(world, out, lengths[i], to, 0, &send));
            assert_ok(onward_recv(world, in, lengths[i], from, 0, NULL));
            assert_ok(onward_wait(&send, NULL));
            assert_painted(in, lengths[i], i + (size_t)from);
        }
    }
    free(out);
    free(in);
}

static void a_burst_keeps_its_order(onward_group *world)
{
    standin.lateness = 30;
    for (int i = 0, got; i < 2000; i++) {
        onward_request *send;
        static int numbers[2000];
        numbers[i] = i;
        if (onward_group_rank(world) == 0) {
            assert_ok(onward_isend(world, &numbers[i], sizeof i, 1, 0, &send));
            assert_ok(onward_request_free(send));
        } else {
            assert_ok(onward_recv(world, &got, sizeof got, 0, 0, NULL));
            assert_int_equal(got, i);
        }
    }
}

#ifdef WITH_FABRIC
/* They pile up in the provider, with the pieces of a large message among them. */
static void a_burst_waits_for_a_late_receiver(onward_group *world)
{
    enum { LARGE = 9 << 20 };
    static char large[LARGE];
    bool sends = onward_group_rank(world) == 0;
    onward_request *request;
    if (sends)
        paint(large, LARGE, 1);
    assert_ok(sends ? onward_isend(world, large, LARGE, 1, 1, &request)
                    : onward_irecv(world, large, LARGE, 0, 1, &request));
    assert_ok(onward_barrier(world));
    if (!sends)
        pause_for(50 * ONWARD_MILLISECOND);
    for (int i = 0, got = 0; i < 5000; i++) {
        assert_ok(sends ? onward_send(world, &i, sizeof i, 1, 0)
                        : onward_recv(world, &got, sizeof got, 0, 0, NULL));
        assert_true(sends || got == i);
    }
    assert_ok(onward_wait(&request, NULL));
    assert_painted(large, LARGE, 1);
}

static void sends_from_read_only_memory(onward_group *world)
{
    int peer = !onward_group_rank(world);
    size_t most = lengths[COUNT(lengths) - 1];
    char *out = mmap(NULL, most, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *in = malloc(most);
    paint(out, most, 7);
    assert_int_equal(mprotect(out, most, PROT_READ), 0);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        onward_request *send;
        memset(in, 0, lengths[i]);
        assert_ok(onward_isend(world, out, lengths[i], peer, 0, &send));
        assert_ok(onward_recv(world, in, lengths[i], peer, 0, NULL));
        assert_ok(onward_wait(&send, NULL));
        assert_int_equal(memcmp(in, out, lengths[i]), 0);
    }
    free(in);
}
#endif

static void a_failed_completion_ends_the_job(onward_group *world)
{
    int me = onward_group_rank(world);
    standin.fail_send = me == 0;
    if ((me == 0 ? onward_send(world, "", 1, 1, 0) : onward_recv(world, &me, 1, 0, 0, NULL)) != 0)
        onward_abort(1, "%s", onward_last_error());
}

static void fails_to_start_without_mx(onward_group *world)
{
    standin.init_fails = MX_NO_DEV;
    assert_int_equal(onward_init(0, &world), ONWARD_ERR_UNREACHABLE);
    onward_abort(1, "%s", onward_last_error());
}

static void leaves_its_peers_to_the_next_transport(onward_group *world)
{
    standin.init_fails = MX_NO_DEV;
    assert_ok(onward_init(0, &world));
    assert_int_equal(standin.inits, 1);
    assert_string_equal(onward_route_name(onward_group_context(world), !onward_group_rank(world)),
                        "sm");
    assert_ok(onward_finalize());
}

#define MYRINET "btl=self,mx btl_mx_driver=myrinet "
#define FABRIC "btl=self,mx btl_mx_driver=libfabric btl_mx_provider="

static const struct scenario scenarios[] = {
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = MYRINET},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = MYRINET "progress=async"},
    {SCENARIO(a_burst_keeps_its_order), .ranks = 2, .mca = MYRINET},
    {SCENARIO(a_failed_completion_ends_the_job), .ranks = 2, .mca = MYRINET, .status = 1,
     .says = "a send failed: aborted"},
    {SCENARIO(fails_to_start_without_mx), .ranks = 2, .mca = MYRINET, .own_init = true, .status = 1,
     .says = "mx_init: no MX device"},
    {SCENARIO(leaves_its_peers_to_the_next_transport), .ranks = 2, .own_init = true,
     .mca = "btl=self,mx,sm btl_mx_driver=myrinet btl_mx_priority=90"},
#ifdef WITH_FABRIC
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "tcp;ofi_rxm"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "net"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "shm"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "udp;ofi_rxd"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "strict"},
    {SCENARIO(sends_from_read_only_memory), .ranks = 2, .mca = FABRIC "strict"},
    {SCENARIO(a_burst_waits_for_a_late_receiver), .ranks = 2, .mca = FABRIC "shm"},
#endif
};

int main(int argc, char **argv)
{
    setenv("ONWARD_MCA_mca_base_component_path", build_path("test/components/btl_mx/.libs"), 1);
    setenv("FI_PROVIDER_PATH", build_path("test/components/btl_mx/.libs"), 1);
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
