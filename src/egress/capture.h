/* The raw sockets through which the egress captures and injects packets in the sandbox. */
#pragma once

#include "egress/netns.h"
#include "egress/packet.h"
#include "lib/base/loop.h"

typedef struct Capture Capture;

typedef struct CaptureSocket {
    Watch watch;
    Capture *capture;
    int protocol;
} CaptureSocket;

struct Capture {
    /* Not called for our own packets. `packet` is valid only during the call. */
    void (*received)(Capture *c, const Packet *packet);
    CaptureSocket readers[4];
    int writers[2]; /* for IPv4, and for IPv6 */
};

int capture_open(Capture *c, const Netns *ns);

/* A packet that cannot be sent is lost, as on any network. */
void capture_send_datagram(Capture *c, const IpEndpoint *from, const IpEndpoint *to, Slice payload);
void capture_refuse(Capture *c, const Packet *packet);
