/*
 * MCP with one instance of a server: a backend, spoken to in whichever era the server has, for
 * clients of either. Its owner gives it the server's lines, and carries its own.
 */
#pragma once

#include "lib/backend/call.h"
#include "lib/era/upstream.h"
#include "lib/mcp/line-reader.h"
#include "lib/mcp/list.h"

typedef struct Translator Translator;

/* What a server has said of itself: in its handshake, or in one whole list. */
typedef struct ListResult {
    const Client *client; /* who has asked; NULL for the relay, on behalf of the first client */
    ListKind kind;        /* LIST_KINDS for the handshake */
    Slice result;         /* absent if the server does not have that list */
    bool has_failed;      /* nothing is known but that the list cannot be had */
    /* Whether it was asked, and has answered, before any call could have changed it. */
    bool was_asked_first, was_answered_first;
    Slice error; /* the server's, if it has failed with one */
} ListResult;

typedef struct TranslatorOps {
    BackendOps backend;
    /* Whether the server has taken all that was written, so that its silence means something. */
    bool (*has_read_all)(void *owner);
    /* Replaces the instance, to which no client's message has been written. */
    int (*restart)(void *owner);
    /*
     * The server has refused the handshake, which is the relay's unless it `was_clients`. The owner
     * must call translator_fail(), and free the translator.
     */
    void (*refused)(void *owner, bool was_clients, Slice why);
    /* For the log: a line of the server's that goes to nobody. */
    void (*dropped)(void *owner, const char *why, const LineReader *line);

    /* These are optional, and neither may end a call. */
    void (*list_received)(void *owner, const ListResult *list);
    void (*lists_changed)(void *owner, unsigned lists);
} TranslatorOps;

/* It takes the group's new calls. NULL without memory. */
Translator *translator_new(Upstream *u, Group *g, const TranslatorOps *ops, void *owner);

/* After its calls have ended. */
void translator_free(Translator **translator);

Backend *translator_backend(const Translator *t);
void *translator_owner(const Translator *t);

/* Whether anything has been written, and whether clients' messages no longer have to wait. */
bool translator_has_begun(const Translator *t);
bool translator_is_ready(const Translator *t);

/* Whether the server is spoken to in 2026-07-28. */
bool translator_is_modern(const Translator *t);

/* Whether the server has been sent what may make it exit, so that an exit is no failed start. */
bool translator_is_detecting_era(const Translator *t);

/* See shared_settings_congestion(). What waits for the handshake counts too. */
size_t translator_congestion(const Translator *t);

/* Before it has begun: these lists are asked for after the handshake, ahead of any call. */
void translator_watch_lists(Translator *t, unsigned lists);

/* The same for the tools, if it speaks 2026-07-28: over HTTP a call needs what their schemas say.
 */
void translator_watch_tools_if_modern(Translator *t);

/* Makes a handshake for a client that will send nothing, and asks for every list. */
int translator_prefetch(Translator *t, const Client *client);

/* Whether a list that the relay has asked for has yet to come. */
bool translator_awaits_list(const Translator *t);

/* Whether the relay has listed the tools since they last changed. */
bool translator_knows_tools(const Translator *t);

/*
 * For ClientOps.may_write: lists the tools, and then asks that again. If they cannot be listed, the
 * call fails with `failure`, which must be a constant.
 */
void translator_await_tools(Call *call, const Message *request, const char *failure);

/* Sends a request that any server answers at once. */
void translator_send_liveness_check(Translator *t);

/* Takes a call that has never been written out of the queue for turns. NULL if there is none. */
Call *translator_take_waiting(Translator *t);

/* To be called from BackendOps.touched. */
void translator_note_touched(Translator *t);

/* The owner may be told `refused` from here. */
void translator_take_line(Translator *t, LineKind kind, LineReader *line);

/*
 * For an instance that has ended. Says whether it has dealt with that, as something that
 * server/discover may have caused: then the owner has been told `restart` or `refused`.
 */
bool translator_survive(Translator *t, const CloseReason *reason);

/* It takes no new calls, and those that it has get an error. */
void translator_fail(Translator *t, const CloseReason *reason);

/* It takes no new calls, and may finish those that it has. Its listens end. */
void translator_retire(Translator *t, const char *cause);

static inline Translator *translator_of_call(const Call *call) {
    return backend_userdata(call_backend(call));
}

/* The one that takes the group's new calls, or NULL. */
static inline Translator *translator_of_group(const Group *g) {
    return group_backend(g) ? backend_userdata(group_backend(g)) : NULL;
}
