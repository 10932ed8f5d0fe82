/* Log entries about calls: a readable line, with structured fields for the journal. */
#pragma once

#include "lib/base/log.h"
#include "lib/session/session.h"

typedef struct CallLogEntry {
    const Session *session; /* NULL under broadcast */
    Slice method, tool;
    Slice user, address;
    const char *outcome;
    const char *cause; /* set if it is the relay that failed the call */
    usec_t duration;
    const char *approval, *approver; /* the approval's id, and who has given it; or NULL */
} CallLogEntry;

/* Logs a call that the relay failed, and with `audit` every tool call. */
void call_log_write(LogSource *server, bool audit, const CallLogEntry *entry);
