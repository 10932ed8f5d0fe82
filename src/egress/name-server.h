/* Answers the sandbox's DNS queries, and records which addresses it was given for each name. */
#pragma once

#include "egress/egress.h"
#include "lib/base/timer.h"

typedef struct NameServer {
    Egress *egress;
    size_t n_waiting;
    TimerQueue for_proxy;
} NameServer;

int name_server_init(NameServer *s, Egress *egress);
void name_server_take(NameServer *s, const Packet *datagram);
