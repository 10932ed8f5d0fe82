/* The parts of a Remote: its POSTs, and its GET for all that answers none of them. */
#pragma once

#include "base/backoff.h"
#include "base/table.h"
#include "base/timer.h"
#include "connect/remote/remote.h"
#include "connect/remote/request.h"

/* One message to the server, until it is accepted or, if it is a request, answered. */
typedef struct Post {
    Remote *remote;
    List node;
    TableEntry entry; /* a request's, by its id, until it is answered */
    Envelope envelope;
    Message message;
    uint64_t id; /* 0 unless it is a request */
    bool is_modern;
    bool is_sent, is_accepted, is_answered, is_finished, is_resuming, has_retried;

    Request request;
    Alarm alarm; /* made when it is first needed: to resume, or to stop waiting for the end */
    Backoff pause;
    unsigned n_vain_resumptions;
    RemoteFault fault;
    long status;
    char *refusal;    /* while it waits for the check of the session */
    int refusal_code; /* if that refusal has named it */
} Post;

typedef enum NewsState {
    NEWS_OFF,
    NEWS_SEEKING, /* for the endpoint of HTTP+SSE */
    NEWS_ON,
} NewsState;

typedef struct News {
    NewsState state;
    Request request;
    Alarm alarm;
    Backoff pause;
    bool has_worked;
    usec_t opened;
    char *refusal; /* of the POST that has made us seek */
} News;

struct Remote {
    RemoteServer *server;
    const RemoteOps *ops; /* NULL once it is closed */
    void *owner;

    char *session_id, *version;
    char *endpoint; /* under HTTP+SSE, where to POST */
    char *loss;     /* why the session is over, if it is */

    List waiting, sent, finished;
    Table by_id;
    const Post *barrier; /* a step of the handshake, which nothing may overtake */
    size_t backlog, n_telling, n_being_told;
    Task pump;

    News news;
    Request check, farewell;
};

/* remote.c */

/* Passes on a line from any of its streams, and notes which requests that answers. */
void remote_take_line(Remote *r, LineKind kind, LineReader *line);

/* The same for an error of our own making, which stands for the server's refusal. */
void remote_refuse(Remote *r, Post *p, int code, const char *message);

void remote_lose_session(Remote *r, const char *cause);

int remote_add_post_headers(char ***headers);
/* `last_event` may be empty. */
int remote_add_headers(const Remote *r, Slice last_event, char ***headers);

/* post.c */

Post *post_new(Remote *r, const Rope *line, bool is_modern);
void post_send(Post *p);
void post_note_answer(Post *p, const Message *reply);

/* It is freed later. The second also tells whoever waits for its answer. */
void post_finish(Post *p);
void post_fail(Post *p, const char *cause, bool may_resend);

/* Makes it wait again, ahead of all others. */
void post_take_back(Post *p);

void post_free(Post *p);

/* session-check.c */

void session_check_init(Remote *r);
/* Asks whether the server still has the session. Nothing else is sent meanwhile. */
void session_check_begin(Remote *r);

/* news.c */

int news_init(Remote *r);

/* Opens the GET of Streamable HTTP, and keeps it open if the server has one. */
void news_listen(Remote *r);

/* Opens the GET of HTTP+SSE, for the first POST that waits. `refusal` may be NULL. */
void news_seek_endpoint(Remote *r, const char *refusal);

void news_stop(Remote *r);
void news_clear(Remote *r);

static inline bool event_is_message(const Request *r) {
    return !*r->sse.type || strcmp(r->sse.type, "message") == 0;
}

static inline bool event_is_endpoint(const Request *r) {
    return strcmp(r->sse.type, "endpoint") == 0;
}
