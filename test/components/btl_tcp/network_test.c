/* Two hosts, made of network namespaces, with a network of 10 Gbit/s and a second one. */
#include "pair.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { FIRST = 1, SECOND = 2 }; /* the networks are 10.0.FIRST.0/24 and 10.0.SECOND.0/24 */

static int hosts[2], taps[2];

static void go_to(int host)
{
    assert_int_equal(setns(hosts[host], CLONE_NEWNET), 0);
}

static void shell(const char *commands, int argument)
{
    char text[16];
    snprintf(text, sizeof text, "%d", argument);
    struct outcome outcome = run_command(WORDS("sh", "-ec", commands, "sh", text));
    assert_string_equal(outcome.err, "");
    assert_int_equal(outcome.status, 0);
    outcome_free(&outcome);
}

/* A veth's speed is fixed, but a tap's can be set, and a bridge reports its fastest port's. */
static void configure(int host, uint32_t speed)
{
    go_to(host);
    struct ifreq request = {.ifr_name = "tap", .ifr_flags = IFF_TAP};
    assert_int_equal(ioctl(taps[host], TUNSETIFF, &request), 0);
    struct ethtool_cmd settings = {ETHTOOL_SSET, .duplex = DUPLEX_FULL};
    ethtool_cmd_speed_set(&settings, speed);
    request.ifr_data = (void *)&settings;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_int_equal(ioctl(fd, SIOCETHTOOL, &request), 0);
    close(fd);
    shell("ip link add second type bridge; ip link set port up master second;"
          "ip link set tap up master second; ip link set second up; ip link set first up;"
          "ip address add 10.0.1.$1/24 dev first; ip address add 10.0.2.$1/24 dev second",
          host + 1);
}

static void make_hosts(uint32_t speed_0, uint32_t speed_1)
{
    for (int host = 0; host < 2; host++) {
        if (unshare(CLONE_NEWNET) != 0 || (taps[host] = open("/dev/net/tun", O_RDWR)) < 0) {
            print_message("skipped: no right to make a network namespace with a tap\n");
            skip();
        }
        hosts[host] = open("/proc/self/ns/net", O_RDONLY);
    }
    shell("for name in first port; do"
          "  ip link add name $name type veth peer name $name netns /proc/self/fd/$1; done",
          hosts[0]);
    configure(0, speed_0);
    configure(1, speed_1);
    for (int host = 0; host < 2; host++) {
        go_to(host);
        shell("until [ $(ip link show up | grep -c 'state UP') -ge 3 ]; do sleep 0.01; done", 0);
    }
}

static int network_in_use(void)
{
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_in peer = {0};
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.sin_family == AF_INET)
            return (int)(ntohl(peer.sin_addr.s_addr) >> 8 & 0xff);
    }
    return 0;
}

/* A receiver that is `late` finds calls at both of its addresses. */
static int network_chosen(int caller, bool late)
{
    assert_ok(load("if_include", "10.0.0.0/16"));
    for (int rank = 0; rank < 2; rank++) {
        go_to(rank);
        assert_ok(open_side(rank, false));
    }
    introduce(0, 1, NULL);
    introduce(1, 0, NULL);
    go_to(caller);
    int before = open_descriptors();
    assert_int_equal(send_next(caller, !caller, 8, ONWARD_BTL_MAY_GATHER), ONWARD_BTL_QUEUED);
    for (int passes = 0; late && passes < 10; pause_for(ONWARD_MILLISECOND)) {
        pass(caller);
        passes += open_descriptors() == before + 2;
    }
    while (!sides[caller].sent || open_descriptors() != before + 2)
        pass_all();
    int network = network_in_use();
    close_all(NULL);
    return network;
}

static void the_fastest_network_is_chosen(void **state)
{
    (void)state;
    make_hosts(100000, 25000);
    for (int caller = 0; caller < 2; caller++) {
        assert_int_equal(network_chosen(caller, false), SECOND);
        assert_int_equal(network_chosen(caller, true), SECOND);
    }
}

static void a_network_is_as_fast_as_its_slower_end(void **state)
{
    (void)state;
    make_hosts(100000, 10000);
    for (int caller = 0; caller < 2; caller++)
        assert_int_equal(network_chosen(caller, false), FIRST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fastest_network_is_chosen),
        cmocka_unit_test(a_network_is_as_fast_as_its_slower_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
