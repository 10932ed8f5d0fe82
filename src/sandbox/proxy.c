#include "sandbox/proxy.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/ip-address.h"
#include "base/text.h"
#include "protocol/http/host-list.h"
#include "protocol/http/url.h"

#define HEAD_SIZE_MAX (32 * 1024)
#define PATIENCE_SECONDS 30

typedef struct Request {
    char bytes[HEAD_SIZE_MAX + 1];
    size_t size;
    Slice method, path, headers, body; /* `body` is what has come along with the head */
    bool is_tunnel;
    char host[256]; /* an IPv6 address has its brackets */
    unsigned port;
} Request;

static bool send_all(int fd, Slice bytes) {
    for (ssize_t size; bytes.size > 0; bytes = slice_skip(bytes, (size_t)size))
        if ((size = send(fd, bytes.data, bytes.size, MSG_NOSIGNAL)) < 0)
            return false;
    return true;
}

static void set_patience(int fd, time_t seconds) {
    struct timeval time = {.tv_sec = seconds};

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
}

static void refuse(int client, const char *status, const Buffer *why) {
    fprintf(stderr, "sandbox: %s\n", buffer_string(why));
    dprintf(client,
            "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
            "Connection: close\r\n\r\n%s\n",
            status, why->size + 1, buffer_string(why));
    /* To close with a body unread would reset the connection before the answer is seen. */
    shutdown(client, SHUT_WR);
    for (char rest[4096]; recv(client, rest, sizeof rest, 0) > 0;)
        continue;
}

static bool read_target(Request *r, Slice target) {
    size_t size = 0;
    Authority authority;
    uint64_t port = 80;

    if (!r->is_tunnel && !slice_eat(&target, SLICE("http://")))
        return false;
    while (size < target.size && !strchr("/?", target.data[size]))
        size++;
    if (!authority_parse(slice_take(&target, size), &authority) ||
        (authority.port.data ? !decimal_parse(authority.port, &port) : r->is_tunnel))
        return false;
    slice_copy_to(r->host, authority.host);
    r->port = (unsigned)port;
    r->path = target;
    return true;
}

static bool read_request(int client, Request *r) {
    const char *end;
    Slice line, target;

    while (!(end = memmem(r->bytes, r->size, "\r\n\r\n", 4))) {
        ssize_t size = recv(client, r->bytes + r->size, HEAD_SIZE_MAX - r->size, 0);

        if (size <= 0)
            return false;
        r->size += (size_t)size;
    }
    r->headers = (Slice){r->bytes, (size_t)(end - r->bytes) + 2};
    r->body = slice_skip((Slice){r->bytes, r->size}, r->headers.size + 2);
    if (!slice_split(&r->headers, '\n', &line) || !slice_split(&line, ' ', &r->method) ||
        !slice_split(&line, ' ', &target))
        return false;
    r->is_tunnel = slice_is(r->method, "CONNECT");
    return read_target(r, target);
}

static void write_advice(Buffer *why, const char *host, unsigned port) {
    buffer_printf(why, "; to allow it, add \"%s", host);
    if (port != 80 && port != 443)
        buffer_printf(why, ":%u", port);
    buffer_printf(why, "\" to sandbox.network");
}

/* The address that is checked is the one that is connected to, so a second lookup gains nothing. */
static bool may_reach(const Request *r, const struct addrinfo *a, char *const *hosts, Buffer *why) {
    char number[NI_MAXHOST] = "", text[NI_MAXHOST + 2];

    getnameinfo(a->ai_addr, a->ai_addrlen, number, sizeof number, NULL, 0, NI_NUMERICHOST);
    snprintf(text, sizeof text, a->ai_family == AF_INET6 ? "[%s]" : "%s", number);
    if (ip_address_is_public(a->ai_addr) || host_list_has(hosts, slice_of(text), r->port))
        return true;
    if (why->size == 0) {
        buffer_printf(why, "%s:%u is refused, since it is at the private address %s", r->host,
                      r->port, text);
        write_advice(why, text, r->port);
    }
    return false;
}

/* Returns a socket, or -EACCES for a refusal, or another errno. `why` explains a failure. */
static int reach(const Request *r, char *const *hosts, Buffer *why) {
    AUTO_FREE char *name =
        strndup(r->host + (r->host[0] == '['), strcspn(r->host + (r->host[0] == '['), "]"));
    struct addrinfo *found;
    int result = -EACCES;
    char port[8];

    if (!host_list_has(hosts, slice_of(r->host), r->port)) {
        buffer_printf(why, "%s:%u is refused", r->host, r->port);
        write_advice(why, r->host, r->port);
        return -EACCES;
    }
    snprintf(port, sizeof port, "%u", r->port);

    int error =
        name ? getaddrinfo(name, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found)
             : EAI_MEMORY;
    if (error != 0) {
        buffer_printf(why, "%s cannot be looked up: %s", r->host, gai_strerror(error));
        return -ENOENT;
    }
    for (const struct addrinfo *a = found; a && result < 0; a = a->ai_next) {
        if (!may_reach(r, a, hosts, why))
            continue;

        AUTO_CLOSE int fd = socket(a->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0)
            set_patience(fd, PATIENCE_SECONDS);
        if (fd >= 0 && connect(fd, a->ai_addr, a->ai_addrlen) == 0) {
            result = fd_take(&fd);
        } else {
            const char *cause = strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);

            buffer_reset(why);
            buffer_printf(why, "%s:%u cannot be reached: %s", r->host, r->port, cause);
            result = -ENOTCONN;
        }
    }
    freeaddrinfo(found);
    return result;
}

/* The connection is for this host alone, so the client is not to use it for a second request. */
static bool forward_head(int server, const Request *r) {
    AUTO_BUFFER Buffer head = {0};

    buffer_printf(&head, "%.*s %s%.*s HTTP/1.1\r\n", SLICE_ARGS(r->method),
                  slice_starts_with(r->path, SLICE("/")) ? "" : "/", SLICE_ARGS(r->path));
    for (Slice rest = r->headers, line; slice_split(&rest, '\n', &line);)
        if (!slice_is_nocase(slice_head(line, strlen("Proxy-")), "Proxy-") &&
            !slice_is_nocase(slice_head(line, strlen("Connection:")), "Connection:"))
            buffer_printf(&head, "%.*s\n", SLICE_ARGS(line));
    buffer_printf(&head, "Connection: close\r\n\r\n");
    return !head.failed && send_all(server, buffer_slice(&head));
}

typedef struct Direction {
    int from, to;
    bool has_ended;
    Slice unsent;
    char bytes[64 * 1024];
} Direction;

/* Does the one thing that it has been waiting for. False if the connection is broken. */
static bool direction_advance(Direction *d) {
    bool is_sending = d->unsent.size > 0;
    ssize_t size = is_sending
                       ? send(d->to, d->unsent.data, d->unsent.size, MSG_DONTWAIT | MSG_NOSIGNAL)
                       : recv(d->from, d->bytes, sizeof d->bytes, MSG_DONTWAIT);

    if (size < 0)
        return errno == EAGAIN;
    d->unsent = is_sending ? slice_skip(d->unsent, (size_t)size) : (Slice){d->bytes, (size_t)size};
    if (!is_sending && size == 0) {
        d->has_ended = true;
        shutdown(d->to, SHUT_WR);
    }
    return true;
}

static void carry(int client, int server, Slice first) {
    static Direction both[2];

    both[0].from = both[1].to = client;
    both[1].from = both[0].to = server;
    both[0].unsent = first;
    for (int i = 0; i < 2; i++) {
        setsockopt(both[i].from, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(both[i].from, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    while (!both[0].has_ended || !both[1].has_ended) {
        struct pollfd fds[2];

        for (int i = 0; i < 2; i++)
            fds[i] = both[i].unsent.size > 0
                         ? (struct pollfd){both[i].to, .events = POLLOUT}
                         : (struct pollfd){both[i].has_ended ? -1 : both[i].from, .events = POLLIN};
        if (poll(fds, 2, -1) < 0)
            return;
        for (int i = 0; i < 2; i++)
            if (fds[i].revents && !direction_advance(&both[i]))
                return;
    }
}

void proxy_serve(int client, char *const *hosts) {
    static Request r;
    AUTO_BUFFER Buffer why = {0};

    set_patience(client, PATIENCE_SECONDS);
    if (!read_request(client, &r)) {
        buffer_printf(&why, "the proxy takes CONNECT HOST:PORT, or a request for an http:// URL");
        if (r.size > 0)
            refuse(client, "400 Bad Request", &why);
        return;
    }

    AUTO_CLOSE int server = reach(&r, hosts, &why);
    if (server < 0)
        refuse(client, server == -EACCES ? "403 Forbidden" : "502 Bad Gateway", &why);
    else if (r.is_tunnel ? send_all(client, SLICE("HTTP/1.1 200 OK\r\n\r\n"))
                         : forward_head(server, &r))
        carry(client, server, r.body);
}
