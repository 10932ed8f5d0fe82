/* A notification for many clients of a group. Where they are many, it is paced, and repeats are
 * merged. */
#pragma once

#include "lib/backend/group.h"
#include "lib/mcp/message.h"

typedef void (*NoticeDeliver)(Client *client, const Message *notification);

/* With a `uri` it is for those who have subscribed to that, or to what it is a part of. */
void notice_send(Group *g, const Message *notification, const char *uri, NoticeDeliver deliver);
