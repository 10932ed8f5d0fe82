/*
 * Carries the sandbox's TCP connections. Each is first made in the host's network, and only then
 * accepted in the sandbox, so connect() there succeeds or fails as it would outside.
 */
#pragma once

#include "base/timer.h"
#include "base/tunnel.h"
#include "egress/egress.h"

typedef struct TcpService {
    Egress *egress;
    List attempts; /* the oldest first */
    size_t n_attempts;
    TimerQueue connecting;
    Tunnels tunnels;
} TcpService;

int tcp_init(TcpService *s, Egress *egress);
void tcp_take(TcpService *s, const Packet *syn);
