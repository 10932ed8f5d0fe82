/*
 * Decides which client a server's request or log message is for. The message does not say, and on a
 * shared process a wrong guess would leak one user's data to another.
 */
#pragma once

#include "lib/backend/backend.h"

#define ATTRIBUTION_UNKNOWN "the process is shared, and it is not certain which client is meant"

/*
 * Returns the client, or NULL if there is any doubt. Set `logs_on_request` for a modern server,
 * which logs only for calls that ask for a log level.
 */
Client *attribution_find(Backend *b, const Message *m, bool logs_on_request);
