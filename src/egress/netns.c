#include "egress/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/filter.h>
#include <linux/nsfs.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "egress/netlink.h"
#include "lib/contract/egress.h"

#define LOOPBACK_INDEX 1
#define VISIT_STACK_SIZE (64 * KIB)

/* A closed socket lingers for the FIN timeout, and a keep-alive then finds that it is gone. */
#define FIN_TIMEOUT_SECONDS "2"
#define KEEPALIVE_SECONDS 5

/* What to open in the namespace: a socket, or a /proc file with the open flags in `type`. */
typedef struct NetnsCall {
    const Netns *ns;
    const char *path;
    int family, type, protocol;
    int result;
} NetnsCall;

__attribute__((no_sanitize("address"))) static int run_in_child(void *argument) {
    NetnsCall *call = argument;

    if (setns(call->ns->user, CLONE_NEWUSER) < 0 || setns(call->ns->network, CLONE_NEWNET) < 0 ||
        (call->result = call->path
                            ? open(call->path, call->type | O_CLOEXEC)
                            : socket(call->family, call->type | SOCK_CLOEXEC, call->protocol)) < 0)
        call->result = -errno;
    return 0;
}

/*
 * We could not leave the namespace again, so a child that shares our memory and descriptors enters
 * it.
 */
static int open_in_netns(NetnsCall *call) {
    static _Alignas(16) char stack[VISIT_STACK_SIZE];
    pid_t pid;

    call->result = -ECHILD;
    if ((pid = clone(run_in_child, stack + sizeof stack / 2, CLONE_VM | CLONE_VFORK | CLONE_FILES,
                     call)) < 0)
        return -errno;
    waitpid(pid, NULL, __WCLONE);
    return call->result;
}

static int set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) < 0 ? -errno : 0;
}

int netns_socket(const Netns *ns, int family, int type, int protocol) {
    AUTO_CLOSE int fd =
        open_in_netns(&(NetnsCall){ns, NULL, family, type | SOCK_NONBLOCK, protocol});

    if (fd < 0)
        return fd;
    return set_option(fd, SOL_SOCKET, SO_MARK, NETNS_MARK)
        ?: family == AF_INET ? set_option(fd, SOL_IP, IP_TRANSPARENT, 1) ?: fd_take(&fd)
                             : set_option(fd, SOL_IPV6, IPV6_TRANSPARENT, 1) ?: fd_take(&fd);
}

static int add_address(int netlink, const IpAddress *own) {
    Slice bytes = ip_address_bytes(own);
    struct ifaddrmsg body = {(uint8_t)ip_address_family(own), (uint8_t)(8 * bytes.size),
                             IFA_F_NODAD, RT_SCOPE_UNIVERSE, LOOPBACK_INDEX};
    NetlinkRequest r = netlink_request(RTM_NEWADDR, NLM_F_CREATE | NLM_F_ACK, &body, sizeof body);

    netlink_add(&r, IFA_LOCAL, bytes);
    return netlink_call(netlink, &r, NULL);
}

/* ip route add local default dev lo src OWN. IPv6 picks that source by itself. */
static int add_route(int netlink, const IpAddress *own) {
    struct rtmsg body = {.rtm_family = (uint8_t)ip_address_family(own),
                         .rtm_table = RT_TABLE_LOCAL,
                         .rtm_protocol = RTPROT_STATIC,
                         .rtm_scope = RT_SCOPE_HOST,
                         .rtm_type = RTN_LOCAL};
    NetlinkRequest r = netlink_request(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_ACK, &body, sizeof body);

    netlink_add_u32(&r, RTA_OIF, LOOPBACK_INDEX);
    if (body.rtm_family == AF_INET)
        netlink_add(&r, RTA_PREFSRC, ip_address_bytes(own));
    return netlink_call(netlink, &r, NULL);
}

/*
 * ip rule add pref 1 to OWN fwmark 0/MARK unreachable. The rule for the local table moves from pref
 * 0 to 2, to come after it.
 */
static int add_rule(int netlink, const IpAddress *own) {
    uint8_t family = (uint8_t)ip_address_family(own);
    Slice bytes = ip_address_bytes(own);
    struct fib_rule_hdr drop = {family, (uint8_t)(8 * bytes.size), .action = FR_ACT_UNREACHABLE},
                        local = {family, .table = RT_TABLE_LOCAL, .action = FR_ACT_TO_TBL};
    NetlinkRequest requests[] = {
        netlink_request(RTM_NEWRULE, NLM_F_CREATE | NLM_F_ACK, &drop, sizeof drop),
        netlink_request(RTM_NEWRULE, NLM_F_CREATE | NLM_F_ACK, &local, sizeof local),
        netlink_request(RTM_DELRULE, NLM_F_ACK, &local, sizeof local),
    };
    int r = 0;

    netlink_add(&requests[0], FRA_DST, bytes);
    netlink_add_u32(&requests[0], FRA_FWMASK, NETNS_MARK);
    netlink_add_u32(&requests[0], FRA_PRIORITY, 1);
    netlink_add_u32(&requests[1], FRA_PRIORITY, 2);
    netlink_add_u32(&requests[2], FRA_PRIORITY, 0);
    for (size_t i = 0; r == 0 && i < ELEMENTSOF(requests); i++)
        r = netlink_call(netlink, &requests[i], NULL);
    return r;
}

/* If /proc/sys is read-only, as in a container, a closed connection is just detected later. */
static void shorten_lingering(const Netns *ns) {
    AUTO_CLOSE int fd =
        open_in_netns(&(NetnsCall){ns, "/proc/sys/net/ipv4/tcp_fin_timeout", .type = O_WRONLY});

    if (fd >= 0 && write(fd, FIN_TIMEOUT_SECONDS, strlen(FIN_TIMEOUT_SECONDS)) < 0)
        return;
}

int netns_open(Netns *ns, int fd) {
    static const IpAddress v4 = SANDBOX_ADDRESS_V4, v6 = SANDBOX_ADDRESS_V6;

    *ns = (Netns){.network = fd, .user = ioctl(fd, NS_GET_USERNS)};
    if (ns->user < 0)
        return -errno;

    AUTO_CLOSE int netlink =
        open_in_netns(&(NetnsCall){ns, NULL, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE});
    if (netlink < 0)
        return netlink;
    shorten_lingering(ns);
    /* A kernel may have no IPv6. */
    ns->has_ipv6 = add_address(netlink, &v6) == 0;
    return add_address(netlink, &v4) ?: add_route(netlink, &v4) ?: add_rule(netlink, &v4)
        ?: !ns->has_ipv6 ? 0 : add_route(netlink, &v6) ?: add_rule(netlink, &v6);
}

/* The socket drops everything that it receives, and deliberately stays open until we exit. */
static int hold(const Netns *ns, int type, uint16_t port) {
    IpEndpoint any = {ns->has_ipv6 ? (IpAddress){{0}} : (IpAddress)IP_V4(0, 0, 0, 0), port};
    struct sock_fprog drop_all = {1, (struct sock_filter[]){BPF_STMT(BPF_RET | BPF_K, 0)}};
    AUTO_CLOSE int fd = netns_socket(ns, ip_address_family(&any.address), type, 0);
    SocketAddress address;

    if (fd < 0)
        return fd;
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &drop_all, sizeof drop_all) < 0 ||
        bind(fd, &address.any, ip_endpoint_to_socket(&any, &address)) < 0 ||
        (type == SOCK_STREAM && listen(fd, 1) < 0))
        return -errno;
    fd_take(&fd);
    return 0;
}

int netns_hold_port(const Netns *ns, uint16_t port) {
    return hold(ns, SOCK_STREAM, port) ?: hold(ns, SOCK_DGRAM, port);
}

/* Listening sockets come first in these tables, and have no remote port. */
bool netns_has_listener(const Netns *ns, uint16_t port) {
    static const char *const tables[] = {"/proc/self/net/tcp", "/proc/self/net/tcp6"};
    char pattern[32];

    snprintf(pattern, sizeof pattern, ":%04X 00000000", port);
    for (size_t i = 0; i < ELEMENTSOF(tables); i++) {
        AUTO_CLOSE int fd = open_in_netns(&(NetnsCall){ns, tables[i], .type = O_RDONLY});
        char text[4 * KIB] = "";

        if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
            continue;
        for (const char *at = text; (at = strstr(at, pattern)); at++)
            if (strncmp(at + strlen(pattern) + strspn(at + strlen(pattern), "0"), ":0000 0A",
                        strlen(":0000 0A")) == 0)
                return true;
    }
    return false;
}

/* With TCP_REPAIR, a socket can bind to a port on which the sandbox itself listens. */
static int bind_regardless(int fd, const IpEndpoint *endpoint) {
    SocketAddress address;

    return set_option(fd, SOL_TCP, TCP_REPAIR, TCP_REPAIR_ON)
        ?: bind(fd, &address.any, ip_endpoint_to_socket(endpoint, &address)) < 0
            ? -errno
            : set_option(fd, SOL_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP)
                ?: set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
}

int netns_accept(const Netns *ns, const IpEndpoint *client, const IpEndpoint *server) {
    AUTO_CLOSE int fd = netns_socket(ns, ip_address_family(&server->address), SOCK_STREAM, 0);
    SocketAddress address;

    if (fd < 0)
        return fd;

    int r = bind_regardless(fd, server) ?: set_option(fd, SOL_TCP, TCP_NODELAY, 1)
        ?: set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1)
        ?: set_option(fd, SOL_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS)
        ?: set_option(fd, SOL_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    if (r == 0 && connect(fd, &address.any, ip_endpoint_to_socket(client, &address)) < 0 &&
        errno != EINPROGRESS)
        r = -errno;
    return r ?: fd_take(&fd);
}
