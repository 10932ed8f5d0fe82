/*
 * One client's conversation with a server: its id, its calls, the streams that reach it, and what
 * a new process must be told in order to serve it.
 */
#pragma once

#include "pool/access.h"
#include "pool/process.h"
#include "pool/replay.h"
#include "pool/session-id.h"
#include "pool/stream.h"
#include "session/session-record.h"

typedef struct Group Group;

typedef enum Transport { TRANSPORT_STREAMABLE, TRANSPORT_SSE, TRANSPORT_STATELESS } Transport;

/* What the server may remember of the session's tool calls. */
typedef enum SessionState {
    STATE_NONE,
    STATE_HELD,
    STATE_LOST, /* and the client has yet to be told */
} SessionState;

typedef struct Archived {
    List node;
    usec_t when;
    bool exists, urgent;
} Archived;

typedef struct Session {
    Server *server;
    List server_node;
    TableEntry entry;
    SessionId id; /* in a stored session only its prefix, until the client is back */
    Digest digest;
    bool id_is_whole;
    Transport transport;
    char version[64]; /* that the server agreed to */

    Account *account;
    char *claims;                 /* of its latest request */
    char client[48], address[48]; /* its name for itself, and where it last called from */
    usec_t began, last_used;
    const char *retirement; /* why it ends as soon as it has no call in flight */
    Timer timer;

    Group *group;
    List group_node, subscriber_node;
    bool has_used_process;
    bool founded;        /* a server has accepted its handshake */
    bool unreplayable;   /* the handshake is too large to keep */
    char *handshake;     /* NULL if the client has made none */
    char *param_headers; /* of a stateless request */
    LogLevel log_level;
    char **subscriptions;
    SessionState state;
    Archived archived;

    List calls; /* the oldest first */
    size_t n_calls;
    uint32_t last_ticket, last_owed; /* on HTTP+SSE; the front has been told of the second */
    List tasks;                      /* answered calls whose progress token lives on */
    size_t n_tasks;
    List asks;
    size_t n_asks;
    uint64_t last_ask;

    List streams;
    Stream *main; /* from the first GET on */
    Buffer held;  /* notifications that wait for that, a line each */
    Replay replay;
    Backlog backlog;
    List behind_node;
    size_t behind; /* what the pool has counted of the backlog */

    char user[];
} Session;

int session_new(Server *server, Transport transport, const Caller *caller, Session **session);

/* For one request. It has no id, and ends by itself once it is touched with no call. */
Session *session_new_stateless(Group *g, const Caller *caller, Slice param_headers);
void session_collect_spent(Task *task);

static inline bool session_is_stateless(const Session *session) {
    return session->transport == TRANSPORT_STATELESS;
}

/* Takes the record's subscriptions. The caller then calls session_await(). */
int session_restore(Server *server, const SessionId *prefix, SessionRecord *record,
                    Session **session);
void session_await(Session *session, usec_t unused_for);

Session *session_find(Server *server, Slice id, Slice user);

/* Answers its calls with an error, closes its streams, and frees it. Its id is void from then on.
 */
void session_end(Session *session, const Ending *ending);

/* The same, but its record stays for the next pool. */
void session_suspend(Session *session, const Ending *ending);

/* `cause` must be a constant. */
void session_retire(Session *session, const char *cause);

/*
 * Ends the least recently used that has no stream. With `own` it is this user's. Otherwise it has
 * no process of its own, and may also be that of a user who has more. False if there is none.
 */
bool session_forget_one(Server *server, const Account *account, bool own);

bool session_is_revivable(const Session *session);

static inline bool session_is_listening(const Session *session) {
    return stream_is_live(session->main);
}

/* Older clients take an event with no data for a broken message. */
bool session_takes_priming(const Session *session);

/* A server has accepted its handshake. `version` is a JSON value. */
void session_found(Session *session, Slice version);

void session_set_log_level(Session *session, LogLevel level);
void session_set_state(Session *session, SessionState state);
int session_note_caller(Session *session, const Caller *caller);

static inline Caller session_caller(const Session *session) {
    return (Caller){.user = slice_of(session->user),
                    .address = slice_of(session->address),
                    .claims = slice_of(session->claims)};
}

/* Gives the client its id. */
void session_announce(Session *session, Exchange *x);

/* To be called when it is used, and when a call ends. */
void session_touch(Session *session);

/* To be called when a GET has come, and when the client of a stream has gone. */
void session_note_stream(Session *session);
void session_note_hang_up(Session *session, Stream *stream);

/* A log message of the relay's own. */
#define SESSION_WARNING(text) \
    "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":{\"level\":\"warning\"," \
    "\"logger\":\"" PACKAGE_NAME "\",\"data\":\"" text "\"}}"

/* Whether a message may well belong to a call in flight, or is news in its own right. */
typedef enum Affinity { AFFINITY_CALL, AFFINITY_SESSION } Affinity;

/* The best stream for a message that is no reply, or NULL. With `live`, its client is there. */
Stream *session_choose_stream(const Session *session, Affinity affinity, bool live);

/* Sends it on that stream. With none, a few messages wait for the first GET. */
void session_notify(Session *session, Affinity affinity, const Rope *message);

void session_on_timeout(Timer *timer);
void session_on_not_back(Timer *timer);
void session_on_retired(Timer *timer);
