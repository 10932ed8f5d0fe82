/*
 * Relays the sandbox's TCP connections. Each is first made in the host's network, and only then
 * accepted in the sandbox, so connect() there succeeds or fails as it would outside.
 */
#pragma once

#include "egress/egress.h"
#include "lib/base/timer.h"
#include "lib/base/tunnel.h"

#define ANSWERED_SYNS 4096

typedef struct TcpService {
    Egress *egress;
    List attempts; /* the oldest first */
    size_t n_attempts;
    TimerQueue connecting;
    Tunnels tunnels;
    Watch injector; /* opened at the first hand-over; until then the keeper reads that socket */
    uint32_t answered[ANSWERED_SYNS]; /* SYN sequence numbers, by the client's port */
} TcpService;

/* `s` must be zeroed. */
int tcp_init(TcpService *s, Egress *egress);
void tcp_take(TcpService *s, const Packet *syn);
