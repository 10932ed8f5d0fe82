/*
 * MCP with one instance of a server: a Backend that speaks the server's era (legacy or modern), for
 * clients of either era. The owner does the I/O: it feeds in the server's lines, and writes ours.
 */
#pragma once

#include "lib/backend/call.h"
#include "lib/era/upstream.h"
#include "lib/mcp/line-reader.h"
#include "lib/mcp/list.h"

typedef struct Translator Translator;

/* A server's initialize result, or one complete list. */
typedef struct ListResult {
    const Client *client; /* who asked; NULL if the relay did, on behalf of the first client */
    ListKind kind;        /* LIST_KINDS for the handshake */
    Slice result;         /* absent if the server does not have that list */
    bool has_failed;      /* the list could not be fetched */
    /* Whether the request, and the reply, came before any call that could change the result. */
    bool was_asked_first, was_answered_first;
    Slice error; /* the server's, if it has failed with one */
} ListResult;

typedef struct TranslatorOps {
    BackendOps backend;
    /* Returns true if the server has read all its input. Only then does its silence count. */
    bool (*has_read_all)(void *owner);
    /* Replaces the instance, to which no client's message has been written. */
    int (*restart)(void *owner);
    /*
     * The handshake has failed. `was_clients` is true if it was the client's own rather than the
     * relay's. The owner must call translator_fail(), and free the translator.
     */
    void (*refused)(void *owner, bool was_clients, Slice why);
    /* For the log: a line from the server was discarded. */
    void (*dropped)(void *owner, const char *why, const LineReader *line);

    /* These are optional, and neither may end a call. */
    void (*list_received)(void *owner, const ListResult *list);
    void (*lists_changed)(void *owner, unsigned lists);
} TranslatorOps;

/* The new translator takes the group's new calls. Returns NULL if out of memory. */
Translator *translator_new(Upstream *u, Group *g, const TranslatorOps *ops, void *owner);

/* Its calls must have ended. */
void translator_free(Translator **translator);

Backend *translator_backend(const Translator *t);
void *translator_owner(const Translator *t);

/* Whether the handshake has begun, and whether it is done, so that messages no longer wait. */
bool translator_has_begun(const Translator *t);
bool translator_is_ready(const Translator *t);

/* Returns true if the relay speaks 2026-07-28 to this instance. */
bool translator_is_modern(const Translator *t);

/*
 * True while server/discover probes the era. That can make a server exit, which is no failed start.
 */
bool translator_is_detecting_era(const Translator *t);

/* See shared_settings_congestion(). What waits for the handshake counts too. */
size_t translator_congestion(const Translator *t);

/* Call before the handshake. These lists are fetched right after it, ahead of any call. */
void translator_watch_lists(Translator *t, unsigned lists);

/* These are fetched once the first call is answered, unless the server has announced a change. */
void translator_fetch_lists_after_call(Translator *t, unsigned lists);

/* Also fetches the tools of a modern server: over HTTP, their schemas define a call's headers. */
void translator_watch_tools_if_modern(Translator *t);

/* Makes a handshake for a client that will send nothing, and fetches every list. */
int translator_prefetch(Translator *t, const Client *client);

/* Fetches these lists, unless that is under way. The handshake must be done. */
void translator_fetch_lists(Translator *t, unsigned lists);

/* Returns true if a list fetch is in progress. */
bool translator_awaits_list(const Translator *t);

/* Returns true if the relay has fetched the tools since they last changed. */
bool translator_knows_tools(const Translator *t);

/*
 * For ClientOps.may_write: fetches the tools, and then calls may_write again. If the fetch fails,
 * the call fails with `failure`, which must be a constant.
 */
void translator_await_tools(Call *call, const Message *request, const char *failure);

/* Sends a request that any server answers at once. */
void translator_send_liveness_check(Translator *t);

/* Dequeues a call that waits for a slot and has not been written. Returns NULL if there is none. */
Call *translator_take_waiting(Translator *t);

/* To be called from BackendOps.touched. */
void translator_note_touched(Translator *t);

/* Processes one line from the server. This may call TranslatorOps.refused. */
void translator_take_line(Translator *t, LineKind kind, LineReader *line);

/*
 * Call when the instance has exited. Returns true if server/discover may have caused the exit, in
 * which case `restart` or `refused` has been called.
 */
bool translator_handle_exit(Translator *t, const CloseReason *reason);

/* Stops taking new calls, and fails those in flight. */
void translator_fail(Translator *t, const CloseReason *reason);

/* Stops taking new calls, and lets those in flight finish. Ends its listens and tasks. */
void translator_retire(Translator *t, const char *cause);

static inline Translator *translator_of_call(const Call *call) {
    return backend_userdata(call_backend(call));
}

/* Returns the translator that takes the group's new calls, or NULL. */
static inline Translator *translator_of_group(const Group *g) {
    return group_backend(g) ? backend_userdata(group_backend(g)) : NULL;
}
