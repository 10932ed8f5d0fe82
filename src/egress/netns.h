/*
 * The sandbox's network namespace. It has no interface but loopback, so nothing leaves it, whatever
 * the egress does or fails to do.
 *
 * Every address is routed to that interface, where a raw socket sees what is sent. The kernel would
 * refuse each such packet at once, in the name of its destination. A rule keeps those refusals from
 * the sandbox's own address, and lets only the packets of our sockets through. So a connection
 * stays in SYN-SENT until we answer it.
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

/* Takes the descriptor of the namespace, and sets its routes up. */
int netns_open(Netns *ns, int fd);

/* A non-blocking socket in it whose packets get through, from any address. Or a negative errno. */
int netns_socket(const Netns *ns, int family, int type, int protocol);

/*
 * Makes what is sent to that port of the sandbox's loopback wait for us too, by TCP and UDP. The
 * sandbox then cannot listen on it.
 */
int netns_hold_port(const Netns *ns, uint16_t port);

/* Whether the sandbox listens on that TCP port, at any address. */
bool netns_has_listener(const Netns *ns, uint16_t port);

/*
 * Answers a connection that waits, and returns our end. That has the address which the client has
 * asked for, and connects to it in turn: a simultaneous open, as in RFC 9293, section 3.5.
 */
int netns_accept(const Netns *ns, const IpEndpoint *client, const IpEndpoint *server);
