#include "pool/group.h"

#include <errno.h>

#include "base/strv.h"
#include "pool/listen.h"
#include "pool/server.h"
#include "pool/subscriptions.h"
#include "protocol/json/json-digest.h"

static Group *group_new(Server *server, Scope scope, const Credentials *credentials) {
    AUTO_STRV char **env = NULL;
    Group *g =
        credentials->env && strv_extend(&env, credentials->env) < 0 ? NULL : calloc(1, sizeof *g);

    if (!g)
        return NULL;
    g->server = server;
    g->scope = scope;
    g->credentials = (Credentials){TAKE_PTR(env), credentials->digest};
    list_init(&g->server_node);
    list_init(&g->sessions);
    list_init(&g->subscribers);
    list_init(&g->topics);
    list_init(&g->backends);
    list_append(&server->groups, &g->server_node);
    return g;
}

static Group *group_find(Server *server, const Digest *key) {
    Group *g = TABLE_FIND(&server->shared_groups, digest_key(key), Group, entry);

    return g && digest_equal(&g->key, key) ? g : NULL;
}

static void group_file_under(Group *g, const Digest *key) {
    table_remove(&g->server->shared_groups, &g->entry);
    g->key = *key;
    table_insert(&g->server->shared_groups, &g->entry, digest_key(key));
}

static Digest key_for(Scope scope, Slice user, const Credentials *credentials, bool stateless) {
    char kind[] = {(char)scope, (char)stateless};

    return digest_of_list((Slice[]){{kind, sizeof kind},
                                    scope == SCOPE_USER ? user : SLICE_NONE,
                                    digest_slice(&credentials->digest)},
                          3);
}

static Group *group_for(Server *server, const char *user, const Credentials *known) {
    const Credentials *credentials = known ?: &(Credentials){0};
    Scope scope = server->config->scope;

    if (scope == SCOPE_SESSION || (!known && access_has_credentials(&server->config->access)))
        return group_new(server, SCOPE_SESSION, credentials);

    Digest key = key_for(scope, slice_of(user), credentials, false);
    Group *g = group_find(server, &key);
    if (!g && (g = group_new(server, scope, credentials)))
        group_file_under(g, &key);
    return g;
}

Group *group_for_stateless(Server *server, const Caller *caller, const Credentials *credentials,
                           Slice capabilities) {
    Scope scope = server->config->scope == SCOPE_SHARED ? SCOPE_SHARED : SCOPE_USER;
    Digest wider = key_for(scope, caller->user, credentials, true), key = wider;

    if (server->eras.modern != ERA_SPOKEN) {
        key = json_digest(capabilities, server->config->client_roots ? NULL : "roots");
        key = digest_of_list((Slice[]){digest_slice(&wider), digest_slice(&key)}, 2);
    }

    Group *g = group_find(server, &key);
    if (!g && (g = group_new(server, scope, credentials))) {
        g->is_stateless = true;
        g->wider_key = wider;
        group_file_under(g, &key);
    }
    return g;
}

void group_take_all_capabilities(Group *g) {
    if (!group_find(g->server, &g->wider_key))
        group_file_under(g, &g->wider_key);
}

void group_collect(Group *g) {
    if (g->n_sessions > 0 || !list_empty(&g->backends))
        return;
    table_remove(&g->server->shared_groups, &g->entry);
    list_remove(&g->server_node);
    table_clear(&g->topics_by_uri);
    credentials_clear(&g->credentials);
    free(g);
}

int group_join(Session *session, const Credentials *credentials) {
    Group *g = group_for(session->server, session->user, credentials);

    if (!g)
        return -ENOMEM;
    if (session->group == g)
        return 0;
    if (session->group)
        group_leave(session);
    group_add(g, session);
    return 0;
}

void group_add(Group *g, Session *session) {
    session->group = g;
    list_append(&g->sessions, &session->group_node);
    g->n_sessions++;
    subscriptions_join(session);
}

void group_leave(Session *session) {
    subscriptions_leave(session);

    Group *g = TAKE_PTR(session->group);
    list_remove(&session->group_node);
    g->n_sessions--;
    /* A shared one stays, unless it has yet to take a slot and nobody waits for it. */
    if (g->backend && (!group_is_shared(g) ||
                       (g->n_sessions == 0 && g->backend->process->state == PROCESS_QUEUED)))
        backend_free(g->backend);
    /* One that finishes its calls after a change of scope has nobody left to wake it. */
    LIST_FOREACH(Backend, b, &g->backends, node)
        if (!group_is_shared(g))
            process_pause(b->process, false);
    group_collect(g);
}

int group_start(Session *session) {
    Group *g = session->group;
    /* Of any other kind, a caller can cause as many as it likes. */
    bool is_everyones = g->scope == SCOPE_SHARED && !g->credentials.env &&
                        (!g->is_stateless || digest_equal(&g->key, &g->wider_key));

    return g->backend
               ? 0
               : backend_new(g,
                             &(Tenant){is_everyones ? NULL : session->account, g->credentials.env},
                             &g->backend);
}

static void group_lose_state(Group *g) {
    g->backend = NULL;
    LIST_FOREACH(Session, session, &g->sessions, group_node)
        if (session->state == STATE_HELD)
            session_set_state(session, STATE_LOST);
}

void group_lose_backend(Backend *b, const Ending *ending) {
    Group *g = b->group;
    bool was_current = g->backend == b;

    if (was_current)
        group_lose_state(g);
    backend_abort_calls(b, ending, was_current);
    if (was_current && backend_is_ready(b) && !g->server->pool->stopping)
        subscriptions_note_loss(g);
    /* The backend keeps the group alive meanwhile. */
    LIST_FOREACH(Session, session, &g->sessions, group_node)
        if (was_current && !g->is_stateless && !session_is_revivable(session) &&
            session->has_used_process)
            session_end(session, ending);
    backend_free(b);
    group_collect(g);
}

void group_retire(Group *g, const char *cause) {
    Backend *b = g->backend;

    /* Its start would hold up the next. */
    if (b && (!b->process->has_worked || !backend_is_ready(b))) {
        group_lose_backend(b, &(Ending){.message = cause, .at_limit = true});
    } else if (b) {
        group_lose_state(g);
        listen_end_all(b, &(Ending){.message = cause});
        subscriptions_note_loss(g);
        backend_touch(b);
    }
}
