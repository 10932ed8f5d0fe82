/*
 * The sandbox's network namespace. It has no interface but loopback, so no packet can leave it,
 * whatever the egress does or fails to do.
 *
 * Every address is routed to loopback, where a raw socket captures what is sent. The kernel would
 * refuse each such packet at once, on behalf of its destination. A routing rule drops those
 * refusals on their way to the sandbox's own address, and passes only the packets of our marked
 * sockets. So a connection stays in SYN-SENT until we answer it.
 *
 * Our user owns the namespace, which is all the privilege that this needs.
 */
#pragma once

#include "lib/base/ip-address.h"

#define NETNS_MARK 1

typedef struct Netns {
    int network, user;
    bool has_ipv6;
} Netns;

/* Takes ownership of the namespace's descriptor, and sets up its routes. */
int netns_open(Netns *ns, int fd);

/*
 * Returns a non-blocking socket in the namespace, or a negative errno. Its packets pass the routing
 * rule, and it may bind to any address.
 */
int netns_socket(const Netns *ns, int family, int type, int protocol);

/*
 * Reserves a TCP and UDP port on the sandbox's loopback, so that packets to it wait for us too, and
 * are not refused. The sandbox then cannot listen on it.
 */
int netns_hold_port(const Netns *ns, uint16_t port);

/* Returns true if the sandbox listens on that TCP port, at any address. */
bool netns_has_listener(const Netns *ns, uint16_t port);

/*
 * Accepts a connection that waits in SYN-SENT, and returns our end. Our socket binds to the address
 * that the client has asked for, and connects back: a simultaneous open (RFC 9293, section 3.5).
 */
int netns_accept(const Netns *ns, const IpEndpoint *client, const IpEndpoint *server);
