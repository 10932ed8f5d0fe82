#include "egress/packet.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#define HOP_LIMIT 64
#define BYTES_OF(object) ((Slice){(const char *)&(object), sizeof(object)})

static bool parse_tcp(Slice bytes, Packet *p) {
    struct tcphdr tcp;

    if (!slice_take_into(&bytes, &tcp, sizeof tcp))
        return false;
    p->kind = tcp.rst ? PACKET_REFUSAL : PACKET_SYN;
    p->from.port = ntohs(tcp.source);
    p->to.port = ntohs(tcp.dest);
    p->sequence = ntohl(tcp.seq);
    return tcp.rst ? tcp.ack && tcp.seq == 0 : tcp.syn && !tcp.ack;
}

static bool parse_udp(Slice bytes, Packet *p) {
    struct udphdr udp;

    if (!slice_take_into(&bytes, &udp, sizeof udp))
        return false;
    p->kind = PACKET_DATAGRAM;
    p->from.port = ntohs(udp.source);
    p->to.port = ntohs(udp.dest);
    p->payload = bytes;
    return true;
}

bool packet_parse(Slice bytes, int protocol, Packet *p) {
    if (ip_address_family(&p->to.address) == AF_INET && bytes.size > 0)
        bytes = slice_skip(bytes, 4 * (size_t)(bytes.data[0] & 0x0f));
    return (protocol == IPPROTO_TCP ? parse_tcp(bytes, p) : parse_udp(bytes, p)) &&
           p->from.port != 0 && p->to.port != 0;
}

/* RFC 1071, which works in either byte order. Only the last part may have an odd size. */
static uint16_t checksum(const Slice *parts, size_t count) {
    uint64_t sum = 0;

    for (size_t i = 0; i < count; i++)
        for (Slice rest = parts[i]; rest.size > 0;) {
            uint16_t word = 0;

            slice_copy_to(&word, slice_take(&rest, sizeof word));
            sum += word;
        }
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum ?: UINT16_MAX;
}

typedef struct Addressing {
    const IpAddress *from, *to;
    uint8_t protocol;
} Addressing;

/* Includes the pseudo-header, except for ICMPv4, which has none. */
static uint16_t transport_checksum(const Addressing *a, Slice header, Slice payload) {
    uint16_t words[] = {htons(a->protocol), htons((uint16_t)(header.size + payload.size))};
    Slice parts[] = {ip_address_bytes(a->from), ip_address_bytes(a->to), BYTES_OF(words), header,
                     payload};
    size_t first = a->protocol == IPPROTO_ICMP ? 3 : 0;

    return checksum(parts + first, ELEMENTSOF(parts) - first);
}

/* The kernel fills in an IPv4 header's checksum, and does not verify that of a quoted header. */
static void write_packet(Buffer *out, const Addressing *a, Slice header, Slice payload) {
    size_t size = header.size + payload.size;

    if (ip_address_family(a->to) == AF_INET) {
        struct iphdr ip = {.version = IPVERSION,
                           .ihl = sizeof ip / 4,
                           .tot_len = htons((uint16_t)(sizeof ip + size)),
                           .ttl = HOP_LIMIT,
                           .protocol = a->protocol};

        slice_copy_to(&ip.saddr, slice_head(ip_address_bytes(a->from), sizeof ip.saddr));
        slice_copy_to(&ip.daddr, slice_head(ip_address_bytes(a->to), sizeof ip.daddr));
        buffer_append(out, BYTES_OF(ip));
    } else {
        struct ip6_hdr ip = {.ip6_flow = htonl(6U << 28),
                             .ip6_plen = htons((uint16_t)size),
                             .ip6_nxt = a->protocol,
                             .ip6_hlim = HOP_LIMIT};

        slice_copy_to(&ip.ip6_src, BYTES_OF(a->from->bytes));
        slice_copy_to(&ip.ip6_dst, BYTES_OF(a->to->bytes));
        buffer_append(out, BYTES_OF(ip));
    }
    buffer_append(out, header);
    buffer_append(out, payload);
}

void packet_write_datagram(Buffer *out, const IpEndpoint *from, const IpEndpoint *to,
                           Slice payload) {
    Addressing a = {&from->address, &to->address, IPPROTO_UDP};
    struct udphdr udp = {.source = htons(from->port),
                         .dest = htons(to->port),
                         .len = htons((uint16_t)(sizeof udp + payload.size))};

    udp.check = transport_checksum(&a, BYTES_OF(udp), payload);
    write_packet(out, &a, BYTES_OF(udp), payload);
}

static void write_reset(Buffer *out, const Packet *syn) {
    Addressing a = {&syn->to.address, &syn->from.address, IPPROTO_TCP};
    struct tcphdr tcp = {.th_sport = htons(syn->to.port),
                         .th_dport = htons(syn->from.port),
                         .th_ack = htonl(syn->sequence + 1),
                         .th_off = sizeof tcp / 4,
                         .th_flags = TH_RST | TH_ACK};

    tcp.th_sum = transport_checksum(&a, BYTES_OF(tcp), SLICE_NONE);
    write_packet(out, &a, BYTES_OF(tcp), SLICE_NONE);
}

/* Both versions of ICMP have the same header. */
static void write_port_unreachable(Buffer *out, const Packet *datagram) {
    bool is_v4 = ip_address_family(&datagram->to.address) == AF_INET;
    Addressing a = {&datagram->to.address, &datagram->from.address,
                    is_v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6};
    struct icmphdr icmp = {.type = is_v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
                           .code = is_v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT};
    AUTO_BUFFER Buffer quote = {0};

    packet_write_datagram(&quote, &datagram->from, &datagram->to, SLICE_NONE);
    icmp.checksum = transport_checksum(&a, BYTES_OF(icmp), buffer_slice(&quote));
    write_packet(out, &a, BYTES_OF(icmp), buffer_slice(&quote));
}

void packet_write_refusal(Buffer *out, const Packet *packet) {
    if (packet->kind == PACKET_SYN)
        write_reset(out, packet);
    else
        write_port_unreachable(out, packet);
}
