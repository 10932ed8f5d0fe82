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

/* A closed socket lingers for the first, and keep-alives find that it is gone after the second. */
#define FIN_TIMEOUT_SECONDS "2"
#define KEEPALIVE_SECONDS 5

/* What is opened in the namespace: a socket, or a file of /proc with the flags in `type`. */
typedef struct NetnsCall {
    const Netns *ns;
    const char *path;
    int family, type, protocol;
    int result;
} NetnsCall;

__attribute__((no_sanitize("address"))) static int visit_run(void *visit) {
    NetnsCall *v = visit;

    if (setns(v->ns->user, CLONE_NEWUSER) < 0 || setns(v->ns->network, CLONE_NEWNET) < 0 ||
        (v->result = v->path ? open(v->path, v->type | O_CLOEXEC)
                             : socket(v->family, v->type | SOCK_CLOEXEC, v->protocol)) < 0)
        v->result = -errno;
    return 0;
}

/* There is no way back from a namespace, so a child goes there, with our memory and descriptors. */
static int visit(NetnsCall *v) {
    static _Alignas(16) char stack[VISIT_STACK_SIZE];
    pid_t pid;

    v->result = -ECHILD;
    if ((pid = clone(visit_run, stack + sizeof stack / 2, CLONE_VM | CLONE_VFORK | CLONE_FILES,
                     v)) < 0)
        return -errno;
    waitpid(pid, NULL, __WCLONE);
    return v->result;
}

static int set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) < 0 ? -errno : 0;
}

int netns_socket(const Netns *ns, int family, int type, int protocol) {
    AUTO_CLOSE int fd = visit(&(NetnsCall){ns, NULL, family, type | SOCK_NONBLOCK, protocol});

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

/* ip rule add pref 0 to OWN fwmark 0/MARK unreachable, in front of the rule for the local table. */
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

/* Where /proc/sys is read-only, as in a container, the end of such a connection is seen later. */
static void shorten_lingering(const Netns *ns) {
    AUTO_CLOSE int fd =
        visit(&(NetnsCall){ns, "/proc/sys/net/ipv4/tcp_fin_timeout", .type = O_WRONLY});

    if (fd >= 0 && write(fd, FIN_TIMEOUT_SECONDS, strlen(FIN_TIMEOUT_SECONDS)) < 0)
        return;
}

int netns_open(Netns *ns, int fd) {
    static const IpAddress v4 = SANDBOX_ADDRESS_V4, v6 = SANDBOX_ADDRESS_V6;

    *ns = (Netns){.network = fd, .user = ioctl(fd, NS_GET_USERNS)};
    if (ns->user < 0)
        return -errno;

    AUTO_CLOSE int netlink = visit(&(NetnsCall){ns, NULL, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE});
    if (netlink < 0)
        return netlink;
    shorten_lingering(ns);
    /* A kernel may have no IPv6. */
    ns->has_ipv6 = add_address(netlink, &v6) == 0;
    return add_address(netlink, &v4) ?: add_route(netlink, &v4) ?: add_rule(netlink, &v4)
        ?: !ns->has_ipv6 ? 0 : add_route(netlink, &v6) ?: add_rule(netlink, &v6);
}

/* The socket drops all that it is sent, and stays open for as long as we run. */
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

/* Those that listen come first in these tables, and have no remote port. */
bool netns_has_listener(const Netns *ns, uint16_t port) {
    static const char *const tables[] = {"/proc/self/net/tcp", "/proc/self/net/tcp6"};
    char pattern[32];

    snprintf(pattern, sizeof pattern, ":%04X 00000000", port);
    for (size_t i = 0; i < ELEMENTSOF(tables); i++) {
        AUTO_CLOSE int fd = visit(&(NetnsCall){ns, tables[i], .type = O_RDONLY});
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

/* In repair mode a socket can have a port on which the sandbox itself listens. */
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
