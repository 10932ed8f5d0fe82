#include "egress/capture.h"

#include <errno.h>
#include <linux/filter.h>
#include <netinet/tcp.h>

#define PACKETS_PER_TURN 64
#define RECEIVE_BUFFER_SIZE (4 * MIB)
#define TCP_FLAGS_OFFSET 13

static bool find_destination(struct msghdr *message, IpAddress *address) {
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);

    if (control && control->cmsg_level == SOL_IP)
        *address =
            ip_address_of(AF_INET, CMSG_DATA(control) + offsetof(struct in_pktinfo, ipi_addr));
    else if (control)
        *address =
            ip_address_of(AF_INET6, CMSG_DATA(control) + offsetof(struct in6_pktinfo, ipi6_addr));
    return control;
}

/* Returns false when no packet is waiting. */
static bool read_packet(CaptureSocket *s) {
    static char bytes[64 * KIB];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    SocketAddress from = {0};
    struct msghdr message = {.msg_name = &from,
                             .msg_namelen = sizeof from,
                             .msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(s->watch.fd, &message, 0);

    if (size < 0)
        return errno != EAGAIN;

    Packet packet = {.from = ip_endpoint_of(&from.any)};
    if (find_destination(&message, &packet.to.address) &&
        packet_parse((Slice){bytes, (size_t)size}, s->protocol, &packet))
        s->capture->received(s->capture, &packet);
    return true;
}

static void on_ready(Task *task) {
    for (int i = 0; i < PACKETS_PER_TURN; i++)
        if (!read_packet(CONTAINER_OF(task, CaptureSocket, watch.task)))
            return;
    task_run_next_turn(task);
}

/* Drops our own packets, and all TCP but SYN and RST. IPv6 raw sockets omit the IP header. */
static int attach_filter(int fd, int family, int protocol) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_MARK)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NETNS_MARK, 4, protocol == IPPROTO_TCP ? 0 : 3),
        BPF_STMT(BPF_LDX | (family == AF_INET ? BPF_B | BPF_MSH : BPF_IMM), 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, TCP_FLAGS_OFFSET),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN | TH_RST, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };

    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER,
                      &(struct sock_fprog){ELEMENTSOF(code), code}, sizeof(struct sock_fprog));
}

static int open_reader(Capture *c, CaptureSocket *s, const Netns *ns, int family, int protocol) {
    AUTO_CLOSE int fd = netns_socket(ns, family, SOCK_RAW, protocol);

    if (fd < 0)
        return fd;
    if (attach_filter(fd, family, protocol) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_BUFFER_SIZE}, sizeof(int)) < 0 ||
        setsockopt(fd, family == AF_INET ? SOL_IP : SOL_IPV6,
                   family == AF_INET ? IP_PKTINFO : IPV6_RECVPKTINFO, &(int){1}, sizeof(int)) < 0)
        return -errno;
    s->capture = c;
    s->protocol = protocol;
    watch_init(&s->watch, on_ready);
    return watch_open(&s->watch, fd_take(&fd), EPOLLIN);
}

static int open_family(Capture *c, const Netns *ns, int family) {
    size_t i = family == AF_INET6;

    c->writers[i] = netns_socket(ns, family, SOCK_RAW, IPPROTO_RAW);
    return MIN(c->writers[i], 0) ?: open_reader(c, &c->readers[2 * i], ns, family, IPPROTO_TCP)
        ?: open_reader(c, &c->readers[2 * i + 1], ns, family, IPPROTO_UDP);
}

int capture_open(Capture *c, const Netns *ns) {
    return open_family(c, ns, AF_INET) ?: ns->has_ipv6 ? open_family(c, ns, AF_INET6) : 0;
}

static void send_packet(const Capture *c, const IpAddress *to, const Buffer *packet) {
    SocketAddress address;
    socklen_t size = ip_endpoint_to_socket(&(IpEndpoint){*to}, &address);

    if (!packet->failed)
        sendto(c->writers[ip_address_family(to) == AF_INET6], packet->data, packet->size, 0,
               &address.any, size);
}

void capture_send_datagram(Capture *c, const IpEndpoint *from, const IpEndpoint *to,
                           Slice payload) {
    AUTO_BUFFER Buffer packet = {0};

    packet_write_datagram(&packet, from, to, payload);
    send_packet(c, &to->address, &packet);
}

void capture_refuse(Capture *c, const Packet *refused) {
    AUTO_BUFFER Buffer packet = {0};

    packet_write_refusal(&packet, refused);
    send_packet(c, &refused->from.address, &packet);
}
