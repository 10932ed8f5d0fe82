/* What all the backends of one server share: its name in the log, its settings and its timers. */
#pragma once

#include "lib/base/log.h"
#include "lib/base/timer.h"
#include "lib/contract/link.h"

typedef struct BackendSettings {
    usec_t request_timeout;   /* 0 for none */
    usec_t reconnect_timeout; /* how long a server's request waits for a client that is away */
    usec_t task_timeout;      /* for a task with no status update; 0 for none */
    unsigned max_calls;       /* concurrent calls per backend; 0 for no limit */
    bool start_has_deadline;  /* `request_timeout` is suspended until the server works */
    bool client_roots;
    bool keeps_lists;  /* report the lists that clients get before the first call */
    bool tracks_tools; /* once the tools are known, they are listed again after each change */
    bool is_removed;   /* the server was removed: clients can no longer post to it */
} BackendSettings;

typedef struct BackendContext {
    LogSource *log;
    const SharedSettings *shared;
    BackendSettings settings;
    TimerQueue calls, bad_replies;
    TimerQueue sent_requests, requests_for_away, requests_for_no_stream;
} BackendContext;

/* The context must be cleared even if this fails. */
int backend_context_init(BackendContext *context, LogSource *log, const SharedSettings *shared);
void backend_context_configure(BackendContext *context, const BackendSettings *settings);
void backend_context_clear(BackendContext *context);
