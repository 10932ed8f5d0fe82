/*
 * One client's conversation over HTTP: its id, the streams that reach it, the requests that it
 * waits for, and how long it lasts. Who answers those requests is the owner's business.
 *
 * A stateless request gets a session too, with no id, which ends by itself with that request. So
 * limits and slow clients need no second code path.
 */
#pragma once

#include "lib/auth/user.h"
#include "lib/http/event-id.h"
#include "lib/link/exchange.h"
#include "lib/mcp/outcome.h"
#include "lib/mcp/session-id.h"
#include "lib/session/session-record.h"

typedef struct Session Session;
typedef struct SessionSet SessionSet;

typedef enum Transport { TRANSPORT_STREAMABLE, TRANSPORT_SSE, TRANSPORT_STATELESS } Transport;

typedef struct SessionInfo {
    Transport transport;
    bool is_initialized; /* a server has accepted its handshake */
    char version[64];    /* that the server agreed to */
    char client[48];     /* its name for itself */
    char address[48];    /* where it last called from */
    usec_t began, last_used;
} SessionInfo;

typedef struct SessionOps {
    /* Adds to the record what a server must be told in order to take the session on. */
    void (*describe)(void *owner, SessionRecord *record);
    /* See session_backlog(). It must not end anything. */
    void (*backlog_changed)(void *owner);
    /* See session_is_listening(). It must not end anything either. */
    void (*listening_changed)(void *owner);
    /* The client has left a request that it cannot come back to: a stateless one, or "initialize".
     */
    void (*hung_up)(void *owner);
    /* Messages about this pending request are lost. Its owner must answer it, and free it. */
    void (*request_lost)(void *request_owner, const CloseReason *reason);
    /* The same for all of them. With no `reason`, it is a stateless session whose request is over.
     */
    void (*closing)(void *owner, const CloseReason *reason);
    void (*freed)(void *owner);
} SessionOps;

/* The caller then gives it an owner, or discards it. */
int session_new(SessionSet *set, Transport transport, const Caller *caller, Session **session);
/* The same for Streamable HTTP, with an id that the hub has chosen. -EEXIST if that is taken. */
int session_new_with_id(SessionSet *set, Slice id, const Caller *caller, Session **session);

void session_set_owner(Session *session, void *owner);
void *session_owner(const Session *session);
void session_discard(Session *session);

/* That user's session with that id, or NULL. */
Session *session_find(SessionSet *set, Slice id, Slice user);

/* Closes its streams, and frees it. Its id is void from then on. */
void session_end(Session *session, const CloseReason *reason);

/* The same, but if it can be revived, its record stays for the next program. */
void session_suspend(Session *session, const CloseReason *reason);

/* Ends it once it has no pending request. Says whether it is still there. `cause` is a constant. */
bool session_retire(Session *session, const char *cause);
bool session_is_retiring(const Session *session);

const SessionInfo *session_info(const Session *session);
Caller session_caller(const Session *session);

/* For the log and the administrator. Absent for a stateless one. */
Slice session_prefix(const Session *session, SessionIdText *storage);

/* NULL for a stateless one, and for a stored one whose client has yet to come back. */
const SessionId *session_id(const Session *session);

bool session_is_stateless(const Session *session);
bool session_is_listening(const Session *session);
bool session_is_revivable(const Session *session);
size_t session_count_pending(const Session *session);

/* What its client has yet to read. */
Backlog *session_backlog(Session *session);

int session_note_caller(Session *session, const Caller *caller);

/* From its "initialize". Without `can_revive`, the owner has not been able to keep that. */
void session_note_client(Session *session, Slice name, bool can_revive);

/* A server has accepted its handshake. `version` is a JSON value. */
void session_note_initialized(Session *session, Slice version);

/* What `describe` adds has changed. An `urgent` change is noticed even if a crash prevents it. */
void session_note_change(Session *session, bool urgent);

/* Restarts sessionTimeout. Call it after each use, or an idle session would never expire. */
void session_touch(Session *session);

/* Gives the client its id. */
void session_announce(Session *session, Exchange *x);

/*
 * Serves a GET: a first one, one that takes over, or one that resumes a stream. `cursor` is the
 * last that the client has seen, or NULL. Says whether the session has a new stream.
 */
bool session_resume(Session *session, Exchange *x, const EventCursor *cursor);
