/*
 * A client's request, from when it is written to the server until it is answered.
 *
 * It is linked to the backend by our id, and to its session, so that either can end it. However it
 * ends, the client gets one answer, unless it cancelled the call or has gone.
 */
#pragma once

#include "pool/backend.h"

typedef struct Call {
    Backend *backend;
    TableEntry entry;
    List backend_node;
    Session *session;
    List node;      /* among the session's calls, or its tasks */
    Stream *stream; /* NULL once the front has answered it */
    uint32_t ticket;
    Method method;
    LogLevel log_level; /* that it asks for */
    bool is_task, answered;
    usec_t began;
    Timer timer;
    char *doom; /* why the reply was unusable */

    Slice id, progress_token, uri;    /* as the client wrote them */
    Slice method_name, tool, address; /* for the log */
    char storage[];
} Call;

/* On the current backend of the session's group. `stream` and `ticket` say where the answer goes.
 */
Call *call_new(Session *session, const Message *request, Stream *stream, uint32_t ticket);

/* The oldest call with this id of the client's. */
Call *call_find(Session *session, Slice id);

/* These return false if the reply has ended the session. `version` is the JSON value to agree on.
 */
bool call_reply(Call *call, const Message *reply);
bool call_reply_to_initialize(Call *call, const Message *reply, Slice version);

void call_progress(Call *call, const Message *notification);
void call_cancel(Call *call, const Message *notification);

/* Fails the call shortly, unless a usable reply comes first. */
void call_doom(Call *call, const char *why);

/* Fails it, for a session or a process that ends. With `cancel`, the server is told. */
void call_abort(Call *call, const Ending *ending, bool cancel);

/* Lets it run on, and drops its answer. */
void call_disown(Call *call);

void call_forget_task(Call *task);

void call_on_timeout(Timer *timer);
