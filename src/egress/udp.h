/* Relays the sandbox's UDP datagrams, with one socket in the host's network for each flow. */
#pragma once

#include "egress/egress.h"
#include "lib/base/timer.h"

typedef struct UdpService {
    Egress *egress;
    List flows; /* the least recently used first */
    size_t n_flows;
    TimerQueue idle;
} UdpService;

int udp_init(UdpService *s, Egress *egress);
void udp_take(UdpService *s, const Packet *datagram);
