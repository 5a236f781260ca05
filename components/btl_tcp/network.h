/* Addresses, interfaces and sockets. Every address is IPv6, with IPv4 mapped into it. */
#ifndef BTL_TCP_NETWORK_H
#define BTL_TCP_NETWORK_H

#include "wire.h"

#include <sys/socket.h>

struct tcp_params {
    const char *const *include, *const *exclude;
    int64_t port_min, port_max, timeout, eager_limit;
    bool gather;
};

extern struct tcp_params tcp_params;

/* This rank's listing, and the netmask of each address in it. */
struct tcp_network {
    struct tcp_listing listing;
    struct in6_addr masks[TCP_ADDRESSES_MAX];
};

/* Refuses an entry that is neither a possible interface name nor a subnet. */
int tcp_check_interfaces(const char *parameter, const char *const *entries);

/* Fills in the network and returns a listening socket, or an error. */
int tcp_listen(struct tcp_network *network, bool one_host);

/* Where a peer's address seems to lead, the most promising first. */
enum tcp_locality {
    TCP_SHARED_SUBNET,
    TCP_ROUTED,
    TCP_OWN_ADDRESS, /* this host has it too, as with docker0 */
};

/* One of a peer's addresses, and how dialling it went. */
struct tcp_candidate {
    struct in6_addr ip;
    bool trusted; /* it can hardly be another host's, so fragments need not wait for a proof */
    enum tcp_locality locality;
    uint32_t speed; /* of the slower end, in Mbit/s */
    int error, tries;
};

/* Lists the addresses of a peer on another host in the order to dial them, and returns how many. */
int tcp_list_candidates(const struct tcp_network *network, const struct tcp_listing *peer,
                        struct tcp_candidate *candidates);

/* Starts a connection. Returns its socket, or -1 and errno. */
int tcp_socket_dial(struct in6_addr ip, uint16_t port);

/* Finds where an accepted socket was dialled; false if the listing does not have that address. */
bool tcp_socket_listed(int fd, const struct tcp_listing *listing, struct in6_addr *ip);

/* `ip` is the listening end's. */
void tcp_socket_tune(int fd, struct in6_addr ip);
void tcp_socket_set_nagle(int fd, bool on);
/* Sends the acknowledgement that the kernel would otherwise delay. */
void tcp_socket_ack(int fd);
/* Whether all that was written has been transmitted, acknowledged or not. */
bool tcp_socket_drained(int fd);
/* Whether a write of this length would be taken whole. */
bool tcp_socket_has_room(int fd, size_t length);

/* Called TCP_KEEPALIVE_CHECKS times in each btl_tcp_timeout: whether the other host has gone
 * silent. */
enum { TCP_KEEPALIVE_CHECKS = 8 };
struct tcp_keepalive {
    uint32_t segments, misses;
};
bool tcp_socket_silent(int fd, struct tcp_keepalive *keepalive);

struct tcp_text {
    char text[INET6_ADDRSTRLEN];
};
struct tcp_text tcp_ip_text(struct in6_addr ip);

#endif
