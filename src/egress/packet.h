/* Parses and writes the few packets that the egress handles itself. No I/O. */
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
 * Parses what a raw socket has received, which includes the IP header for IPv4 but not for IPv6.
 * The caller sets the addresses in `packet`. Returns false if it is of no PacketKind.
 */
bool packet_parse(Slice bytes, int protocol, Packet *packet);

/* These write a whole IP packet. */
void packet_write_datagram(Buffer *out, const IpEndpoint *from, const IpEndpoint *to,
                           Slice payload);
/* Writes the reply that gives the sender ECONNREFUSED: a TCP reset, or ICMP "port unreachable". */
void packet_write_refusal(Buffer *out, const Packet *packet);
