/*
 * A client's request, from when it is given to a backend until it is answered.
 *
 * It is linked to the backend by our id, and to its session, so that either can end it. However it
 * ends, the client gets one answer, unless it cancelled the call or has gone. Ending a call frees
 * no other call, no session and no backend.
 */
#pragma once

#include "pool/backend.h"
#include "pool/stats.h"

typedef struct Parking Parking;
typedef struct Round Round;

struct Call {
    Backend *backend;
    TableEntry entry;
    List backend_node;
    Session *session;
    List node;      /* among the session's calls, or its tasks */
    Stream *stream; /* NULL once the front has answered it, and while it is parked */
    uint32_t serial;
    Method method;
    LogLevel log_level; /* that a logging/setLevel asks for */
    uint8_t lists;      /* that a listen on an old server asks for */
    bool is_task, is_work, adds_subscription, answered;
    bool is_sent; /* the server is at work on it */
    usec_t began;
    Timer timer;
    char *doom; /* why the reply was unusable */

    Parcel *request; /* for as long as it may be needed */
    Parking *parking;
    Round *round;
    double progress;     /* the highest so far, for a call that may have rounds */
    const char *lacking; /* see to_legacy_lacking() */
    char *retry;         /* holds the next two once a retry has taken the call over */

    Slice id, progress_token, uri;    /* as the client wrote them */
    Slice method_name, tool, address; /* for the log */
    char storage[];
};

#define CALL_NO_MEMORY "The relay is out of memory"

/* `stream` and `serial` say where the answer goes. */
Call *call_new(Backend *b, Session *session, const Message *request, Stream *stream,
               uint32_t serial);

/* The oldest call with this id of the client's. */
Call *call_find(Session *session, Slice id);

void call_note_sent(Call *call);
void call_take_new_id(Call *call);

/* Makes a parked call answer to its retry. */
int call_take_over(Call *call, Exchange *x, const Message *retry);

/* To be called before an "initialize" is answered with success. `version` is a JSON value. */
void call_found_session(Call *call, Slice version);

void call_progress(Call *call, const Message *notification);

/* Fails the call shortly, unless a usable reply comes first. */
void call_doom(Call *call, const char *why);

/* Lets it run on, and drops its answer. */
void call_disown(Call *call);

/* Each of the rest ends it. `code` is that of an error, or 0. */
void call_answer(Call *call, const Rope *reply, Outcome outcome, int code);
void call_answer_with(Call *call, const Buffer *result);

/* The first is for a fault of the request, and the second for a failure of the relay or the server.
 */
void call_refuse(Call *call, int code, const char *message);
void call_fail(Call *call, Outcome outcome, const char *message);

/* For a session or a process that ends. With `cancel`, the server is told. */
void call_abort(Call *call, const Ending *ending, bool cancel);

/* `notification` is the client's, or NULL if the client has hung up. */
void call_cancel(Call *call, const Message *notification);

void call_forget_task(Call *task);
void call_on_timeout(Timer *timer);
