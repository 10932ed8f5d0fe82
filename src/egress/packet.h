/* The few packets that the egress reads and writes itself. Bytes in, bytes out. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/ip-address.h"

typedef enum PacketKind {
    PACKET_SYN,
    PACKET_REFUSAL, /* the reset with which the kernel answers a SYN where nothing listens */
    PACKET_DATAGRAM,
} PacketKind;

typedef struct Packet {
    PacketKind kind;
    IpEndpoint from, to;
    uint32_t sequence; /* of a SYN */
    Slice payload;     /* of a datagram */
} Packet;

/*
 * Reads what a raw socket has given: with the IP header for IPv4, and without it for IPv6. `packet`
 * has its addresses already. False if it is of none of those kinds.
 */
bool packet_parse(Slice bytes, int protocol, Packet *packet);

/* These write a whole IP packet. */
void packet_write_datagram(Buffer *out, const IpEndpoint *from, const IpEndpoint *to,
                           Slice payload);
/* What makes its sender fail with ECONNREFUSED: a reset, or "port unreachable". */
void packet_write_refusal(Buffer *out, const Packet *packet);
