/*
 * The sessions that are served by one process: a single one, a user's, or all of a server's.
 *
 * A group outlives its processes, and lasts as long as it has a session or a process. It has more
 * than one process only while an old one finishes its calls after a restart.
 */
#pragma once

#include "config/server-config.h"
#include "pool/backend.h"

struct Group {
    Server *server;
    Scope scope;
    bool is_stateless;
    List server_node;
    TableEntry entry; /* unless it is one session's own */
    Digest key;
    Digest wider_key;        /* without the capabilities */
    Credentials credentials; /* the same for all of its sessions */
    List sessions;
    size_t n_sessions;
    List subscribers; /* those of them that have subscriptions */
    List topics;
    Table topics_by_uri;
    List backends;
    Backend *backend; /* the one that takes new calls */
};

static inline bool group_is_shared(const Group *g) {
    return g->scope != SCOPE_SESSION;
}

/*
 * Puts the session into the group that its server's scope and the credentials give it. Those are
 * NULL until a request has shown them: where they matter, the session is alone meanwhile.
 */
int group_join(Session *session, const Credentials *credentials);
void group_add(Group *g, Session *session);
void group_leave(Session *session);

/*
 * With no session to go by, the scope "session" acts as "user". An old server takes a client's
 * capabilities once, so there each set of them has a group. It must get a session, or be collected.
 */
Group *group_for_stateless(Server *server, const Caller *caller, const Credentials *credentials,
                           Slice capabilities);

/* For a stateless group whose server has turned out to be modern. */
void group_take_all_capabilities(Group *g);

/* Makes sure that the session's group has a backend. See process_new(). */
int group_start(Session *session);

/* The backend takes no more calls. Its sessions are left to be revived, or they end. */
void group_lose_backend(Backend *b, const Ending *ending);

/* Has each process stop once it has finished its calls. `cause` must be a constant. */
void group_retire(Group *g, const char *cause);

/* Frees it if nothing is left in it. */
void group_collect(Group *g);
