/*
 * A remote server as if it were a process: lines go in, and lines come out. Between them lies one
 * session of Streamable HTTP or of HTTP+SSE, or with 2026-07-28 none.
 *
 * Each request that is written gets a reply or is told `failed`, unless it is cancelled. Callbacks
 * come from the loop, and may write to it or close it.
 */
#pragma once

#include "connect/remote/server.h"
#include "lib/contract/connect.h"
#include "lib/mcp/line-reader.h"

typedef struct Remote Remote;

typedef struct RemoteFailure {
    const char *cause;
    bool is_handshake; /* the server cannot be reached at all, in whichever era */
    bool may_resend;   /* it has surely not been run, and may well work in a new session */
    RemoteFault fault;
    long status; /* of the response that shows the fault, if there is one */
} RemoteFailure;

typedef struct RemoteOps {
    void (*line)(void *owner, LineKind kind, LineReader *line);
    void (*failed)(void *owner, uint64_t id, const RemoteFailure *failure);

    /* Once, ahead of the failures that follow from it. Nothing more should be written. */
    void (*session_lost)(void *owner);
} RemoteOps;

/* NULL without memory. */
Remote *remote_new(RemoteServer *server, const RemoteOps *ops, void *owner);

/* It calls nothing any more, ends its session, and then frees itself. */
void remote_close(Remote **remote);

/* The id of a request must be a number of the relay's own. */
void remote_write(Remote *r, const Rope *line, bool is_modern);

/* How many bytes wait to be sent. */
size_t remote_backlog(const Remote *r);

/* Whether a message that expects no answer is still on its way. */
bool remote_has_unsent_notifications(const Remote *r);

/* Of those that have been closed, how many are still ending their sessions. */
size_t remote_count_closing(void);
