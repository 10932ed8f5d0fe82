/* Routes answers, notifications and server requests to the right stream of a session's client. */
#pragma once

#include "lib/link/front-link.h"
#include "lib/mcp/message.h"
#include "lib/session/session.h"

typedef struct Stream Stream;

/* A POST while its messages are being dispatched. */
typedef struct Post {
    Session *session;
    Exchange *exchange;
    Stream *stream;   /* where the answers go */
    uint32_t serial;  /* of the current request */
    uint64_t arrival; /* see server_state_stamp() */
    bool is_batch;
    Slice traceparent; /* the HTTP header, if the owner sets it */
} Post;

/* If out of memory, ends the exchange and returns false. */
bool post_begin(Post *post, Session *session, Exchange *x);
void post_end(Post *post);

/* Makes `request` the current one. It must then be answered at once, or become pending. */
void post_take_request(Post *post, size_t index, const Message *request);

/* `text` is the result if `code` is 0, and otherwise the error's message. */
void post_answer(Post *post, const Message *request, int code, const char *text);

/* A request whose answer comes later. It keeps its session alive, and its stream open. */
typedef struct PendingRequest PendingRequest;

/* Returns NULL if out of memory. */
PendingRequest *pending_new(Post *post, const Message *request);
void pending_set_owner(PendingRequest *p, void *owner);
uint64_t pending_arrival(const PendingRequest *p);
void pending_free(PendingRequest *p);

/* `code` is a JSON-RPC error code, or 0. Returns true if the client is there for the answer. */
bool pending_answer(PendingRequest *p, const Rope *reply, int code);

/*
 * Like pending_answer(), for a transient error. If nothing has been sent on the stream yet, the
 * whole POST gets HTTP 503 instead.
 */
bool pending_answer_busy(PendingRequest *p, const Rope *reply, int code, const char *cause);

/* Ends the exchange with `outcome` and returns true, unless it is gone or already streaming. */
bool pending_refuse(PendingRequest *p, LinkOutcome outcome, const char *cause);

/* Refuses the current request with HTTP 503, on any transport. Returns false for a batch. */
bool post_refuse(Post *post, PendingRequest *p, const char *cause);

/* The client wants no answer. */
void pending_cancel(PendingRequest *p);

/*
 * While a request is held, it is lost as soon as its client leaves the stream, although that could
 * be resumed. Returns false if the client has left already.
 */
bool pending_set_held(PendingRequest *p, bool is_held);

#define PENDING_CLIENT_LEFT \
    "Connection closed: the client has left while the call waited for approval"

/* Has a restart wait for the request, until it is freed or detached. */
void pending_delay_restart(PendingRequest *p, FrontLinks *fronts);

/* These move a stateless request that had an interim answer to the POST that retries it. */
void pending_detach(PendingRequest *p);
void pending_attach(PendingRequest *p, Post *retry);

/* False for an "initialize" whose client has left before it could learn the session's id. */
bool pending_can_initialize(const PendingRequest *p);

/* Sends a notification about this request, on its stream if possible. */
void pending_notify(PendingRequest *p, const Rope *message);

/* Which stream a notification is best sent on. */
typedef enum Affinity {
    AFFINITY_REQUEST,  /* it may well belong to a pending request */
    AFFINITY_SESSION,  /* the GET stream, or else a request's stream */
    AFFINITY_GET_ONLY, /* dropped if there is no GET stream */
} Affinity;

/* With no stream at all, a few messages wait for the first GET. */
void session_notify(Session *session, Affinity affinity, const Rope *message);

/* Sends a warning for the client's log, if the session has a GET stream. */
void session_warn(Session *session, const char *text);

/* While the client is away, only one notification of each `kind` (0 to 7) is kept. */
void session_notify_once(Session *session, unsigned kind, const Rope *message);

/*
 * Sends a server request, preferably on the stream of `about`, which may be NULL. Returns false if
 * the client is not connected.
 */
bool session_send_request(Session *session, PendingRequest *about, const Rope *request);

/* Returns true if the client has a stream open, or one that it can resume. */
bool session_has_stream(const Session *session);
