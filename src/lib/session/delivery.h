/* How answers, notifications and a server's requests reach a session's client, and on which stream.
 */
#pragma once

#include "lib/mcp/message.h"
#include "lib/session/session.h"

typedef struct Stream Stream;

/* A POST while its messages are being taken. */
typedef struct Post {
    Session *session;
    Exchange *exchange;
    Stream *stream;   /* where the answers go */
    uint32_t serial;  /* of the request in hand */
    uint64_t arrival; /* see server_state_stamp() */
    bool is_batch;
    Slice traceparent; /* the HTTP header, if the owner sets it */
} Post;

/* Without memory it ends the exchange, and returns false. */
bool post_begin(Post *post, Session *session, Exchange *x);
void post_end(Post *post);

/* Each request is taken in hand, and then is answered at once or becomes pending. */
void post_take_request(Post *post, size_t index, const Message *request);

/* `text` is the result if `code` is 0, and otherwise the error's message. */
void post_answer(Post *post, const Message *request, int code, const char *text);

/* A request whose answer comes later. It keeps its session alive, and its stream open. */
typedef struct PendingRequest PendingRequest;

/* NULL without memory. */
PendingRequest *pending_new(Post *post, const Message *request);
void pending_set_owner(PendingRequest *p, void *owner);
uint64_t pending_arrival(const PendingRequest *p);
void pending_free(PendingRequest *p);

/* `code` is that of an error, or 0. Says whether the client is there to get the answer. */
bool pending_answer(PendingRequest *p, const Rope *reply, int code);

/*
 * The same for an error that a later try may not get. As long as nothing has been sent on the
 * stream, all its requests get HTTP 503 instead.
 */
bool pending_answer_busy(PendingRequest *p, const Rope *reply, int code, const char *cause);

/* Ends its exchange with that outcome, and says so, unless something has been sent on it. */
bool pending_turn_away(PendingRequest *p, LinkOutcome outcome, const char *cause);

/* The same with HTTP 503 for the request in hand, on any transport, unless it is one of a batch. */
bool post_turn_away(Post *post, PendingRequest *p, const char *cause);

/* The client wants no answer. */
void pending_cancel(PendingRequest *p);

/* For a stateless request that has had an interim answer, and goes on in the POST that retries it.
 */
void pending_detach(PendingRequest *p);
void pending_attach(PendingRequest *p, Post *retry);

/* False for an "initialize" whose client has left before it could learn the session's id. */
bool pending_can_initialize(const PendingRequest *p);

/* A notification about this very request. */
void pending_notify(PendingRequest *p, const Rope *message);

/* Which stream a notification is best sent on. */
typedef enum Affinity {
    AFFINITY_REQUEST,  /* it may well belong to a pending request */
    AFFINITY_SESSION,  /* the GET, or failing that a request's */
    AFFINITY_GET_ONLY, /* and without one, it is dropped */
} Affinity;

/* With no stream at all, a few messages wait for the first GET. */
void session_notify(Session *session, Affinity affinity, const Rope *message);

/* A line for the client's log, on its GET stream if it has one. */
void session_warn(Session *session, const char *text);

/* For a client that is away, one of each kind will do. `kind` is below 8. */
void session_notify_once(Session *session, unsigned kind, const Rope *message);

/* Only to a client that is there now, and if possible on the stream of `about`, which may be NULL.
 */
bool session_send_request(Session *session, PendingRequest *about, const Rope *request);

/* Whether there is a stream that the client has, or can resume. */
bool session_has_stream(const Session *session);
