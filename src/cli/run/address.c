#include "cli/run/address.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/http/url.h"

static int listen_at(const struct addrinfo *info) {
    AUTO_CLOSE int fd = socket(info->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, info->ai_addr, info->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return fd_take(&fd);
}

/* Clients that are told "localhost" all try IPv4, but not all try IPv6. */
static const struct addrinfo *prefer_ipv4(const struct addrinfo *found) {
    for (const struct addrinfo *info = found; info; info = info->ai_next)
        if (info->ai_family == AF_INET)
            return info;
    return found;
}

static int address_describe(Address *a) {
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[INET6_ADDRSTRLEN];

    if (getsockname(a->fd, (struct sockaddr *)&bound, &size) < 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, a->port, sizeof a->port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return -EINVAL;
    snprintf(a->numeric, sizeof a->numeric, bound.ss_family == AF_INET6 ? "[%s]" : "%s", host);
    a->is_any = strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
    a->is_loopback = address_is_loopback(slice_of(host));
    return 0;
}

int address_listen(const char *option, const char *text, Address *a) {
    AUTO_BUFFER Buffer whole = {0};
    struct addrinfo *found;
    Authority given;
    char host[sizeof a->name];

    buffer_printf(&whole, "%s%s",
                  text[0] == ':'      ? "127.0.0.1"
                  : strchr(text, ':') ? ""
                                      : "127.0.0.1:",
                  text);
    if (!authority_parse(buffer_slice(&whole), &given) || !given.port.data) {
        log_error("%s %s: expected HOST:PORT, such as 127.0.0.1:8000 or [::1]:8000", option, text);
        return -EINVAL;
    }

    bool brackets = given.host.data[0] == '[';
    snprintf(a->name, sizeof a->name, "%.*s", SLICE_ARGS(given.host));
    snprintf(host, sizeof host, "%.*s", (int)given.host.size - 2 * brackets, a->name + brackets);

    int r =
        getaddrinfo(host, given.port.data, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (r != 0) {
        log_error("%s %s: %s", option, text, gai_strerror(r));
        return -EINVAL;
    }
    a->fd = listen_at(prefer_ipv4(found));
    freeaddrinfo(found);

    r = a->fd < 0 ? a->fd : address_describe(a);
    return r < 0 ? log_errno(r, "cannot listen on %s (choose another with %s)", text, option) : 0;
}

void address_write_url(Buffer *out, const Address *address) {
    const char *loopback = address->numeric[0] == '[' ? "[::1]" : "127.0.0.1";

    buffer_printf(out, "http://%s:%s", address->is_any ? loopback : address->name, address->port);
}
