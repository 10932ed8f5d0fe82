#include "egress/netlink.h"

#include <assert.h>
#include <errno.h>
#include <sys/socket.h>

static void append(NetlinkRequest *r, Slice bytes) {
    assert(r->header.nlmsg_len + NLMSG_ALIGN(bytes.size) <= sizeof *r);
    slice_copy_to((char *)r + r->header.nlmsg_len, bytes);
    r->header.nlmsg_len += NLMSG_ALIGN(bytes.size);
}

NetlinkRequest netlink_request(uint16_t type, uint16_t flags, const void *body, size_t size) {
    NetlinkRequest r = {.header = {NLMSG_HDRLEN, type, NLM_F_REQUEST | flags}};

    append(&r, (Slice){body, size});
    return r;
}

void netlink_add(NetlinkRequest *r, uint16_t type, Slice value) {
    struct rtattr attribute = {(uint16_t)RTA_LENGTH(value.size), type};

    append(r, (Slice){(char *)&attribute, sizeof attribute});
    append(r, value);
}

void netlink_add_u32(NetlinkRequest *r, uint16_t type, uint32_t value) {
    netlink_add(r, type, (Slice){(char *)&value, sizeof value});
}

/* The kernel has answered by the time that send() returns. */
int netlink_call(int fd, const NetlinkRequest *request, struct rtmsg *route) {
    struct {
        struct nlmsghdr header;
        union {
            struct nlmsgerr error;
            struct rtmsg route;
        };
    } reply;

    if (send(fd, request, request->header.nlmsg_len, 0) < 0 ||
        recv(fd, &reply, sizeof reply, 0) < 0)
        return -errno;
    if (reply.header.nlmsg_type == NLMSG_ERROR)
        return reply.error.error;
    if (route)
        *route = reply.route;
    return 0;
}
