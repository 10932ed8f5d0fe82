#include "egress/udp.h"

#include <errno.h>

#define FLOWS_MAX 256
#define IDLE_TIMEOUT (120 * SECOND)
#define DATAGRAMS_PER_TURN 64

/* A flow's socket is connected, so only the allowed peer can send to the sandbox. */
typedef struct UdpFlow {
    UdpService *service;
    List node;
    IpEndpoint client, server;
    Watch watch;
    Timer idle;
} UdpFlow;

static void flow_free(UdpFlow *f) {
    f->service->n_flows--;
    list_remove(&f->node);
    timer_stop(&f->idle);
    watch_close(&f->watch);
    free(f);
}

static void on_idle(Timer *timer) {
    flow_free(CONTAINER_OF(timer, UdpFlow, idle));
}

static void flow_note_use(UdpFlow *f) {
    list_append(&f->service->flows, &f->node);
    timer_start(&f->idle, &f->service->idle);
}

static void on_ready(Task *task) {
    static char bytes[64 * KIB];
    UdpFlow *f = CONTAINER_OF(task, UdpFlow, watch.task);
    Capture *capture = &f->service->egress->capture;

    flow_note_use(f);
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        ssize_t size = recv(f->watch.fd, bytes, sizeof bytes, 0);

        if (size < 0 && errno == EAGAIN)
            return;
        if (size < 0)
            capture_refuse(capture, &(Packet){PACKET_DATAGRAM, f->client, f->server});
        else
            capture_send_datagram(capture, &f->server, &f->client, (Slice){bytes, (size_t)size});
    }
    task_run_next_turn(task);
}

int udp_init(UdpService *s, Egress *egress) {
    *s = (UdpService){egress};
    list_init(&s->flows);
    return timer_queue_init(&s->idle, IDLE_TIMEOUT, on_idle);
}

static UdpFlow *flow_find(const UdpService *s, const Packet *p) {
    LIST_FOREACH(UdpFlow, f, &s->flows, node)
        if (ip_endpoint_equal(&f->client, &p->from) && ip_endpoint_equal(&f->server, &p->to))
            return f;
    return NULL;
}

/* Refuses UDP to the injector's hosts, since QUIC would bypass it. Clients fall back to TCP. */
static UdpFlow *flow_new(UdpService *s, const Packet *p) {
    EgressRoute route = egress_route(s->egress, IPPROTO_UDP, &p->to);
    AUTO_CLOSE int fd = route.report.verdict == HOST_ALLOWED && !route.is_for_injector
                            ? egress_connect(SOCK_DGRAM, &route.report.to)
                            : -1;
    UdpFlow *f = fd < 0 ? NULL : malloc(sizeof *f);

    if (!f)
        return NULL;
    if (s->n_flows == FLOWS_MAX)
        flow_free(LIST_FIRST(&s->flows, UdpFlow, node));
    *f = (UdpFlow){s, .client = p->from, .server = p->to};
    s->n_flows++;
    list_init(&f->node);
    timer_init(&f->idle);
    watch_init(&f->watch, on_ready);
    if (watch_open(&f->watch, fd_take(&fd), EPOLLIN) < 0)
        flow_free(TAKE_PTR(f));
    return f;
}

void udp_take(UdpService *s, const Packet *datagram) {
    UdpFlow *f = flow_find(s, datagram) ?: flow_new(s, datagram);

    if (!f) {
        capture_refuse(&s->egress->capture, datagram);
        return;
    }
    flow_note_use(f);
    if (send(f->watch.fd, datagram->payload.data, datagram->payload.size, 0) < 0 &&
        errno == ECONNREFUSED)
        capture_refuse(&s->egress->capture, datagram);
}
