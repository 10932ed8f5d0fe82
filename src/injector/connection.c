#include "injector/connection.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdio.h>

#include "injector/rewriter.h"
#include "sandbox/helper.h"

#define CONNECTIONS_MAX 1024
#define HANDSHAKE_TIMEOUT (30 * SECOND)
#define RECORD_SIZE (16 * KIB)
#define ROUNDS_PER_TURN 32

typedef enum ConnectionState {
    CONNECTION_PEEKING,
    CONNECTION_VERIFYING_HOST, /* first, so that a bad certificate fails the server's handshake */
    CONNECTION_GREETING_SERVER,
    CONNECTION_RELAYING,
    CONNECTION_DRAINING, /* to close with input unread would reset it before its answer is seen */
    CONNECTION_OVER,
} ConnectionState;

typedef struct Connection Connection;

typedef struct Leg {
    Watch watch;
    Connection *connection;
    SSL *ssl;
    Buffer input; /* that the rewriter has yet to take */
    size_t sent;  /* of the rewriter's output for it */
    bool has_ended;
} Leg;

struct Connection {
    Injector *injector;
    ConnectionState state;
    IpEndpoint to;
    char host_name[HOST_NAME_SIZE];
    Leg server, host;
    Timer timer;
    Rewriter rewriter;
};

static void leg_clear(Leg *leg) {
    SSL_free(TAKE_PTR(leg->ssl));
    buffer_clear(&leg->input);
    watch_close(&leg->watch);
}

static void connection_free(Connection *c) {
    c->injector->n_connections--;
    timer_stop(&c->timer);
    leg_clear(&c->server);
    leg_clear(&c->host);
    rewriter_clear(&c->rewriter);
    free(c);
}

static ConnectionState pass_through(Connection *c) {
    tunnel_open(&c->injector->tunnels, watch_release(&c->server.watch),
                watch_release(&c->host.watch));
    return CONNECTION_OVER;
}

/* With no name in its TLS, a client means the address. */
static ConnectionState peek(Connection *c) {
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
    if (!*c->host_name)
        snprintf(c->host_name, sizeof c->host_name, "%s", ip_address_format(&c->to.address, &text));
    if (hello != HELLO_COMPLETE ||
        !keyring_has_host(&c->injector->keyring, c->host_name, c->to.port))
        return pass_through(c);

    timer_start(&c->timer, &c->injector->handshakes);
    c->host.ssl = tls_connect_to_host(&c->injector->tls, c->host.watch.fd, c->host_name);
    c->server.ssl = tls_accept_as_host(&c->injector->tls, c->server.watch.fd, c->host_name);
    return c->host.ssl && c->server.ssl ? CONNECTION_VERIFYING_HOST : CONNECTION_OVER;
}

static bool must_wait(const Leg *leg, int result) {
    int error = SSL_get_error(leg->ssl, result);

    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

static ConnectionState shake_hands(Connection *c, const Leg *leg, ConnectionState next) {
    ERR_clear_error();

    int result = SSL_do_handshake(leg->ssl);
    if (result == 1)
        return next;
    if (must_wait(leg, result))
        return c->server.watch.ready & EPOLLRDHUP ? CONNECTION_OVER : c->state;
    if (leg == &c->host)
        helper_say("%s is given no key, since TLS with it fails: %s", c->host_name,
                   tls_explain(leg->ssl));
    else
        helper_say("the server's TLS to %s fails: %s. With sandbox.secrets it must speak HTTP/1.1, "
                   "and trust the "
                   "file in SSL_CERT_FILE",
                   c->host_name, tls_explain(leg->ssl));
    return CONNECTION_OVER;
}

/* These say whether they have made progress. */
static bool leg_read(Leg *leg) {
    char bytes[RECORD_SIZE];

    if (leg->has_ended || leg->input.size > 0)
        return false;
    ERR_clear_error();

    int size = SSL_read(leg->ssl, bytes, sizeof bytes);
    if (size > 0)
        buffer_append(&leg->input, (Slice){bytes, (size_t)size});
    leg->has_ended = size > 0 ? leg->input.failed : !must_wait(leg, size);
    return size > 0 || leg->has_ended;
}

static bool leg_give(Leg *leg, void (*take)(Rewriter *, Slice *)) {
    Slice rest = buffer_slice(&leg->input);

    take(&leg->connection->rewriter, &rest);
    if (rest.size == leg->input.size)
        return false;
    memmove(leg->input.data, rest.data, leg->input.size = rest.size);
    return true;
}

/* What cannot be sent is dropped. Reading then finds the end, after any answer that has come. */
static bool leg_write(Leg *leg, Buffer *output) {
    if (output->size == 0)
        return false;
    ERR_clear_error();

    int size = SSL_write(leg->ssl, output->data + leg->sent, (int)(output->size - leg->sent));
    if (size <= 0 && must_wait(leg, size))
        return false;
    if (size <= 0 || (leg->sent += (size_t)size) == output->size) {
        buffer_clear(output);
        leg->sent = 0;
    }
    return true;
}

static bool relay_once(Connection *c) {
    Rewriter *r = &c->rewriter;
    bool has_moved = leg_read(&c->server);

    has_moved |= leg_give(&c->server, rewriter_take_request);
    has_moved |= r->state == REWRITER_OPEN && leg_write(&c->host, &r->to_host);
    has_moved |= leg_read(&c->host);
    has_moved |= leg_give(&c->host, rewriter_take_response);
    if (c->host.has_ended)
        rewriter_take_end(r);
    if (r->note.size > 0)
        helper_say("%s", r->note.data);
    buffer_clear(&r->note);
    has_moved |= !r->to_server.failed && leg_write(&c->server, &r->to_server);
    return has_moved;
}

static ConnectionState begin_draining(Connection *c) {
    SSL_shutdown(c->server.ssl);
    shutdown(c->server.watch.fd, SHUT_WR);
    leg_clear(&c->host);
    timer_start(&c->timer, &c->injector->handshakes);
    return CONNECTION_DRAINING;
}

static ConnectionState relay(Connection *c) {
    const Rewriter *r = &c->rewriter;
    int round = 0;

    timer_stop(&c->timer);
    while (round < ROUNDS_PER_TURN && relay_once(c))
        round++;
    if (round == ROUNDS_PER_TURN)
        task_run_next_turn(&c->server.watch.task);
    else if (r->state == REWRITER_CLOSING && r->to_server.size == 0)
        return begin_draining(c);
    /* As nginx does, it takes a client that has finished sending to have gone. */
    else if (c->server.has_ended || (c->server.watch.ready & EPOLLRDHUP) ||
             (r->state == REWRITER_BROKEN && (r->to_server.size == 0 || r->to_server.failed)))
        return CONNECTION_OVER;
    return CONNECTION_RELAYING;
}

static ConnectionState drain(const Connection *c) {
    ssize_t size;

    while ((size = recv(c->server.watch.fd, NULL, SSIZE_MAX, MSG_TRUNC)) > 0)
        continue;
    return size < 0 && errno == EAGAIN ? CONNECTION_DRAINING : CONNECTION_OVER;
}

static ConnectionState advance(Connection *c) {
    switch (c->state) {
    case CONNECTION_PEEKING:
        return peek(c);
    case CONNECTION_VERIFYING_HOST:
        return shake_hands(c, &c->host, CONNECTION_GREETING_SERVER);
    case CONNECTION_GREETING_SERVER:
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
    Connection *c = CONTAINER_OF(task, Leg, watch.task)->connection;

    for (ConnectionState next; (next = advance(c)) != c->state;)
        c->state = next;
    if (c->state != CONNECTION_OVER)
        return;
    /* A response that only the end of the connection delimits must not look complete. */
    if (c->rewriter.state == REWRITER_BROKEN)
        socket_abort(&(int){watch_release(&c->server.watch)});
    connection_free(c);
}

static void on_timeout(Timer *timer) {
    Connection *c = CONTAINER_OF(timer, Connection, timer);

    if (c->state == CONNECTION_VERIFYING_HOST)
        helper_say("%s is given no key, since it does not finish TLS's handshake", c->host_name);
    connection_free(c);
}

int injector_init_connections(Injector *injector) {
    return tunnels_init(&injector->tunnels)
               ?: timer_queue_init(&injector->handshakes, HANDSHAKE_TIMEOUT, on_timeout);
}

static int leg_open(Leg *leg, Connection *c, int fd) {
    leg->connection = c;
    watch_init(&leg->watch, on_ready);
    return watch_open(&leg->watch, fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP);
}

void connection_open(Injector *injector, const IpEndpoint *to, int server, int host) {
    Connection *c = injector->n_connections < CONNECTIONS_MAX ? malloc(sizeof *c) : NULL;

    if (!c) {
        helper_say(
            "a connection is refused: the server has too many open to hosts in sandbox.secrets");
        socket_abort(&server);
        socket_abort(&host);
        return;
    }
    *c = (Connection){injector, CONNECTION_PEEKING, *to};
    injector->n_connections++;
    timer_init(&c->timer);
    rewriter_init(&c->rewriter, &injector->keyring, c->host_name, to->port);

    int r = leg_open(&c->server, c, server);
    if ((leg_open(&c->host, c, host) ?: r) < 0)
        connection_free(c);
}
