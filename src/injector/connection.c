#include "injector/connection.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdarg.h>
#include <stdio.h>

#include "injector/rewriter.h"

#define CONNECTIONS_MAX 1024
#define HANDSHAKE_TIMEOUT (30 * SECOND)
#define RECORD_SIZE (16 * KIB)
#define ROUNDS_PER_TURN 32

typedef enum ConnectionState {
    CONNECTION_PEEKING,
    CONNECTION_VERIFYING_HOST, /* first, so that a bad certificate fails the server's handshake */
    CONNECTION_ACCEPTING_TLS,
    CONNECTION_RELAYING,
    CONNECTION_DRAINING, /* closing with unread input would send a reset, losing the response */
    CONNECTION_OVER,
} ConnectionState;

typedef struct InjectorConnection InjectorConnection;

typedef struct Leg {
    Watch watch;
    InjectorConnection *connection;
    SSL *ssl;
    Buffer input; /* not yet consumed by the rewriter */
    size_t sent;  /* bytes of the rewriter's output already written */
    bool has_ended;
    bool has_failed; /* it ended in an error, so the data may be truncated */
} Leg;

struct InjectorConnection {
    Injector *injector;
    ConnectionState state;
    IpAddress asked_for;
    HostReport report;
    char host_name[HOST_NAME_SIZE]; /* from SNI, or else the address */
    Leg server, host;
    Timer timer;
    Rewriter rewriter;
};

static void leg_clear(Leg *leg) {
    SSL_free(TAKE_PTR(leg->ssl));
    buffer_clear(&leg->input);
    watch_close(&leg->watch);
}

static void connection_free(InjectorConnection *c) {
    c->injector->n_connections--;
    timer_stop(&c->timer);
    leg_clear(&c->server);
    leg_clear(&c->host);
    rewriter_clear(&c->rewriter);
    free(c);
}

/* Drops the report if the socket is full: the egress may itself be blocked sending to us. */
PRINTF_LIKE(2, 3) static void report_failure(const HostReport *attempt, const char *format, ...) {
    HostReport failure = *attempt;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(failure.cause, sizeof failure.cause, format, arguments);
    va_end(arguments);
    if (write(HELPER_KEEPER_FD, &failure, sizeof failure) < 0)
        return;
}

static void note_plain_placeholder(const InjectorConnection *c, Slice bytes) {
    const Keyring *k = &c->injector->keyring;

    for (const InjectedKey *key = k->keys; key < k->keys + k->n_keys; key++)
        if (key->placeholder &&
            memmem(bytes.data, bytes.size, key->placeholder, strlen(key->placeholder)))
            report_failure(&c->report,
                           "is sent the placeholder of %s, since a key goes only into HTTPS",
                           key->rule.variable);
}

static ConnectionState pass_through(InjectorConnection *c) {
    tunnel_open(&c->injector->tunnels, watch_release(&c->server.watch),
                watch_release(&c->host.watch));
    return CONNECTION_OVER;
}

/* Reads the ClientHello without consuming it. Without SNI, the address is the host's name. */
static ConnectionState peek(InjectorConnection *c) {
    char bytes[RECORD_SIZE];
    ssize_t size = recv(c->server.watch.fd, bytes, sizeof bytes, MSG_PEEK);
    Hello hello =
        size > 0 ? tls_read_hello(&c->injector->tls, (Slice){bytes, (size_t)size}, c->host_name)
                 : HELLO_INCOMPLETE;
    IpText text;

    /* In some protocols the host speaks first. */
    if (hello == HELLO_INCOMPLETE && size < (ssize_t)sizeof bytes &&
        !(c->server.watch.ready & EPOLLRDHUP) && !(c->host.watch.ready & EPOLLIN))
        return CONNECTION_PEEKING;
    if (hello == HELLO_NOT_TLS)
        note_plain_placeholder(c, (Slice){bytes, (size_t)size});
    if (!*c->host_name)
        snprintf(c->host_name, sizeof c->host_name, "%s", ip_address_format(&c->asked_for, &text));
    if (hello != HELLO_COMPLETE ||
        !keyring_has_host(&c->injector->keyring, c->host_name, c->report.to.port))
        return pass_through(c);

    if (!ip_address_parse(slice_of(c->host_name), &(IpAddress){0}))
        memcpy(c->report.name, c->host_name, sizeof c->report.name);
    timer_start(&c->timer, &c->injector->handshakes);
    c->host.ssl = tls_connect_to_host(&c->injector->tls, c->host.watch.fd, c->host_name);
    c->server.ssl = tls_accept_as_host(&c->injector->tls, c->server.watch.fd, c->host_name);
    return c->host.ssl && c->server.ssl ? CONNECTION_VERIFYING_HOST : CONNECTION_OVER;
}

static bool must_wait(const Leg *leg, int result) {
    int error = SSL_get_error(leg->ssl, result);

    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

static ConnectionState shake_hands(InjectorConnection *c, const Leg *leg, ConnectionState next) {
    ERR_clear_error();

    int result = SSL_do_handshake(leg->ssl);
    if (result == 1)
        return next;
    if (must_wait(leg, result))
        return c->server.watch.ready & EPOLLRDHUP ? CONNECTION_OVER : c->state;
    if (leg == &c->host)
        report_failure(&c->report, "is given no key, since TLS with it fails: %s",
                       tls_explain(leg->ssl));
    else
        report_failure(&c->report,
                       "is given no key, since the server's TLS fails: %s. It must speak HTTP/1.1, "
                       "and trust the file in SSL_CERT_FILE",
                       tls_explain(leg->ssl));
    return CONNECTION_OVER;
}

/* The three leg_*() functions below return true if they have made progress. */
static bool leg_read(Leg *leg) {
    char bytes[RECORD_SIZE];

    if (leg->has_ended || leg->input.size > 0)
        return false;
    ERR_clear_error();

    int size = SSL_read(leg->ssl, bytes, sizeof bytes);
    if (size > 0)
        buffer_append(&leg->input, (Slice){bytes, (size_t)size});
    leg->has_ended = size > 0 ? leg->input.failed : !must_wait(leg, size);
    leg->has_failed |= leg->has_ended && SSL_get_error(leg->ssl, size) != SSL_ERROR_ZERO_RETURN;
    return size > 0 || leg->has_ended;
}

static bool leg_feed_rewriter(Leg *leg, void (*take)(Rewriter *, Slice *)) {
    Slice rest = buffer_slice(&leg->input);

    take(&leg->connection->rewriter, &rest);
    if (rest.size == leg->input.size)
        return false;
    memmove(leg->input.data, rest.data, leg->input.size = rest.size);
    return true;
}

/* Drops output after a write error. Reading then finds the end, after any pending response. */
static bool leg_write(Leg *leg, Buffer *output) {
    if (output->size == 0)
        return false;
    ERR_clear_error();

    int size = SSL_write(leg->ssl, output->data + leg->sent, (int)(output->size - leg->sent));
    if (size <= 0 && must_wait(leg, size))
        return false;
    leg->has_failed |= size <= 0;
    if (size <= 0 || (leg->sent += (size_t)size) == output->size) {
        buffer_clear(output);
        leg->sent = 0;
    }
    return true;
}

static bool relay_once(InjectorConnection *c) {
    Rewriter *r = &c->rewriter;
    bool has_moved = leg_read(&c->server);

    has_moved |= leg_feed_rewriter(&c->server, rewriter_take_request);
    has_moved |= r->state == REWRITER_OPEN && leg_write(&c->host, &r->to_host);
    has_moved |= leg_read(&c->host);
    has_moved |= leg_feed_rewriter(&c->host, rewriter_take_response);
    if (c->host.has_ended)
        rewriter_take_end(r, c->host.has_failed);
    if (r->note.size > 0)
        report_failure(&c->report, "%s", r->note.data);
    buffer_clear(&r->note);
    has_moved |= !r->to_server.failed && leg_write(&c->server, &r->to_server);
    return has_moved;
}

static ConnectionState begin_draining(InjectorConnection *c) {
    SSL_shutdown(c->server.ssl);
    shutdown(c->server.watch.fd, SHUT_WR);
    leg_clear(&c->host);
    timer_start(&c->timer, &c->injector->handshakes);
    return CONNECTION_DRAINING;
}

static ConnectionState relay(InjectorConnection *c) {
    const Rewriter *r = &c->rewriter;
    int round = 0;

    timer_stop(&c->timer);
    while (round < ROUNDS_PER_TURN && relay_once(c))
        round++;
    if (round == ROUNDS_PER_TURN)
        task_run_next_turn(&c->server.watch.task);
    else if (r->state == REWRITER_CLOSING && r->to_server.size == 0)
        return begin_draining(c);
    /* Like nginx, treat a client that has finished sending as gone. */
    else if (c->server.has_ended || (c->server.watch.ready & EPOLLRDHUP) ||
             (r->state == REWRITER_BROKEN && (r->to_server.size == 0 || r->to_server.failed)))
        return CONNECTION_OVER;
    return CONNECTION_RELAYING;
}

static ConnectionState drain(const InjectorConnection *c) {
    ssize_t size;

    while ((size = recv(c->server.watch.fd, NULL, SSIZE_MAX, MSG_TRUNC)) > 0)
        continue;
    return size < 0 && errno == EAGAIN ? CONNECTION_DRAINING : CONNECTION_OVER;
}

static ConnectionState advance(InjectorConnection *c) {
    switch (c->state) {
    case CONNECTION_PEEKING:
        return peek(c);
    case CONNECTION_VERIFYING_HOST:
        return shake_hands(c, &c->host, CONNECTION_ACCEPTING_TLS);
    case CONNECTION_ACCEPTING_TLS:
        return shake_hands(c, &c->server, CONNECTION_RELAYING);
    case CONNECTION_RELAYING:
        return relay(c);
    case CONNECTION_DRAINING:
        return drain(c);
    case CONNECTION_OVER:
        break;
    }
    return CONNECTION_OVER;
}

static void on_ready(Task *task) {
    InjectorConnection *c = CONTAINER_OF(task, Leg, watch.task)->connection;

    for (ConnectionState next; (next = advance(c)) != c->state;)
        c->state = next;
    if (c->state != CONNECTION_OVER)
        return;
    /* Send a reset: a response that is delimited by the close must not look complete. */
    if (c->rewriter.state == REWRITER_BROKEN)
        socket_abort(&(int){watch_release(&c->server.watch)});
    connection_free(c);
}

static void on_timeout(Timer *timer) {
    InjectorConnection *c = CONTAINER_OF(timer, InjectorConnection, timer);

    if (c->state == CONNECTION_VERIFYING_HOST)
        report_failure(&c->report, "is given no key, since it does not finish TLS's handshake");
    connection_free(c);
}

int injector_init_connections(Injector *injector) {
    return tunnels_init(&injector->tunnels)
               ?: timer_queue_init(&injector->handshakes, HANDSHAKE_TIMEOUT, on_timeout);
}

static int leg_open(Leg *leg, InjectorConnection *c, int fd) {
    leg->connection = c;
    watch_init(&leg->watch, on_ready);
    return watch_open(&leg->watch, fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP);
}

void connection_open(Injector *injector, const InjectorMessage *message, int server, int host) {
    InjectorConnection *c = injector->n_connections < CONNECTIONS_MAX ? malloc(sizeof *c) : NULL;

    if (!c) {
        report_failure(&message->report,
                       "cannot be reached: the server has too many connections open");
        socket_abort(&server);
        socket_abort(&host);
        return;
    }
    *c = (InjectorConnection){injector, CONNECTION_PEEKING, message->asked_for, message->report};
    injector->n_connections++;
    timer_init(&c->timer);
    rewriter_init(&c->rewriter, &injector->keyring, c->host_name, c->report.to.port);

    int r = leg_open(&c->server, c, server);
    if ((leg_open(&c->host, c, host) ?: r) < 0)
        connection_free(c);
}
