/*
 * Who a server's request or log message is for. Nothing in it says so, and on a shared process a
 * wrong guess would show one user what is another's.
 */
#pragma once

#include "lib/backend/backend.h"

#define ATTRIBUTION_UNKNOWN "the process is shared, and it is not certain which client is meant"

/* NULL unless there is no doubt. A server of 2026-07-28 `logs_on_request`: only for calls that ask.
 */
Client *attribution_find(Backend *b, const Message *m, bool logs_on_request);
