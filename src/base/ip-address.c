#include "base/ip-address.h"

#include <arpa/inet.h>

static bool is_public_v4(const uint8_t bytes[static 4]) {
    static const struct {
        uint8_t first[3], bits;
    } reserved[] = {{{0}, 8},         {{10}, 8},       {{100, 64}, 10},   {{127}, 8},
                    {{169, 254}, 16}, {{172, 16}, 12}, {{192, 0, 0}, 24}, {{192, 168}, 16},
                    {{198, 18}, 15},  {{224}, 3}};
    uint32_t address = (uint32_t)bytes[0] << 16 | bytes[1] << 8 | bytes[2];

    for (size_t i = 0; i < ELEMENTSOF(reserved); i++) {
        const uint8_t *first = reserved[i].first;

        if ((address ^ ((uint32_t)first[0] << 16 | first[1] << 8 | first[2])) >>
                (24 - reserved[i].bits) ==
            0)
            return false;
    }
    return true;
}

bool ip_address_is_public(const struct sockaddr *address) {
    static const uint8_t nat64[12] = {0, 0x64, 0xff, 0x9b}, six_to_four[2] = {0x20, 0x02};

    if (address->sa_family != AF_INET6)
        return address->sa_family == AF_INET &&
               is_public_v4((const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr);

    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    if (IN6_IS_ADDR_V4MAPPED(v6) || memcmp(v6, nat64, sizeof nat64) == 0)
        return is_public_v4(v6->s6_addr + 12);
    if (memcmp(v6, six_to_four, sizeof six_to_four) == 0)
        return is_public_v4(v6->s6_addr + 2);
    return (v6->s6_addr[0] & 0xe0) == 0x20;
}

bool ip_address_parse(Slice text, struct sockaddr_storage *address) {
    bool is_bracketed = text.size > 2 && text.data[0] == '[' && text.data[text.size - 1] == ']';
    AUTO_FREE char *string = slice_dup(is_bracketed ? (Slice){text.data + 1, text.size - 2} : text);

    *address = (struct sockaddr_storage){0};
    if (string && inet_pton(AF_INET, string, &((struct sockaddr_in *)address)->sin_addr) == 1)
        address->ss_family = AF_INET;
    else if (string &&
             inet_pton(AF_INET6, string, &((struct sockaddr_in6 *)address)->sin6_addr) == 1)
        address->ss_family = AF_INET6;
    return address->ss_family != AF_UNSPEC;
}
