#include "egress/egress.h"

#include <errno.h>
#include <stdio.h>

/* A message this small is sent whole or not at all. */
static void tell_pool(HostReport *host) {
    KeeperReport report = {.event = KEEPER_HOST};
    struct iovec parts[] = {{&report, sizeof report}, {host, sizeof *host}};

    sendmsg(EGRESS_POOL_FD, &(struct msghdr){.msg_iov = parts, .msg_iovlen = ELEMENTSOF(parts)},
            MSG_NOSIGNAL);
}

EgressRoute egress_route(Egress *e, int protocol, const IpEndpoint *wanted) {
    EgressRoute route = policy_route(&e->policy, protocol, wanted);

    tell_pool(&route.report);
    return route;
}

void egress_report_failure(const HostReport *attempt, const char *cause) {
    HostReport failure = *attempt;

    failure.verdict = HOST_FAILED;
    snprintf(failure.cause, sizeof failure.cause, "%.*s", (int)sizeof failure.cause - 1, cause);
    tell_pool(&failure);
}

int egress_connect(int type, const IpEndpoint *to) {
    SocketAddress address;
    socklen_t size = ip_endpoint_to_socket(to, &address);
    AUTO_CLOSE int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    return fd < 0 || (connect(fd, &address.any, size) < 0 && errno != EINPROGRESS) ? -errno
                                                                                   : fd_take(&fd);
}
