/* The parts of a Remote: its POSTs, and its GET for all that answers none of them. */
#pragma once

#include "connect/remote/remote.h"
#include "connect/remote/request.h"
#include "lib/base/backoff.h"
#include "lib/base/table.h"
#include "lib/base/timer.h"

/* In the order in which they follow each other. Only remote_post_take_back() goes back. */
typedef enum RemotePostState {
    POST_WAITING,
    POST_SENT,
    POST_ACCEPTED, /* the server has taken it, so it is never sent again */
    POST_RESUMING, /* its stream has ended early, and a GET goes on with that */
    POST_ANSWERED, /* its stream may yet end by itself, which keeps the connection */
    POST_FINISHED,
} RemotePostState;

/* One message to the server, until it is accepted or, if it is a request, answered. */
typedef struct RemotePost {
    Remote *remote;
    List node;
    TableEntry entry; /* a request's, by its id, until it is answered */
    Envelope envelope;
    Message message;
    uint64_t id; /* 0 unless it is a request */
    bool is_modern;
    RemotePostState state;
    unsigned n_version_retries;

    RemoteRequest request;
    Alarm alarm; /* made when it is first needed: to resume, or to stop waiting for the end */
    Backoff pause;
    unsigned n_failed_resumptions;
    RemoteFault fault;
    long status;
    char *refusal;    /* while it waits for the check of the session */
    int refusal_code; /* if that refusal has named it */
} RemotePost;

typedef enum EventStreamState {
    EVENT_STREAM_OFF,
    EVENT_STREAM_SEEKING, /* for the endpoint of HTTP+SSE */
    EVENT_STREAM_ON,
} EventStreamState;

typedef struct EventStream {
    EventStreamState state;
    RemoteRequest request;
    Alarm alarm;
    Backoff pause;
    bool has_worked;
    usec_t opened;
    char *refusal; /* of the POST that has made us seek */
} EventStream;

struct Remote {
    RemoteServer *server;
    const RemoteOps *ops; /* NULL once it is closed */
    void *owner;

    char *session_id, *version;
    char *endpoint; /* under HTTP+SSE, where to POST */
    char *loss;     /* why the session is over, if it is */

    List waiting, sent, finished;
    Table by_id;
    const RemotePost *barrier; /* a step of the handshake, which nothing may overtake */
    size_t backlog, n_notifications, n_notifications_in_flight;
    Task pump;

    EventStream events;
    RemoteRequest check, delete_request;
};

/* remote.c */

/* Passes on a line from any of its streams, and notes which requests that answers. */
void remote_take_line(Remote *r, LineKind kind, LineReader *line);

/* The same for an error of our own making, which stands for the server's refusal. */
void remote_refuse(Remote *r, RemotePost *p, int code, const char *message);

void remote_lose_session(Remote *r, const char *cause);

int remote_add_post_headers(char ***headers);
/* `last_event` may be empty. */
int remote_add_headers(const Remote *r, Slice last_event, char ***headers);

/* post.c */

RemotePost *remote_post_new(Remote *r, const Rope *line, bool is_modern);
void remote_post_send(RemotePost *p);
void remote_post_note_answer(RemotePost *p, const Message *reply);

/* It is freed later. The second also tells whoever waits for its answer. */
void remote_post_finish(RemotePost *p);
void remote_post_fail(RemotePost *p, const char *cause, bool may_resend);

/* Makes it wait again, ahead of all others. */
void remote_post_take_back(RemotePost *p);

void remote_post_free(RemotePost *p);

/* session-check.c */

void session_check_init(Remote *r);
/* Asks whether the server still has the session. Nothing else is sent meanwhile. */
void session_check_begin(Remote *r);

/* event-stream.c */

int event_stream_init(Remote *r);

/* Opens the GET of Streamable HTTP, and keeps it open if the server has one. */
void event_stream_listen(Remote *r);

/* Opens the GET of HTTP+SSE, for the first POST that waits. `refusal` may be NULL. */
void event_stream_seek_endpoint(Remote *r, const char *refusal);

void event_stream_stop(Remote *r);
void event_stream_clear(Remote *r);

static inline bool event_is_message(const RemoteRequest *r) {
    return !*r->sse.type || strcmp(r->sse.type, "message") == 0;
}

static inline bool event_is_endpoint(const RemoteRequest *r) {
    return strcmp(r->sse.type, "endpoint") == 0;
}
