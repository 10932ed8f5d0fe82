/*
 * One client's conversation with a server: its id, its calls, and the streams that reach it.
 *
 * A session ends with its process. On HTTP+SSE it also ends with its stream, and has no process
 * until its first request.
 */
#pragma once

#include "base/timer.h"
#include "pool/exchange.h"
#include "pool/process.h"
#include "pool/session-id.h"

typedef struct Backend Backend;

typedef enum Transport { TRANSPORT_STREAMABLE, TRANSPORT_SSE } Transport;

typedef struct Session {
    Server *server;
    List server_node;
    TableEntry entry;
    SessionId id;
    Transport transport;
    char version[64]; /* that the server agreed to */

    char client[48], address[48]; /* its name for itself, and where it last called from */
    usec_t began, last_used;
    const char *retirement; /* why it ends as soon as it has no call in flight */

    Backend *backend;
    List calls; /* the oldest first */
    size_t n_calls;
    uint32_t last_ticket;

    Exchange *stream; /* the GET */
    Buffer held;      /* notifications that wait for one, a line each */
    Backlog backlog;
    Timer timer;
} Session;

int session_new(Server *server, Transport transport, Slice address, Session **session);
Session *session_find(Server *server, Slice id);

/* Answers its calls with an error, closes its stream, stops its process, and frees it. */
void session_end(Session *session, const Ending *ending);

/* `cause` must be a constant. */
void session_retire(Session *session, const char *cause);

void session_note_address(Session *session, Slice address);

/* Gives the client its id. */
void session_announce(Session *session, Exchange *x);

/* Takes over from an earlier GET. */
void session_attach_stream(Session *session, Exchange *x);

/* To be called when it is used, and when a call ends. */
void session_touch(Session *session);

/* Whether a message may well belong to a call in flight, or is news in its own right. */
typedef enum Affinity { AFFINITY_CALL, AFFINITY_SESSION } Affinity;

/* Sends a message that is no reply on the best stream there is. False if there is none. */
bool session_deliver(Session *session, Affinity affinity, const Rope *message);

/* The same, but a few messages wait for the next GET. */
void session_notify(Session *session, Affinity affinity, const Rope *message);

/* Whether pausing the server has not been enough to bound what waits for the client. */
bool session_is_far_behind(const Session *session);

void session_on_timeout(Timer *timer);
void session_on_retired(Timer *timer);
