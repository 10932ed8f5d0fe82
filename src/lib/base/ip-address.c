#include "lib/base/ip-address.h"

#include <arpa/inet.h>
#include <stdio.h>

#define V4_OFFSET 12

IpAddress ip_address_of(int family, const void *bytes) {
    IpAddress address = IP_V4(0, 0, 0, 0);
    size_t offset = family == AF_INET ? V4_OFFSET : 0;

    memcpy(address.bytes + offset, bytes, sizeof address.bytes - offset);
    return address;
}

int ip_address_family(const IpAddress *address) {
    return memcmp(address, &IP_V4_LOOPBACK, V4_OFFSET) == 0 ? AF_INET : AF_INET6;
}

Slice ip_address_bytes(const IpAddress *address) {
    return slice_skip((Slice){(const char *)address->bytes, sizeof address->bytes},
                      ip_address_family(address) == AF_INET ? V4_OFFSET : 0);
}

bool ip_address_is_within(const IpAddress *address, const IpAddress *network, unsigned bits) {
    Slice a = ip_address_bytes(address), b = ip_address_bytes(network);
    size_t whole = bits / 8;

    return a.size == b.size && bits <= 8 * a.size && memcmp(a.data, b.data, whole) == 0 &&
           (bits % 8 == 0 || (uint8_t)(a.data[whole] ^ b.data[whole]) >> (8 - bits % 8) == 0);
}

bool ip_address_is_loopback(const IpAddress *address) {
    return ip_address_is_within(address, &IP_V4_LOOPBACK, 8) ||
           ip_address_equal(address, &IP_V6_LOOPBACK);
}

IpAddress ip_address_unwrap(const IpAddress *address) {
    static const IpAddress nat64 = {{0, 0x64, 0xff, 0x9b}}, six_to_four = {{0x20, 0x02}};

    if (ip_address_is_within(address, &nat64, 96))
        return ip_address_of(AF_INET, address->bytes + V4_OFFSET);
    if (ip_address_is_within(address, &six_to_four, 16))
        return ip_address_of(AF_INET, address->bytes + 2);
    return *address;
}

bool ip_address_is_public(const IpAddress *address) {
    static const struct {
        IpAddress network;
        unsigned bits;
    } reserved[] = {
        {IP_V4(0, 0, 0, 0), 8},
        {IP_V4(10, 0, 0, 0), 8},
        {IP_V4(100, 64, 0, 0), 10},
        {IP_V4(127, 0, 0, 0), 8},
        /* Azure's agent endpoint, which serves a VM's secrets. */
        {IP_V4(168, 63, 129, 16), 32},
        {IP_V4(169, 254, 0, 0), 16},
        {IP_V4(172, 16, 0, 0), 12},
        {IP_V4(192, 0, 0, 0), 24},
        {IP_V4(192, 168, 0, 0), 16},
        {IP_V4(198, 18, 0, 0), 15},
        {IP_V4(224, 0, 0, 0), 3},
    };
    IpAddress inner = ip_address_unwrap(address);

    if (ip_address_family(&inner) == AF_INET6)
        return ip_address_is_within(&inner, &(IpAddress){{0x20}}, 3);
    for (size_t i = 0; i < ELEMENTSOF(reserved); i++)
        if (ip_address_is_within(&inner, &reserved[i].network, reserved[i].bits))
            return false;
    return true;
}

bool ip_address_parse(Slice text, IpAddress *address) {
    bool is_bracketed = text.size > 2 && text.data[0] == '[' && text.data[text.size - 1] == ']';
    Slice bare = is_bracketed ? (Slice){text.data + 1, text.size - 2} : text;
    char string[INET6_ADDRSTRLEN] = "";
    struct in6_addr bytes;

    if (bare.size >= sizeof string)
        return false;
    slice_copy_to(string, bare);

    int family = strchr(string, ':') ? AF_INET6 : AF_INET;
    if (strlen(string) != bare.size || inet_pton(family, string, &bytes) != 1)
        return false;
    *address = ip_address_of(family, &bytes);
    return true;
}

const char *ip_address_format(const IpAddress *address, IpText *storage) {
    int family = ip_address_family(address);
    char bare[INET6_ADDRSTRLEN];

    inet_ntop(family, ip_address_bytes(address).data, bare, sizeof bare);
    snprintf(storage->text, sizeof storage->text, family == AF_INET6 ? "[%s]" : "%s", bare);
    return storage->text;
}

IpEndpoint ip_endpoint_of(const struct sockaddr *address) {
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;

    if (address->sa_family == AF_INET)
        return (IpEndpoint){ip_address_of(AF_INET, &v4->sin_addr), ntohs(v4->sin_port)};
    return (IpEndpoint){ip_address_of(AF_INET6, &v6->sin6_addr), ntohs(v6->sin6_port)};
}

socklen_t ip_endpoint_to_socket(const IpEndpoint *endpoint, SocketAddress *address) {
    Slice bytes = ip_address_bytes(&endpoint->address);

    if (ip_address_family(&endpoint->address) == AF_INET) {
        address->v4 = (struct sockaddr_in){AF_INET, htons(endpoint->port)};
        slice_copy_to(&address->v4.sin_addr, bytes);
        return sizeof address->v4;
    }
    address->v6 = (struct sockaddr_in6){AF_INET6, htons(endpoint->port)};
    slice_copy_to(&address->v6.sin6_addr, bytes);
    return sizeof address->v6;
}
