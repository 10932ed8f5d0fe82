/* One session on the remote server: a Remote in the place of a process, and its Translator. */
#pragma once

#include "connect/remote/remote.h"
#include "lib/base/loop.h"
#include "lib/era/translator.h"

typedef struct BridgeWorker BridgeWorker;

typedef struct BridgeWorkerOps {
    void (*sent)(const Call *call);

    /* The call has not been run. Says whether the owner has ended it, to make it anew. */
    bool (*take_back)(Call *call);

    /* The server has forgotten the session. */
    void (*session_lost)(void *owner, const BridgeWorker *worker);

    /* No handshake has come about. Its calls get the error next. */
    void (*cannot_begin)(void *owner, const char *cause);

    /* A request has failed in a way that tells of the server. Its call, if it is given, gets the
     * error next. */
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
 * It takes the group's new calls. When it has been replaced and has none left, it leaves the list
 * and frees itself. NULL without memory.
 */
BridgeWorker *bridge_worker_new(List *all, Upstream *u, Group *g, RemoteServer *server,
                                const BridgeWorkerOps *ops, void *owner);

/* Its calls get an error. */
void bridge_worker_free(BridgeWorker *worker, const char *cause);

/* The same, once the caller has returned. */
void bridge_worker_fail(BridgeWorker *worker, const char *cause);

static inline BridgeWorker *bridge_worker_of_call(const Call *call) {
    return translator_owner(translator_of_call(call));
}
