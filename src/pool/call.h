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
    List node;      /* among the session's calls, or the backend's tasks */
    Exchange *post; /* NULL on HTTP+SSE, or once its client has hung up */
    uint32_t ticket;
    Method method;
    bool is_task, answered;
    usec_t began;
    Timer timer;
    char *doom; /* why the reply was unusable */

    /* As the client wrote them. The id is absent in a handshake of our own. */
    Slice id, progress_token, uri;
    Slice method_name, tool, address; /* for the log */
    char storage[];
} Call;

/* `post` and `ticket` say where the answer goes; on HTTP+SSE they are not used. */
Call *call_new(Backend *b, const Message *request, Exchange *post, uint32_t ticket);
Call *call_new_handshake(Backend *b);

/* The oldest call with this id of the client's. */
Call *call_find(Session *session, Slice id);

/* Returns false if the reply has ended the session. */
bool call_reply(Call *call, const Message *reply);
void call_progress(Call *call, const Message *notification);
void call_cancel(Call *call, const Message *notification);

/* Fails the call shortly, unless a usable reply comes first. */
void call_doom(Call *call, const char *why);

/* For a session that ends. */
void call_abort(Call *call, const Ending *ending);

/* Keeps only the newest few. */
void call_forget_tasks(Backend *b, size_t keep);

void call_on_post_abandoned(Exchange *post);
void call_on_timeout(Timer *timer);
