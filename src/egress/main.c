/* mcp-relay-egress: makes the outbound connections of one sandbox, as far as its settings allow. */
#include <errno.h>
#include <stdio.h>

#include "egress/name-server.h"
#include "egress/tcp.h"
#include "egress/udp.h"
#include "lib/base/descriptors.h"
#include "lib/sandbox/helper.h"

typedef struct EgressServices {
    Egress egress;
    NameServer names;
    TcpService tcp;
    UdpService udp;
} EgressServices;

static bool is_multicast(const IpAddress *address) {
    return ip_address_is_within(address, &(IpAddress)IP_V4(224, 0, 0, 0), 4) ||
           ip_address_is_within(address, &(IpAddress){{0xff}}, 8) ||
           ip_address_equal(address, &(IpAddress)IP_V4(255, 255, 255, 255));
}

/* Loopback traffic stays in the sandbox, except on ports that are forwarded to the host's. */
static bool is_internal(const EgressPolicy *policy, const IpEndpoint *to) {
    return ip_address_is_loopback(&to->address) ? !policy_opens_loopback(policy, to->port)
                                                : is_multicast(&to->address);
}

/*
 * Reports a refused connection to the sandbox's loopback, which was probably meant for the host's.
 * If the sandbox listens on that port, a client of "localhost" has only tried the wrong family
 * first.
 */
static void note_refusal(Egress *e, const Packet *reset) {
    if (ip_address_is_loopback(&reset->from.address) && is_internal(&e->policy, &reset->from) &&
        !netns_has_listener(&e->netns, reset->from.port))
        egress_route(e, IPPROTO_TCP, &reset->from);
}

static void on_packet(Capture *capture, const Packet *p) {
    EgressServices *s = CONTAINER_OF(capture, EgressServices, egress.capture);
    bool is_query = ip_endpoint_equal(&p->to, &(IpEndpoint){SANDBOX_NAME_SERVER, NS_DEFAULTPORT});

    if (p->kind == PACKET_REFUSAL)
        note_refusal(&s->egress, p);
    else if (is_query && p->kind == PACKET_DATAGRAM)
        name_server_take(&s->names, p);
    else if (is_query)
        capture_refuse(capture, p);
    else if (is_internal(&s->egress.policy, &p->to))
        return;
    else if (p->kind == PACKET_SYN)
        tcp_take(&s->tcp, p);
    else
        udp_take(&s->udp, p);
}

static int hold_ports(const Egress *e, char *const *items) {
    for (HostItem item; items && *items; items++)
        for (size_t i = 0; host_item_parse(*items, &item) && i < ELEMENTSOF(item.ports); i++) {
            int r = policy_opens_loopback(&e->policy, item.ports[i])
                        ? netns_hold_port(&e->netns, item.ports[i])
                        : 0;

            /* EADDRINUSE means that we hold the port already. */
            if (r < 0 && r != -EADDRINUSE)
                return r;
        }
    return 0;
}

static int attach(Egress *e) {
    int fd = -1;

    if (descriptors_receive(HELPER_KEEPER_FD, &(char){0}, 1, 0, &fd, 1) != 1)
        return -ECONNRESET;
    e->capture.received = on_packet;
    return netns_open(&e->netns, fd) ?: capture_open(&e->capture, &e->netns)
        ?: hold_ports(e, e->policy.hosts) ?: hold_ports(e, e->policy.secret_hosts);
}

int main(void) {
    static KeeperOrders orders;
    static EgressServices s;
    Egress *e = &s.egress;

    if (!helper_open(EGRESS_PROGRAM, &orders))
        return EXIT_FAILURE;

    int r = policy_init(&e->policy, &orders) ?: lookups_init(&e->lookups);
    if (r == 0)
        r = name_server_init(&s.names, e) ?: tcp_init(&s.tcp, e);
    if (r == 0)
        r = udp_init(&s.udp, e) ?: attach(e);
    if (r < 0) {
        fprintf(stderr, "its network cannot be set up: %s\n", strerror(-r));
        return EXIT_FAILURE;
    }
    helper_report_ready();
    return loop_run() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
