/* The libfabric driver, on each provider that runs without hardware. test/verbs names another in
 * PROVIDER. */
#include "rig.h"

#include <dirent.h>
#include <dlfcn.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FABRIC "driver=libfabric "

static bool isolated; /* in a network namespace of its own */

static void start_on(void **state, int count, const char *more)
{
    char parameters[256];
    const char *provider = getenv("PROVIDER");
    snprintf(parameters, sizeof parameters, FABRIC "provider=%s %s",
             provider ? provider : (char *)*state, more);
    rig_start(count, parameters);
}

static void shell(const char *commands)
{
    if (!isolated) {
        print_message("skipped: no right to make a network namespace\n");
        skip();
    }
    struct outcome outcome = run_command(WORDS("sh", "-ec", commands));
    assert_string_equal(outcome.err, "");
    assert_int_equal(outcome.status, 0);
    outcome_free(&outcome);
}

static int teardown(void **state)
{
    unsetenv("STRICT_REGION_LIMIT");
    unsetenv("STRICT_RXM");
    if (isolated)
        shell("ip link set lo up");
    return rig_teardown(state);
}

static bool libfabric_is_loaded(void)
{
    return dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
}

static int descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void on_signal(int number)
{
    (void)number;
}

/* This runs first: the library is never unloaded. */
static void loads_libfabric_late_and_leaves_no_trace(void **state)
{
    (void)state;
    struct sigaction before[NSIG] = {0}, after;
    signal(SIGTERM, on_signal);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    setenv("HFI_NO_BACKTRACE", "the user's", 1);

    assert_ok(rig_load(FABRIC "devices=/dev/no-such-fabric*"));
    assert_int_equal(rig_open(0, false), ONWARD_ERR_UNSUPPORTED);
    assert_contains(onward_last_error(), "no fabric hardware");
    assert_false(libfabric_is_loaded());
    assert_ok(rig_open(0, true));
    assert_true(libfabric_is_loaded());

    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGTERM));
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &after) == 0)
            assert_true(after.sa_handler == before[number].sa_handler);
    assert_null(getenv("IPATH_NO_BACKTRACE"));
    assert_string_equal(getenv("HFI_NO_BACKTRACE"), "the user's");
    signal(SIGTERM, SIG_DFL);
}

static void unasked_it_takes_only_hardware(void **state)
{
    assert_ok(rig_load(FABRIC "devices=/dev/{none,nul}* provider=tcp,net,udp,shm"));
    assert_int_equal(rig_open(0, false), ONWARD_ERR_UNSUPPORTED);
    assert_contains(onward_last_error(), "no suitable hardware");
    rig_teardown(state);
    assert_ok(rig_load(FABRIC "devices=/dev/null provider=tcp,strict"));
    assert_ok(rig_open(0, false));
}

static void names_what_it_cannot_find(void **state)
{
    assert_ok(rig_load(FABRIC "provider=nonesuch,tcp domain=eth77"));
    assert_int_equal(rig_open(0, true), ONWARD_ERR_UNSUPPORTED);
    assert_contains(onward_last_error(), "btl_mx_provider=nonesuch,tcp and btl_mx_domain=eth77");
    rig_teardown(state);
    assert_ok(rig_load(FABRIC "provider=tcp receives=60000 cell_size=2k"));
    assert_int_equal(rig_open(0, true), ONWARD_ERR_PARAM);
    assert_contains(onward_last_error(), "lower btl_mx_receives");
}

/* Both the provider's port and the witness's, and no other. */
static void assert_listens_on(const char *parameters, int other_host, const char *address)
{
    assert_ok(rig_load(parameters));
    hosts[1] = other_host;
    assert_ok(rig_open(0, true));
    char command[256];
    snprintf(command, sizeof command,
             "test $(ss -Hltn | wc -l) = 2; test $(ss -Hltn src %s | wc -l) = 2", address);
    shell(command);
    rig_teardown(NULL);
}

static void listens_where_its_peers_are(void **state)
{
    (void)state;
    shell("ip link add docker0 type veth peer name wire0; ip link set wire0 up;"
          "ip link set docker0 up; ip address add 172.17.0.1/16 dev docker0");
    assert_ok(rig_load(FABRIC "provider=shm,tcp"));
    hosts[1] = 1;
    assert_int_equal(rig_open(0, true), ONWARD_ERR_UNSUPPORTED);
    rig_teardown(NULL);
    shell("ip address add 10.9.0.1/24 dev wire0");
    assert_listens_on(FABRIC, 0, "127.0.0.1");
    assert_listens_on(FABRIC, 1, "10.9.0.1");
    assert_listens_on(FABRIC "domain=docker0", 1, "172.17.0.1");
    shell("ip link delete docker0");
}

static void carries_fragments_and_bulk_data(void **state)
{
    start_on(state, 2, "piece_size=256k");
    stream(0, 1, 500);
    stream(1, 0, 50);
    transfer_many(0, 1, 256 << 10);
    assert_int_equal(ranks[0].losses + ranks[1].losses, 0);
}

/* Drives until the rank sleeps through more than a tick's period, which shows that none is set. */
static void await_last_tick(int rank)
{
    struct pollfd wakeup = {onward_context_fd(ranks[rank].setup.context), POLLIN};
    DRIVE_UNTIL(onward_context_arm(ranks[rank].setup.context) == ONWARD_OK &&
                poll(&wakeup, 1, 400) == 0);
}

static void sleeps_until_an_arrival(void **state)
{
    start_on(state, 2, "");
    /* Rank 1 sends nothing more, so from here on no timer can end its sleep. */
    await_last_tick(1);
    void *receiver = ranks[1].endpoint.state;
    struct pollfd wakeup = {onward_context_fd(ranks[1].setup.context), POLLIN};
    for (int round = 0; round < 20; round++) {
        DRIVE_UNTIL(btl->arm(receiver) == ONWARD_OK &&
                    onward_context_arm(ranks[1].setup.context) == ONWARD_OK &&
                    poll(&wakeup, 1, 0) == 0);
        ranks[1].away = true;
        send_next(0, 1, 8);
        assert_int_equal(poll(&wakeup, 1, 30000), 1);
        ranks[1].away = false;
        settle(0, 1);
    }
}

static void bounds_its_sleep_without_a_descriptor(void **state)
{
    start_on(state, 2, "");
    drive();
    assert_in_range(btl->arm(ranks[1].endpoint.state), 1, 1000);
}

static void what_is_reported_sent_needs_no_further_call(void **state)
{
    start_on(state, 2, "");
    ranks[1].away = true;
    for (int refusals = 0; refusals < 100; drive())
        refusals = send_next(0, 1, 3000) == ONWARD_AGAIN ? refusals + 1 : 0;
    ranks[0].away = true;
    ranks[1].away = false;
    DRIVE_UNTIL(ranks[1].delivered[0] >= ranks[0].sent[1]);
}

static void leave_arrivals_unread(int from)
{
    ranks[0].away = true;
    for (int i = 0; i < 8; i++)
        assert_int_equal(send_next(from, 0, 8), ONWARD_BTL_QUEUED);
    DRIVE_UNTIL(ranks[from].sent[0] == ranks[from].taken[0]);
    ranks[0].away = false;
}

/* As when a peer dies just after sending, and when a probe comes during finalize. */
static void closes_with_arrivals_unread(void **state)
{
    start_on(state, 3, "");
    leave_arrivals_unread(2);
    btl->disconnect(ranks[0].links[2]);
    stream(1, 0, 10);
    assert_int_equal(ranks[0].delivered[2], 1);
    leave_arrivals_unread(1);
    rig_close(0);
    assert_int_equal(ranks[0].delivered[1], 11);
}

static void drops_messages_from_another_job(void **state)
{
    start_on(state, 2, "receives=2");
    /* One stranger has our tags but not our token, the other neither. Both claim to be rank 0. */
    ranks[2].setup.secret[0]++;
    memset(ranks[3].setup.secret, 1, ONWARD_BTL_SECRET);
    for (int stranger = 2; stranger < 4; stranger++) {
        ranks[stranger].setup.rank = 0;
        assert_ok(rig_open(stranger, true));
        rig_connect(stranger, 1);
        for (int i = 0; i < 10; i++)
            assert_int_equal(send_next(stranger, 1, 1000), ONWARD_BTL_QUEUED);
        DRIVE_UNTIL(ranks[stranger].sent[1] == 10);
    }
    drive_for(20 * ONWARD_MILLISECOND);
    assert_int_equal(ranks[1].delivered[0], 1);
    stream(0, 1, 10);
    assert_int_equal(ranks[1].losses, 0);
}

static void memory_that_cannot_be_registered(void **state)
{
    start_on(state, 2, "");
    /* Each send is of several pieces, and all of them share the one bounce buffer. */
    struct transfer refused, bounced[3];
    for (size_t i = 0; i < COUNT(bounced); i++)
        assert_ok(transfer_expect(&bounced[i], 0, 1, (3 << 20) + 1000 + i));
    setenv("STRICT_REGION_LIMIT", "0", 1);
    assert_int_equal(transfer_expect(&refused, 0, 1, 100000), ONWARD_AGAIN);
    for (size_t i = 0; i < COUNT(bounced); i++)
        transfer_send(&bounced[i], 0, 1);
    stream(0, 1, 20);
    DRIVE_UNTIL(ranks[0].bulks_done == COUNT(bounced) && ranks[1].bulks_done == COUNT(bounced));
    assert_int_equal(rig_open(2, true), ONWARD_ERR_MEMORY);
    assert_contains(onward_last_error(), "ulimit -l");
    transfer_free(&refused);
    for (size_t i = 0; i < COUNT(bounced); i++)
        transfer_free(&bounced[i]);
}

static void too_many_transfers_go_as_fragments(void **state)
{
    start_on(state, 2, "");
    static struct transfer transfers[4096];
    size_t count = 0;
    while (transfer_expect(&transfers[count], 0, 1, 100) == ONWARD_OK)
        assert_true(++count < COUNT(transfers));
    stream(0, 1, 200);
    for (size_t i = 0; i < count; i++)
        transfer_send(&transfers[i], 0, 1);
    DRIVE_UNTIL(ranks[1].bulks_done == count && ranks[0].bulks_done == count);
    for (size_t i = 0; i <= count; i++)
        transfer_free(&transfers[i]);
}

static void finds_a_dead_peer_and_goes_on(void **state)
{
    start_on(state, 3, "");
    struct transfer transfer;
    assert_ok(transfer_expect(&transfer, 2, 0, 16 << 20));
    transfer_send(&transfer, 2, 0);
    DRIVE_UNTIL(((char *)transfer.in.data)[1]);
    rig_close(2);
    send_next(1, 2, 8);
    DRIVE_UNTIL(*ranks[0].lost[2] && *ranks[1].lost[2]);
    btl->disconnect(ranks[0].links[2]);
    btl->disconnect(ranks[1].links[2]);
    transfer_free(&transfer);
    stream(0, 1, 100);
    assert_int_equal(ranks[0].losses + ranks[1].losses, 2);
}

static void spares_a_computing_peer_until_its_link_is_cut(void **state)
{
    shell("true");
    start_on(state, 2, "timeout=1s");
    assert_ok(rig_open(2, true)); /* which the provider has yet to connect to */
    rig_connect(0, 2);
    ranks[1].away = ranks[2].away = true;
    send_next(0, 1, 8);
    send_next(0, 2, 8);
    drive_for(2500 * ONWARD_MILLISECOND);
    assert_int_equal(ranks[0].losses, 0);
    shell("ip link set lo down");
    DRIVE_UNTIL(ranks[0].losses == 2);
    assert_contains(ranks[0].lost[1], "btl_mx_timeout");
}

/* Has the rank publish a port that is taken, and where nobody listens. Returns that socket. */
static int put_witness_behind_firewall(int rank)
{
    struct sockaddr_in closed = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&closed, sizeof closed), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&closed, &(socklen_t){sizeof closed}), 0);
    uint8_t *witness = ranks[rank].endpoint.address + 5 * sizeof(uint32_t);
    assert_memory_equal(witness + offsetof(struct sockaddr_in, sin_addr), &closed.sin_addr, 4);
    memcpy(witness, &closed, sizeof closed);
    return fd;
}

static void a_firewall_does_not_pass_for_a_death(void **state)
{
    (void)state;
    shell("true"); /* with that right, any memory may be locked */
    setenv("STRICT_RXM", "1", 1);
    with_tcp = true;
    assert_ok(rig_load(FABRIC "provider=strict"));
    assert_ok(rig_open(0, true));
    assert_ok(rig_open(1, true));
    int firewall = put_witness_behind_firewall(1);
    rig_connect(0, 1);
    ranks[1].away = true;
    send_next(0, 1, 8);
    drive_for(1600 * ONWARD_MILLISECOND);
    assert_int_equal(ranks[0].losses, 0);
    rig_close(1);
    DRIVE_UNTIL(ranks[0].losses);
    assert_contains(ranks[0].lost[1], "its process has ended");
    close(firewall);
}

static void leaving_a_stalled_transfer_harms_no_other_peer(void **state)
{
    start_on(state, 3, "");
    struct transfer transfer;
    assert_ok(transfer_expect(&transfer, 0, 1, 16 << 20));
    transfer_send(&transfer, 0, 1);
    ranks[0].away = true;
    for (int i = 0; i < 10; i++)
        drive();
    /* Rank 1 now waits for a piece that it has asked for. */
    btl->disconnect(ranks[1].links[0]);
    memset(transfer.in.data, 0, transfer.in.length);
    ranks[0].away = false;
    stream(2, 1, 100);
    assert_int_equal(((char *)transfer.in.data)[1], 0);
    assert_int_equal(ranks[1].losses, 0);
    rig_teardown(state);
    transfer_free(&transfer);
}

static void a_peer_that_returns_costs_nothing_more(void **state)
{
    int before = descriptors();
    start_on(state, 2, "");
    int connected = descriptors();
    ranks[1].away = true;
    send_next(0, 1, 8);
    DRIVE_UNTIL(descriptors() > connected);
    ranks[1].away = false;
    DRIVE_UNTIL(descriptors() == connected);
    await_last_tick(0);
    assert_int_equal(ranks[0].losses + ranks[1].losses, 0);
    rig_teardown(state);
    assert_int_equal(descriptors(), before);
}

#define TEST(name) cmocka_unit_test_teardown(name, teardown)
#define ON(provider, name) \
    { \
#name " on " provider, name, NULL, teardown, (char[]) \
        { \
            provider \
        } \
    }

int main(int argc, char **argv)
{
    setenv("FI_PROVIDER_PATH", build_path("test/components/btl_mx/.libs"), 1);
    isolated = !getenv("PROVIDER") && unshare(CLONE_NEWNET) == 0;
    if (isolated)
        shell("ip link set lo up");
    const struct CMUnitTest tests[] = {
        TEST(loads_libfabric_late_and_leaves_no_trace),
        TEST(unasked_it_takes_only_hardware),
        TEST(names_what_it_cannot_find),
        TEST(listens_where_its_peers_are),
        ON("tcp;ofi_rxm", carries_fragments_and_bulk_data),
        ON("net", carries_fragments_and_bulk_data),
        ON("udp;ofi_rxd", carries_fragments_and_bulk_data),
        ON("shm", carries_fragments_and_bulk_data),
        ON("strict", carries_fragments_and_bulk_data),
        ON("tcp;ofi_rxm", sleeps_until_an_arrival),
        ON("net", sleeps_until_an_arrival),
        ON("shm", bounds_its_sleep_without_a_descriptor),
        ON("tcp;ofi_rxm", what_is_reported_sent_needs_no_further_call),
        ON("net", what_is_reported_sent_needs_no_further_call),
        ON("tcp;ofi_rxm", closes_with_arrivals_unread),
        ON("tcp;ofi_rxm", drops_messages_from_another_job),
        ON("net", drops_messages_from_another_job),
        ON("strict", memory_that_cannot_be_registered),
        ON("net", too_many_transfers_go_as_fragments),
        ON("tcp;ofi_rxm", finds_a_dead_peer_and_goes_on),
        ON("net", finds_a_dead_peer_and_goes_on),
        ON("tcp;ofi_rxm", spares_a_computing_peer_until_its_link_is_cut),
        TEST(a_firewall_does_not_pass_for_a_death),
        ON("tcp;ofi_rxm", leaving_a_stalled_transfer_harms_no_other_peer),
        ON("tcp;ofi_rxm", a_peer_that_returns_costs_nothing_more),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
