/* Real jobs over each driver: the stand-in for Myrinet Express, and libfabric's providers. */
#include "framework/rma/setting.h"
#include "standin/standin.h"
#include "support/support.h"

#include <hwloc.h>
#include <linux/capability.h>
#include <onward/topology.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

static const size_t lengths[] = {0, 8, 16352, 16353, 40000, (3 << 20) + 1};

static void exchange_with_all(onward_group *world, size_t length_count)
{
    int me = onward_group_rank(world), size = onward_group_size(world);
    char *out = malloc(4 << 20), *in = malloc(4 << 20);
    for (int step = 1; step < size; step++) {
        int to = (me + step) % size, from = (me + size - step) % size;
        assert_string_equal(onward_route_name(onward_group_context(world), to), "mx");
        for (size_t i = 0; i < length_count; i++) {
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

static void every_pair_exchanges(onward_group *world)
{
    exchange_with_all(world, COUNT(lengths));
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

static void a_stalled_transfer_ends_with_its_peer(onward_group *world)
{
    static char large[1 << 20];
    onward_request *request;
    standin.stalled = true;
    if (onward_group_rank(world) == 1) {
        assert_ok(onward_isend(world, large, sizeof large, 0, 0, &request));
        assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
        pause_for(60 * ONWARD_SECOND);
    }
    assert_ok(onward_probe(world, 1, 0, ONWARD_FOREVER, NULL, NULL));
    assert_ok(onward_irecv(world, large, sizeof large, 1, 0, &request));
    onward_send(world, NULL, 0, 1, 1);
    assert_int_equal(onward_wait(&request, NULL), ONWARD_ERR_PEER_LOST);
    onward_abort(1, "%s", onward_last_error());
}

/* Among twelve hosts, the proof leaves out the pairs that are five apart. */
static void pairs_that_the_proof_missed_go_by_tcp(onward_group *world)
{
    ranks_per_host = 1;
    assert_ok(onward_init(0, &world));
    standin.connecting = FAILS_TO_CONNECT;
    exchange_with_all(world, COUNT(lengths) - 1);
    assert_ok(onward_finalize());
}

static void fails_to_start_without_mx(onward_group *world)
{
    standin.init_fails = MX_NO_DEV;
    assert_int_equal(onward_init(0, &world), ONWARD_ERR_UNREACHABLE);
    onward_abort(1, "%s", onward_last_error());
}

/* Joins as one of two hosts, with two contexts that must both take the route. Returns what the two
 * ranks wrote meanwhile. */
static const char *join_by(const char *route)
{
    static char said[2][8192], both[sizeof said];
    onward_group *world, *second = NULL;
    int log = memfd_create("log", 0), original = dup(STDERR_FILENO);
    ranks_per_host = 1;
    dup2(log, STDERR_FILENO);
    int status = onward_init(0, &world);
    if (status == ONWARD_OK)
        status = onward_world_create(1, ONWARD_THREAD_SINGLE, &second);
    dup2(original, STDERR_FILENO);
    if (status != ONWARD_OK)
        onward_abort(1, "%s", onward_last_error());
    int me = onward_group_rank(world);
    assert_string_equal(onward_route_name(onward_group_context(world), !me), route);
    assert_string_equal(onward_route_name(onward_group_context(second), !me), route);
    assert_true(pread(log, said[me], sizeof *said - 1, 0) >= 0);
    assert_ok(onward_send(world, said[me], strlen(said[me]), !me, 0));
    assert_ok(onward_recv(world, said[!me], sizeof *said - 1, !me, 0, NULL));
    assert_ok(onward_finalize());
    stpcpy(stpcpy(both, said[0]), said[1]);
    return both;
}

static void falls_back_with_one_notice(const char *cause)
{
    const char *said = join_by("tcp");
    assert_contains(said, "using a slower transport in place of mx");
    assert_contains(said, cause);
    assert_string_equal(strchr(said, '\n'), "\n");
}

static bool is_last_rank(void)
{
    const char *rank = getenv("ONWARD_RANK");
    return rank && strcmp(rank, "1") == 0;
}

static void leaves_its_peers_to_the_next_transport(onward_group *world)
{
    (void)world;
    standin.init_fails = MX_NO_DEV;
    assert_string_equal(join_by("tcp"), "");
    assert_int_equal(standin.inits, 2);
}

static void a_failed_probe_leaves_the_job_to_tcp(onward_group *world)
{
    (void)world;
    standin.fail_send = is_last_rank();
    falls_back_with_one_notice("a send failed");
}

#ifdef WITH_FABRIC
static void a_port_that_leads_nowhere(onward_group *world)
{
    (void)world;
    if (is_last_rank())
        setenv("STRICT_UNPLUGGED", "lo", 1);
    falls_back_with_one_notice("no answer within btl_mx_proof_timeout");
}

static void too_little_memory_may_be_locked(onward_group *world)
{
    (void)world;
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    limit.rlim_cur = limit.rlim_max < 8 << 20 ? limit.rlim_max : 8 << 20;
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    assert_int_equal(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~(1U << CAP_IPC_LOCK);
    assert_int_equal(syscall(SYS_capset, &header, sets), 0);
    setenv("STRICT_RXM", "1", 1);
    falls_back_with_one_notice("`ulimit -l`");
}

/* Shows hwloc a machine of two packages. The second has this thread's CPU, and nic1. */
static void sit_beside_nic1(void)
{
    int cpu = sched_getcpu(), file = memfd_create("topology", 0);
    struct onward_cpus cpus = {{0}};
    onward_cpus_put(&cpus, cpu);
    assert_ok(onward_cpus_bind(&cpus));
    char *sets[3], path[64];
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    for (int i = 0; i < 2; i++) {
        hwloc_bitmap_only(set, (unsigned)(cpu + !i));
        hwloc_bitmap_asprintf(&sets[i], set);
    }
    hwloc_bitmap_set(set, (unsigned)cpu + 1);
    hwloc_bitmap_asprintf(&sets[2], set);
#define OBJECT(type) \
    "<object type=\"" type "\" os_index=\"%d\" cpuset=\"%s\" complete_cpuset=\"%s\" " \
    "nodeset=\"0x1\" complete_nodeset=\"0x1\""
    dprintf(file, "<topology version=\"2.0\">\n" OBJECT("Machine") ">\n" OBJECT("NUMANode") "/>\n",
            0, sets[2], sets[2], 0, sets[2], sets[2]);
    for (int i = 1; i >= 0; i--)
        dprintf(file,
                OBJECT("Package") ">\n" OBJECT(
                    "PU") "/>\n"
                          "<object type=\"OSDev\" name=\"nic%d\" osdev_type=\"3\"/>\n</object>\n",
                i, sets[i], sets[i], cpu + !i, sets[i], sets[i], i);
    dprintf(file, "</object>\n</topology>\n");
    for (int i = 0; i < 3; i++)
        free(sets[i]);
    hwloc_bitmap_free(set);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    setenv("HWLOC_XMLFILE", path, 1);
    setenv("STRICT_NICS", "2", 1);
}

static void takes_the_nearest_nic(onward_group *world)
{
    (void)world;
    sit_beside_nic1();
    const char *said = join_by("mx");
    assert_contains(said, "uses strict on nic1");
    assert_null(strstr(said, "nic0"));
}

static void takes_the_first_nic_if_the_nearest_leads_nowhere(onward_group *world)
{
    (void)world;
    sit_beside_nic1();
    setenv("STRICT_UNPLUGGED", "nic1", 1);
    const char *said = join_by("mx");
    assert_contains(said, "uses strict on nic0");
    assert_null(strstr(said, "slower"));
}
#endif

#define MYRINET "btl=self,mx btl_mx_driver=myrinet "
#define FABRIC "btl=self,mx btl_mx_driver=libfabric btl_mx_provider="
#define UNASKED SEVERAL_HOSTS " btl_mx_devices=/dev/null btl_mx_driver="
#define ON_DEMAND "boot_base_eager_ranks=0 "
#define STRICT UNASKED "libfabric btl_mx_provider=strict "

static const struct scenario scenarios[] = {
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = MYRINET},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = MYRINET "progress=async"},
    {SCENARIO(a_burst_keeps_its_order), .ranks = 2, .mca = MYRINET},
    {SCENARIO(a_failed_completion_ends_the_job), .ranks = 2, .mca = MYRINET, .status = 1,
     .says = "a send failed: aborted"},
    {SCENARIO(a_stalled_transfer_ends_with_its_peer), .ranks = 2,
     .mca = MYRINET "btl_mx_silence_limit=250ms", .status = 1, .says = "btl_mx_silence_limit"},
    {SCENARIO(pairs_that_the_proof_missed_go_by_tcp), .ranks = 12, .own_init = true,
     .mca = UNASKED "myrinet", .says = "using a slower transport in place of mx to rank"},
    {SCENARIO(pairs_that_the_proof_missed_go_by_tcp), .ranks = 12, .own_init = true,
     .mca = ON_DEMAND UNASKED "myrinet", .says = "using a slower transport in place of mx to rank"},
    {SCENARIO(a_failed_probe_leaves_the_job_to_tcp), .ranks = 2, .own_init = true,
     .mca = ON_DEMAND UNASKED "myrinet"},
    {SCENARIO(fails_to_start_without_mx), .ranks = 2, .mca = MYRINET, .own_init = true, .status = 1,
     .says = "mx_init: no MX device"},
    {SCENARIO(leaves_its_peers_to_the_next_transport), .ranks = 2, .own_init = true,
     .mca = UNASKED "myrinet"},
    {SCENARIO(a_failed_probe_leaves_the_job_to_tcp), .ranks = 2, .own_init = true,
     .mca = UNASKED "myrinet"},
#ifdef WITH_FABRIC
    {SCENARIO(a_port_that_leads_nowhere), .ranks = 2, .own_init = true,
     .mca = STRICT "btl_mx_proof_timeout=50ms"},
    {SCENARIO(a_port_that_leads_nowhere), .ranks = 2, .own_init = true,
     .mca = STRICT "btl_mx_proof_timeout=50ms btl=self,mx,tcp", .status = 1,
     .says = "cannot reach rank"},
    {SCENARIO(too_little_memory_may_be_locked), .ranks = 2, .own_init = true, .mca = STRICT},
    {SCENARIO(takes_the_nearest_nic), .ranks = 2, .own_init = true,
     .mca = STRICT "btl_base_verbose=1"},
    {SCENARIO(takes_the_first_nic_if_the_nearest_leads_nowhere), .ranks = 2, .own_init = true,
     .mca = STRICT "btl_base_verbose=1"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "tcp;ofi_rxm"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "net"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "shm"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "udp;ofi_rxd"},
    {SCENARIO(every_pair_exchanges), .ranks = 3, .mca = FABRIC "strict"},
    {SCENARIO(sends_from_read_only_memory), .ranks = 2, .mca = FABRIC "strict"},
    {SCENARIO(a_burst_waits_for_a_late_receiver), .ranks = 2, .mca = FABRIC "shm"},
    {SCENARIO(a_burst_waits_for_a_late_receiver), .ranks = 2, .mca = FABRIC "shm progress=async"},
#endif
};

int main(int argc, char **argv)
{
    setenv("ONWARD_MCA_mca_base_component_path", build_path("test/components/btl_mx/.libs"), 1);
    setenv("FI_PROVIDER_PATH", build_path("test/components/btl_mx/.libs"), 1);
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
