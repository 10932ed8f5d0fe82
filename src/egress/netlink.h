/* Requests to the kernel's routing tables; see rtnetlink(7). */
#pragma once

#include <linux/rtnetlink.h>

#include "lib/base/slice.h"

typedef struct NetlinkRequest {
    struct nlmsghdr header;
    char payload[128];
} NetlinkRequest;

/* `body` is the fixed part, such as a struct rtmsg. */
NetlinkRequest netlink_request(uint16_t type, uint16_t flags, const void *body, size_t size);
void netlink_add(NetlinkRequest *request, uint16_t type, Slice value);
void netlink_add_u32(NetlinkRequest *request, uint16_t type, uint32_t value);

/* Returns 0 or a negative errno. `route` gets the reply to RTM_GETROUTE, and is otherwise NULL. */
int netlink_call(int fd, const NetlinkRequest *request, struct rtmsg *route);
