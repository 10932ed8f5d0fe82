/* Fans a notification out to a group's clients. In large groups it is paced, and repeats merge. */
#pragma once

#include "lib/backend/group.h"
#include "lib/mcp/message.h"

typedef void (*NoticeDeliver)(Client *client, const Message *notification);

/* With a `uri`, only clients subscribed to that resource or to a parent of it are notified. */
void notice_send(Group *g, const Message *notification, const char *uri, NoticeDeliver deliver);
