#include "egress/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "lib/base/descriptors.h"

#define ATTEMPTS_MAX 1024
#define CONNECT_TIMEOUT (30 * SECOND)

/* Keep-alive options that the sandbox sets on its own socket do not carry over to ours. */
#define KEEPALIVE_SECONDS 60

typedef enum AttemptState {
    ATTEMPT_FINDING_PROXY,
    ATTEMPT_CONNECTING,
    ATTEMPT_ASKING_PROXY,
} AttemptState;

typedef struct Attempt {
    TcpService *service;
    List node;
    AttemptState state;
    Packet syn;
    EgressRoute route;
    LookupWaiter waiter;
    IpAddress addresses[4]; /* of the host, or of the proxy */
    size_t n_addresses, n_tried;
    Watch watch;
    Timer timer;
} Attempt;

static void attempt_free(Attempt *a) {
    a->service->n_attempts--;
    list_remove(&a->node);
    list_remove(&a->waiter.node);
    timer_stop(&a->timer);
    watch_close(&a->watch);
    free(a);
}

/* `cause` is NULL if the remote host itself has refused the connection, which is not reported. */
static void attempt_fail(Attempt *a, const char *cause) {
    const EgressRoute *route = &a->route;
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text, "cannot be reached");
    if (route->has_proxy)
        buffer_printf(&text, " through the proxy %s:%u", route->proxy.host, route->proxy.port);
    if (cause) {
        buffer_printf(&text, ": %s", cause);
        egress_report_failure(&route->report, buffer_string(&text));
    }
    capture_refuse(&a->service->egress->capture, &a->syn);
    attempt_free(a);
}

static void attempt_fail_with(Attempt *a, int error) {
    attempt_fail(a, error == -ECONNREFUSED && !a->route.has_proxy ? NULL : strerror(-error));
}

static void on_injectors_report(Task *task) {
    for (HostReport r; recv(EGRESS_INJECTOR_FD, &r, sizeof r, MSG_DONTWAIT) == sizeof r;)
        egress_report_failure(&r, r.cause);
}

static void hand_to_injector(const Attempt *a, int client, int server) {
    InjectorMessage message = {INJECTOR_CONNECTION, a->syn.to.address, a->route.report};
    Watch *reports = &a->service->injector;

    if (reports->fd < 0)
        watch_open(reports, EGRESS_INJECTOR_FD, EPOLLIN);
    descriptors_send(EGRESS_INJECTOR_FD, (Slice){(char *)&message, sizeof message},
                     (int[]){client, server}, 2);
    close(client);
    close(server);
}

static uint32_t *answered_at(TcpService *s, const Packet *syn) {
    return &s->answered[syn->from.port % ANSWERED_SYNS];
}

static void attempt_succeed(Attempt *a) {
    TcpService *s = a->service;
    AUTO_CLOSE int server = watch_release(&a->watch);

    if (!a->route.is_for_injector && !tunnels_make_room(&s->tunnels)) {
        attempt_fail(a, "the server has too many connections open");
        return;
    }

    int client = netns_accept(&s->egress->netns, &a->syn.from, &a->syn.to);
    if (client < 0) {
        attempt_fail_with(a, client);
        return;
    }
    *answered_at(s, &a->syn) = a->syn.sequence;
    setsockopt(server, SOL_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(server, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(server, SOL_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    if (a->route.is_for_injector)
        hand_to_injector(a, client, fd_take(&server));
    else
        tunnel_open(&s->tunnels, client, fd_take(&server));
    attempt_free(a);
}

/* `error` is the result for the previous address. */
static void attempt_connect_next(Attempt *a, int error) {
    uint16_t port = a->route.has_proxy ? a->route.proxy.port : a->route.report.to.port;

    a->state = ATTEMPT_CONNECTING;
    watch_close(&a->watch);
    while (a->n_tried < a->n_addresses) {
        int fd = egress_connect(SOCK_STREAM, &(IpEndpoint){a->addresses[a->n_tried++], port});

        if ((error = fd < 0 ? fd : watch_open(&a->watch, fd, EPOLLIN | EPOLLOUT)) == 0)
            return;
    }
    attempt_fail_with(a, error);
}

/*
 * Unless the name is listed, the proxy gets the address that we have checked, so it resolves
 * nothing itself.
 */
static void attempt_ask_proxy(Attempt *a) {
    const HostReport *r = &a->route.report;
    AUTO_BUFFER Buffer request = {0};
    IpText text;

    a->state = ATTEMPT_ASKING_PROXY;
    proxy_write_request(&request, &a->route.proxy,
                        a->route.is_by_name ? r->name : ip_address_format(&r->to.address, &text),
                        r->to.port);
    if (request.failed || write(a->watch.fd, request.data, request.size) < 0)
        attempt_fail_with(a, request.failed ? -ENOMEM : -errno);
}

static void attempt_note_proxys_refusal(Attempt *a, unsigned status) {
    AUTO_BUFFER Buffer cause = {0};

    buffer_printf(&cause, "it answers CONNECT with %u", status);
    if (status == 407)
        buffer_printf(&cause, a->route.proxy.userinfo.data ? ", and so refuses the login in its URL"
                                                           : ", and wants a login in its URL");
    else if (status == 403 && a->syn.to.port != HTTPS_PORT)
        buffer_printf(&cause, ". It may allow that only for port 443");
    else if (status == 403 && !a->route.is_by_name && *a->route.report.name)
        buffer_printf(&cause,
                      ". It is asked for the address, unless the name is in sandbox.network");
    attempt_fail(a, buffer_string(&cause));
}

/* Bytes after the response head come from the remote host, and must stay in the socket. */
static void attempt_read_answer(Attempt *a) {
    char bytes[PROXY_ANSWER_SIZE_MAX];
    ssize_t size = recv(a->watch.fd, bytes, sizeof bytes, MSG_PEEK);
    unsigned status = 0;

    if (size < 0 && errno == EAGAIN)
        return;

    int head = size > 0 ? proxy_parse_answer((Slice){bytes, (size_t)size}, &status) : -ECONNRESET;
    if (head < 0)
        attempt_fail_with(a, head);
    else if (status != 0 && status / 100 != 2)
        attempt_note_proxys_refusal(a, status);
    else if (head > 0 && recv(a->watch.fd, bytes, (size_t)head, 0) == head)
        attempt_succeed(a);
}

static void on_ready(Task *task) {
    Attempt *a = CONTAINER_OF(task, Attempt, watch.task);
    int error = 0;

    if (a->state == ATTEMPT_ASKING_PROXY) {
        attempt_read_answer(a);
        return;
    }
    getsockopt(a->watch.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error != 0)
        attempt_connect_next(a, -error);
    else if (a->route.has_proxy)
        attempt_ask_proxy(a);
    else
        attempt_succeed(a);
}

static void on_proxy_found(LookupWaiter *waiter, const LookupResult *result) {
    Attempt *a = CONTAINER_OF(waiter, Attempt, waiter);

    a->n_addresses = MIN(result->n_addresses, ELEMENTSOF(a->addresses));
    memcpy(a->addresses, result->addresses, sizeof a->addresses);
    if (a->n_addresses > 0)
        attempt_connect_next(a, 0);
    else
        attempt_fail(a, "its name cannot be resolved");
}

static void attempt_begin(Attempt *a) {
    const EgressRoute *route = &a->route;
    int r;

    a->addresses[0] = route->report.to.address;
    a->n_addresses = 1;
    if (!route->has_proxy || ip_address_parse(slice_of(route->proxy.host), &a->addresses[0]))
        attempt_connect_next(a, 0);
    else if ((r = lookup_start(&a->service->egress->lookups, route->proxy.host, LOOKUP_ADDRESSES,
                               &a->waiter)) < 0)
        attempt_fail_with(a, r);
}

static void on_timeout(Timer *timer) {
    attempt_fail_with(CONTAINER_OF(timer, Attempt, timer), -ETIMEDOUT);
}

int tcp_init(TcpService *s, Egress *egress) {
    s->egress = egress;
    watch_init(&s->injector, on_injectors_report);
    list_init(&s->attempts);
    return tunnels_init(&s->tunnels)
               ?: timer_queue_init(&s->connecting, CONNECT_TIMEOUT, on_timeout);
}

/* Matches a retransmitted SYN, or a new connection that reuses the port of an abandoned one. */
static bool is_under_way(TcpService *s, const Packet *syn) {
    LIST_FOREACH(Attempt, a, &s->attempts, node)
        if (ip_endpoint_equal(&a->syn.from, &syn->from) &&
            ip_endpoint_equal(&a->syn.to, &syn->to)) {
            a->syn = *syn;
            return true;
        }
    return false;
}

void tcp_take(TcpService *s, const Packet *syn) {
    /* A SYN is retransmitted after a second, and we may read that copy after answering. */
    if (*answered_at(s, syn) == syn->sequence || is_under_way(s, syn))
        return;

    EgressRoute route = egress_route(s->egress, IPPROTO_TCP, &syn->to);
    Attempt *a = route.report.verdict == HOST_ALLOWED ? malloc(sizeof *a) : NULL;
    if (!a) {
        capture_refuse(&s->egress->capture, syn);
        return;
    }
    /* Evict the oldest attempt: a host that never answers must not block the others. */
    if (s->n_attempts == ATTEMPTS_MAX)
        on_timeout(&LIST_FIRST(&s->attempts, Attempt, node)->timer);

    *a = (Attempt){s, .syn = *syn, .route = route, .waiter.done = on_proxy_found};
    list_init(&a->node);
    list_init(&a->waiter.node);
    timer_init(&a->timer);
    watch_init(&a->watch, on_ready);
    list_append(&s->attempts, &a->node);
    s->n_attempts++;
    timer_start(&a->timer, &s->connecting);
    attempt_begin(a);
}
