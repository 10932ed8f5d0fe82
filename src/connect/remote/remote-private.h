/* A Remote's internals: its POSTs, and the GET stream for messages that answer none of them. */
#pragma once

#include "connect/remote/remote.h"
#include "connect/remote/request.h"
#include "lib/base/backoff.h"
#include "lib/base/table.h"
#include "lib/base/timer.h"

/* States only advance in this order, except in remote_post_take_back(). */
typedef enum RemotePostState {
    POST_WAITING,
    POST_SENT,
    POST_ACCEPTED, /* the server has accepted it, so it is never resent */
    POST_RESUMING, /* its stream has ended early, and a GET is resuming it */
    POST_ANSWERED, /* waiting for its stream to end, so the connection can be reused */
    POST_FINISHED,
} RemotePostState;

/* One message to the server, until it is accepted or, if it is a request, answered. */
typedef struct RemotePost {
    Remote *remote;
    List node;
    TableEntry entry; /* in `by_id` while it is an unanswered request */
    Envelope envelope;
    Message message;
    uint64_t id; /* 0 unless it is a request */
    bool is_modern;
    RemotePostState state;
    unsigned n_version_retries;

    RemoteRequest request;
    Alarm alarm; /* created on first use: to resume, or to stop waiting for the stream's end */
    Backoff pause;
    unsigned n_failed_resumptions;
    RemoteFault fault;
    long status;
    char *refusal;    /* the server's refusal, while the session is being checked */
    int refusal_code; /* its JSON-RPC code, if the refusal had this request's id */
} RemotePost;

typedef enum EventStreamState {
    EVENT_STREAM_OFF,
    EVENT_STREAM_SEEKING, /* waiting for the `endpoint` event of HTTP+SSE */
    EVENT_STREAM_ON,
} EventStreamState;

typedef struct EventStream {
    EventStreamState state;
    RemoteRequest request;
    Alarm alarm;
    Backoff pause;
    bool has_worked;
    usec_t opened;
    char *refusal; /* of the POST that caused the fallback to HTTP+SSE */
} EventStream;

struct Remote {
    RemoteServer *server;
    const RemoteOps *ops; /* NULL after remote_close() */
    void *owner;

    char *session_id, *version;
    char *endpoint; /* under HTTP+SSE, where to POST */
    char *loss;     /* why the session has been lost, or NULL */

    List waiting, sent, finished;
    Table by_id;
    const RemotePost *barrier; /* a step of the handshake, which nothing may overtake */
    size_t backlog, n_notifications, n_notifications_in_flight;
    Task pump;

    EventStream events;
    RemoteRequest check, delete_request;
};

/* remote.c */

/* Delivers a line from any of the streams, and marks the requests that it answers. */
void remote_take_line(Remote *r, LineKind kind, LineReader *line);

/* Answers `p` with a locally built error, which stands for the server's refusal. */
void remote_refuse(Remote *r, RemotePost *p, int code, const char *message);

void remote_lose_session(Remote *r, const char *cause);

int remote_add_post_headers(char ***headers);
/* `last_event` may be empty. */
int remote_add_headers(const Remote *r, Slice last_event, char ***headers);

/* post.c */

RemotePost *remote_post_new(Remote *r, const Rope *line, bool is_modern);
void remote_post_send(RemotePost *p);
void remote_post_note_answer(RemotePost *p, const Message *reply);

/* Both end the POST, which is freed later. remote_post_fail() also calls `failed` for a request. */
void remote_post_finish(RemotePost *p);
void remote_post_fail(RemotePost *p, const char *cause, bool may_resend);

/* Puts the POST back at the head of the waiting list. */
void remote_post_take_back(RemotePost *p);

void remote_post_free(RemotePost *p);

/* session-check.c */

void session_check_init(Remote *r);
/* Checks whether the server still has the session. Nothing else is sent meanwhile. */
void session_check_begin(Remote *r);

/* event-stream.c */

int event_stream_init(Remote *r);

/* Opens the GET stream of Streamable HTTP, and keeps it open if the server offers one. */
void event_stream_listen(Remote *r);

/* Opens the GET stream of HTTP+SSE, for the first waiting POST. `refusal` may be NULL. */
void event_stream_seek_endpoint(Remote *r, const char *refusal);

void event_stream_stop(Remote *r);
void event_stream_clear(Remote *r);

static inline bool event_is_message(const RemoteRequest *r) {
    return !*r->sse.type || strcmp(r->sse.type, "message") == 0;
}

static inline bool event_is_endpoint(const RemoteRequest *r) {
    return strcmp(r->sse.type, "endpoint") == 0;
}
