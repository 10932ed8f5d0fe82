/* What all the backends of one server share: its name in the log, its settings and its timers. */
#pragma once

#include "lib/base/log.h"
#include "lib/base/timer.h"
#include "lib/contract/link.h"

typedef struct BackendSettings {
    usec_t request_timeout;   /* 0 for none */
    usec_t reconnect_timeout; /* how long a server's request waits for a client that is away */
    usec_t task_timeout;      /* for a task that nobody has heard of; 0 for none */
    unsigned max_calls;       /* at once in each backend; 0 for any number */
    bool start_has_deadline;  /* then `request_timeout` ends no call before the server works */
    bool client_roots;
    bool keeps_lists;  /* those that clients get before the first call are of interest */
    bool tracks_tools; /* once the tools are known, they are listed again after each change */
    bool is_removed;   /* nothing that a client posts reaches it any more */
} BackendSettings;

typedef struct BackendContext {
    LogSource *log;
    const SharedSettings *shared;
    BackendSettings settings;
    TimerQueue calls, bad_replies;
    TimerQueue sent_requests, requests_for_away, requests_for_no_stream;
} BackendContext;

/* It must be cleared also after a failure. */
int backend_context_init(BackendContext *context, LogSource *log, const SharedSettings *shared);
void backend_context_configure(BackendContext *context, const BackendSettings *settings);
void backend_context_clear(BackendContext *context);
