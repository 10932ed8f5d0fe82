/* Where each line that a server writes goes. */
#pragma once

#include "pool/backend.h"

/* For ProcessOps. */
void outbound_on_line(void *backend, LineKind kind, LineReader *line);

/* A change of a list or a resource, for a session's GET or a listen. */
void outbound_send_news(Session *session, const Message *notification);
