#include "network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <linux/ethtool.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum { MAPPED_AT = 12, SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static struct in6_addr mapped(in_addr_t v4)
{
    struct in6_addr ip = {.s6_addr = {[MAPPED_AT - 2] = 0xff, 0xff}};
    memcpy(&ip.s6_addr[MAPPED_AT], &v4, sizeof v4);
    return ip;
}

static struct in6_addr ip_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return mapped(((const struct sockaddr_in *)address)->sin_addr.s_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

static union socket_address socket_address(struct in6_addr ip, uint16_t port)
{
    union socket_address address = {.v6 = {AF_INET6, htons(port), .sin6_addr = ip}};
    if (IN6_IS_ADDR_V4MAPPED(&ip)) {
        address.v4 = (struct sockaddr_in){AF_INET, htons(port)};
        memcpy(&address.v4.sin_addr, &ip.s6_addr[MAPPED_AT], sizeof address.v4.sin_addr);
    }
    return address;
}

struct tcp_text tcp_ip_text(struct in6_addr ip)
{
    struct tcp_text out;
    bool v4 = IN6_IS_ADDR_V4MAPPED(&ip);
    inet_ntop(v4 ? AF_INET : AF_INET6, &ip.s6_addr[v4 ? MAPPED_AT : 0], out.text, sizeof out.text);
    return out;
}

static bool same_subnet(struct in6_addr a, struct in6_addr b, struct in6_addr mask)
{
    for (size_t i = 0; i < sizeof mask; i++)
        if ((a.s6_addr[i] ^ b.s6_addr[i]) & mask.s6_addr[i])
            return false;
    return IN6_IS_ADDR_V4MAPPED(&a) == IN6_IS_ADDR_V4MAPPED(&b);
}

/* Reads ADDRESS or ADDRESS/BITS. */
static bool parse_subnet(const char *entry, struct in6_addr *ip, struct in6_addr *mask)
{
    char text[INET6_ADDRSTRLEN], *end;
    const char *slash = strchrnul(entry, '/');
    snprintf(text, sizeof text, "%.*s", (int)(slash - entry), entry);
    in_addr_t v4;
    long skipped = 0, bits = 128;
    if (inet_pton(AF_INET, text, &v4) == 1) {
        *ip = mapped(v4);
        skipped = 8 * MAPPED_AT;
    } else if (inet_pton(AF_INET6, text, ip) != 1) {
        return false;
    }
    if (*slash) {
        bits = strtol(slash + 1, &end, 10);
        if (end == slash + 1 || *end || bits < 0 || bits > 128 - skipped)
            return false;
        bits += skipped;
    }
    *mask = in6addr_any;
    for (long bit = 0; bit < bits; bit++)
        mask->s6_addr[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    return true;
}

int tcp_check_interfaces(const char *parameter, const char *const *entries)
{
    struct in6_addr ip, mask;
    for (; *entries; entries++) {
        const char *entry = *entries;
        bool name = !strpbrk(entry, "/ ") && entry[strspn(entry, "0123456789.")] &&
                    strlen(entry) < IFNAMSIZ;
        if (!name && !parse_subnet(entry, &ip, &mask))
            return onward_fail(ONWARD_ERR_PARAM,
                               "%s: \"%s\" is neither an interface, such as eth0, nor a subnet, "
                               "such as 10.1.0.0/16 or fd00::/64",
                               parameter, entry);
    }
    return ONWARD_OK;
}

static bool matches(const char *const *entries, const struct ifaddrs *interface)
{
    struct in6_addr ip, mask;
    for (; *entries; entries++)
        if (parse_subnet(*entries, &ip, &mask) ? same_subnet(ip, ip_of(interface->ifa_addr), mask)
                                               : strcmp(*entries, interface->ifa_name) == 0)
            return true;
    return false;
}

static bool usable(const struct ifaddrs *interface)
{
    const struct sockaddr *address = interface->ifa_addr;
    if (!address || !interface->ifa_netmask || !(interface->ifa_flags & IFF_UP) ||
        (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    struct in6_addr ip = ip_of(address);
    return !IN6_IS_ADDR_LINKLOCAL(&ip) && !matches(tcp_params.exclude, interface) &&
           (!*tcp_params.include || matches(tcp_params.include, interface));
}

/* In Mbit/s, as the driver reports it. A tunnel's figure is made up, so it comes last. A virtual
 * machine's interface may report none, and then ties with the usual figure of virtual links. */
static uint32_t speed_of(const struct ifaddrs *interface)
{
    enum { VIRTUAL_SPEED = 10000 };
    if (interface->ifa_flags & IFF_POINTOPOINT)
        return 0;
    struct ethtool_cmd settings = {ETHTOOL_GSET};
    struct ifreq request = {.ifr_data = (void *)&settings};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface->ifa_name);
    int fd = socket(interface->ifa_addr->sa_family, SOCKET_TYPE, 0);
    uint32_t speed = ioctl(fd, SIOCETHTOOL, &request) == 0 ? ethtool_cmd_speed(&settings) : 0;
    close(fd);
    return speed == 0 || speed == (uint32_t)SPEED_UNKNOWN ? VIRTUAL_SPEED : speed;
}

static int list_addresses(struct tcp_network *network, bool one_host)
{
    struct tcp_listing *listing = &network->listing;
    *listing = (struct tcp_listing){TCP_WIRE_VERSION, .count = 1};
    listing->addresses[0].ip = mapped(htonl(INADDR_LOOPBACK));
    bool including = *tcp_params.include, any = false, loopback4 = false, loopback6 = false;
    if (one_host && !including && !*tcp_params.exclude)
        return ONWARD_OK;

    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return onward_fail_errno("cannot list the network interfaces");
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        if (!usable(each))
            continue;
        struct in6_addr ip = ip_of(each->ifa_addr);
        any = true;
        loopback4 |= IN6_ARE_ADDR_EQUAL(&ip, &listing->addresses[0].ip);
        loopback6 |= IN6_IS_ADDR_LOOPBACK(&ip);
        if (one_host || listing->count == TCP_ADDRESSES_MAX ||
            (each->ifa_flags & IFF_LOOPBACK && !including))
            continue;
        network->masks[listing->count] = ip_of(each->ifa_netmask);
        listing->addresses[listing->count++] = (struct tcp_address){ip, speed_of(each)};
    }
    freeifaddrs(interfaces);
    if (loopback6 && !loopback4)
        listing->addresses[0].ip = in6addr_loopback;
    if (including && !any)
        return onward_fail(ONWARD_ERR_PARAM,
                           "btl_tcp_if_include (%s%s) leaves this host no address; "
                           "`ip address` lists its interfaces",
                           tcp_params.include[0], tcp_params.include[1] ? ", ..." : "");
    return ONWARD_OK;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static int close_keeping_errno(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static int listen_at(struct in6_addr ip, uint16_t *port)
{
    union socket_address address = socket_address(ip, *port);
    socklen_t length = sizeof address;
    int fd = socket(address.any.sa_family, SOCKET_TYPE, 0);
    if (fd < 0)
        return -1;
    if (*port) /* an earlier job's connections may linger there */
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, &address.any, length) != 0 || listen(fd, INT_MAX) != 0 ||
        getsockname(fd, &address.any, &length) != 0)
        return close_keeping_errno(fd);
    *port = ntohs(address.v4.sin_port);
    return fd;
}

int tcp_listen(struct tcp_network *network, bool one_host)
{
    struct tcp_listing *listing = &network->listing;
    int status = list_addresses(network, one_host);
    if (status != ONWARD_OK)
        return status;
    struct in6_addr ip = listing->addresses[0].ip;
    if (listing->count > 1) {
        ip = mapped(htonl(INADDR_ANY));
        for (uint32_t i = 0; i < listing->count; i++)
            if (!IN6_IS_ADDR_V4MAPPED(&listing->addresses[i].ip))
                ip = in6addr_any;
    }
    for (int64_t port = tcp_params.port_min; port <= tcp_params.port_max; port++) {
        listing->port = (uint16_t)port;
        int fd = listen_at(ip, &listing->port);
        if (fd >= 0)
            return fd;
        if (errno != EADDRINUSE || port == 0)
            return onward_fail_errno("cannot listen at %s port %d", tcp_ip_text(ip).text,
                                     (int)port);
    }
    return onward_fail(ONWARD_ERR_SYSTEM,
                       "ports %d to %d are all in use; each context of each rank needs one, so "
                       "widen btl_tcp_port_min to btl_tcp_port_max",
                       (int)tcp_params.port_min, (int)tcp_params.port_max);
}

static struct tcp_candidate assess(const struct tcp_network *network, struct tcp_address address)
{
    struct tcp_candidate candidate = {address.ip, .locality = TCP_ROUTED, .speed = address.speed};
    for (uint32_t i = 1; i < network->listing.count; i++) {
        const struct tcp_address *own = &network->listing.addresses[i];
        if (IN6_ARE_ADDR_EQUAL(&address.ip, &own->ip))
            return (struct tcp_candidate){address.ip, .locality = TCP_OWN_ADDRESS};
        if (same_subnet(address.ip, own->ip, network->masks[i])) {
            candidate.locality = TCP_SHARED_SUBNET;
            candidate.speed = MIN(own->speed, address.speed);
        }
    }
    return candidate;
}

static bool precedes(const struct tcp_candidate *a, const struct tcp_candidate *b)
{
    return a->locality != b->locality ? a->locality < b->locality : a->speed > b->speed;
}

/* An insertion sort, which leaves equals in the peer's order. */
int tcp_list_candidates(const struct tcp_network *network, const struct tcp_listing *peer,
                        struct tcp_candidate *candidates)
{
    int count = (int)peer->count - 1;
    for (int i = 0; i < count; i++) {
        struct tcp_candidate next = assess(network, peer->addresses[i + 1]);
        next.trusted =
            next.locality == TCP_SHARED_SUBNET || (next.locality == TCP_ROUTED && count == 1);
        int at = i;
        for (; at > 0 && precedes(&next, &candidates[at - 1]); at--)
            candidates[at] = candidates[at - 1];
        candidates[at] = next;
    }
    return count;
}

int tcp_socket_dial(struct in6_addr ip, uint16_t port)
{
    union socket_address address = socket_address(ip, port);
    int fd = socket(address.any.sa_family, SOCKET_TYPE, 0);
    if (fd >= 0 && connect(fd, &address.any, sizeof address) != 0 && errno != EINPROGRESS)
        return close_keeping_errno(fd);
    return fd;
}

bool tcp_socket_listed(int fd, const struct tcp_listing *listing, struct in6_addr *ip)
{
    union socket_address address = {0};
    socklen_t length = sizeof address;
    if (getsockname(fd, &address.any, &length) != 0)
        return false;
    *ip = ip_of(&address.any);
    for (uint32_t i = 0; i < listing->count; i++)
        if (IN6_ARE_ADDR_EQUAL(ip, &listing->addresses[i].ip))
            return true;
    return false;
}

void tcp_socket_tune(int fd, struct in6_addr ip)
{
    int quarter = (int)(tcp_params.timeout / 4 / ONWARD_SECOND), seconds = quarter ? quarter : 1;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, TCP_KEEPALIVE_CHECKS);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    /* Loopback has no congestion, and BBR would pace it, at times to two thirds of its speed. */
    struct in6_addr loopback = mapped(htonl(INADDR_LOOPBACK));
    if (IN6_ARE_ADDR_EQUAL(&ip, &loopback) || IN6_IS_ADDR_LOOPBACK(&ip))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno");
}

void tcp_socket_set_nagle(int fd, bool on)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, !on);
}

/* Turned off again, or the kernel would go on to acknowledge each packet. */
void tcp_socket_ack(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
    set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0);
}

bool tcp_socket_drained(int fd)
{
    int unsent;
    return ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent == 0;
}

bool tcp_socket_has_room(int fd, size_t length)
{
    uint32_t memory[SK_MEMINFO_VARS];
    return getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory}) == 0 &&
           memory[SK_MEMINFO_WMEM_QUEUED] + length <= memory[SK_MEMINFO_SNDBUF];
}

/* A live host's kernel sends keep-alives, or answers ours, whatever its rank is doing. So any
 * segment is a sign of life. TCP_USER_TIMEOUT would not do: it also ends a connection whose
 * receiver computes with its window full. */
bool tcp_socket_silent(int fd, struct tcp_keepalive *keepalive)
{
    enum { ESTABLISHED = 1 };
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
    bool uncounted = info.tcpi_state == ESTABLISHED && info.tcpi_segs_in == 0; /* in a sandbox */
    if (uncounted || info.tcpi_segs_in != keepalive->segments) {
        *keepalive = (struct tcp_keepalive){info.tcpi_segs_in};
        return false;
    }
    return ++keepalive->misses >= TCP_KEEPALIVE_CHECKS - 1;
}
