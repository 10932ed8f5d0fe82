/* One type for IPv4 and IPv6 addresses, and the test for whether an address is public. */
#pragma once

#include <netinet/in.h>

#include "lib/base/slice.h"

/* An IPv4 address is stored as ::ffff:a.b.c.d, so each address has one representation. */
typedef struct IpAddress {
    uint8_t bytes[16];
} IpAddress;

#define IP_V4(a, b, c, d) \
    { \
        .bytes = { [10] = 0xff, 0xff, (a), (b), (c), (d) } \
    }
#define IP_V4_LOOPBACK ((IpAddress)IP_V4(127, 0, 0, 1))
#define IP_V6_LOOPBACK ((IpAddress){.bytes = {[15] = 1}})

typedef struct IpEndpoint {
    IpAddress address;
    uint16_t port;
} IpEndpoint;

typedef union SocketAddress {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} SocketAddress;

/* Convert from and to the 4 or 16 bytes in network byte order. */
IpAddress ip_address_of(int family, const void *bytes);
Slice ip_address_bytes(const IpAddress *address);
int ip_address_family(const IpAddress *address);

static inline bool ip_address_equal(const IpAddress *a, const IpAddress *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool ip_endpoint_equal(const IpEndpoint *a, const IpEndpoint *b) {
    return a->port == b->port && ip_address_equal(&a->address, &b->address);
}

/* `bits` is the prefix length in the network's own family: at most 32 for IPv4. */
bool ip_address_is_within(const IpAddress *address, const IpAddress *network, unsigned bits);
bool ip_address_is_loopback(const IpAddress *address);

/* Returns the IPv4 address embedded in a NAT64 or 6to4 address, or else the address itself. */
IpAddress ip_address_unwrap(const IpAddress *address);

/*
 * Returns false for loopback, private, link-local and reserved addresses, including those embedded
 * in an IPv6 address.
 */
bool ip_address_is_public(const IpAddress *address);

/* Accepts an address with or without brackets. */
bool ip_address_parse(Slice text, IpAddress *address);

typedef struct IpText {
    char text[INET6_ADDRSTRLEN + 2];
} IpText;

/* Formats as in a URL: an IPv6 address gets brackets. */
const char *ip_address_format(const IpAddress *address, IpText *storage);

/* The family must be AF_INET or AF_INET6. */
IpEndpoint ip_endpoint_of(const struct sockaddr *address);
/* Returns the size of the socket address. */
socklen_t ip_endpoint_to_socket(const IpEndpoint *endpoint, SocketAddress *address);
