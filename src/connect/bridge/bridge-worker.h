/* One session on the remote server: a Translator, with a Remote in place of a process. */
#pragma once

#include "connect/remote/remote.h"
#include "lib/base/loop.h"
#include "lib/era/translator.h"

typedef struct BridgeWorker BridgeWorker;

typedef struct BridgeWorkerOps {
    void (*sent)(const Call *call);

    /* The call has not run. Returns true if the owner has ended it in order to resend it. */
    bool (*take_back)(Call *call);

    /* The server has forgotten the session. */
    void (*session_lost)(void *owner, const BridgeWorker *worker);

    /* The handshake has failed. The worker's calls get the error next. */
    void (*cannot_begin)(void *owner, const char *cause);

    /*
     * A request has failed in a way that reflects on the server's health. `call`, if not NULL, gets
     * the error next.
     */
    void (*fault)(void *owner, const RemoteFailure *failure, const Call *call);
} BridgeWorkerOps;

struct BridgeWorker {
    List node;
    const BridgeWorkerOps *ops;
    void *owner;
    Translator *translator;
    Remote *remote;
    const char *origin;
    Task retirement;
    char *failure;
};

/*
 * Creates the worker for the group's new calls. Once it has been replaced and has no calls left, it
 * leaves `all` and frees itself. Returns NULL if out of memory.
 */
BridgeWorker *bridge_worker_new(List *all, Upstream *u, Group *g, RemoteServer *server,
                                const BridgeWorkerOps *ops, void *owner);

/* The worker's calls fail with `cause`. */
void bridge_worker_free(BridgeWorker *worker, const char *cause);

/* Reports `cannot_begin` and frees the worker, later in this turn of the event loop. */
void bridge_worker_fail(BridgeWorker *worker, const char *cause);

static inline BridgeWorker *bridge_worker_of_call(const Call *call) {
    return translator_owner(translator_of_call(call));
}
