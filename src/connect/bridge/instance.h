/* One session on the remote server: a Remote in the place of a process, and its Translator. */
#pragma once

#include "base/loop.h"
#include "connect/remote/remote.h"
#include "era/translator.h"

typedef struct Instance Instance;

typedef struct InstanceOps {
    void (*sent)(const Call *call);

    /* The call has not been run. Says whether the owner has ended it, to make it anew. */
    bool (*take_back)(Call *call);

    /* The server has forgotten the session. */
    void (*session_lost)(void *owner, const Instance *instance);

    /* No handshake has come about. Its calls get the error next. */
    void (*cannot_begin)(void *owner, const char *cause);

    /* A request has failed in a way that tells of the server. It gets the error next. */
    void (*fault)(void *owner, const RemoteFailure *failure);
} InstanceOps;

struct Instance {
    List node;
    const InstanceOps *ops;
    void *owner;
    Translator *translator;
    Remote *remote;
    const char *origin;
    bool has_run_tool; /* its owner's to set */
    Task retirement;
    char *failure;
};

/*
 * It takes the group's new calls. When it has been replaced and has none left, it leaves the list
 * and frees itself. NULL without memory.
 */
Instance *instance_new(List *all, Upstream *u, Group *g, RemoteServer *server,
                       const InstanceOps *ops, void *owner);

/* Its calls get an error. */
void instance_free(Instance *instance, const char *cause);

/* The same, once the caller has returned. */
void instance_fail(Instance *instance, const char *cause);

static inline Instance *instance_of_call(const Call *call) {
    return translator_owner(translator_of_call(call));
}
