#include "pool/group.h"

#include <errno.h>

#include "pool/server.h"
#include "pool/subscriptions.h"

static Group *group_new(Server *server) {
    Group *g = calloc(1, sizeof *g);

    if (!g)
        return NULL;
    g->server = server;
    g->scope = server->config->scope;
    list_init(&g->server_node);
    list_init(&g->sessions);
    list_init(&g->subscribers);
    list_init(&g->backends);
    list_append(&server->groups, &g->server_node);
    return g;
}

static Group *group_for(Server *server, const char *user) {
    Scope scope = server->config->scope;

    if (scope == SCOPE_SESSION)
        return group_new(server);

    Digest key = digest_of_list(
        (Slice[]){slice_of(scope_names[scope]), scope == SCOPE_USER ? slice_of(user) : SLICE_NONE},
        2);
    Group *g = TABLE_FIND(&server->shared_groups, digest_key(&key), Group, entry);
    if (g && digest_equal(&g->key, &key))
        return g;
    if ((g = group_new(server))) {
        g->key = key;
        table_insert(&server->shared_groups, &g->entry, digest_key(&key));
    }
    return g;
}

void group_collect(Group *g) {
    if (g->n_sessions > 0 || !list_empty(&g->backends))
        return;
    table_remove(&g->server->shared_groups, &g->entry);
    list_remove(&g->server_node);
    free(g);
}

int group_join(Session *session) {
    Group *g = group_for(session->server, session->user);

    if (!g)
        return -ENOMEM;
    if (session->group == g)
        return 0;
    if (session->group)
        group_leave(session);
    session->group = g;
    list_append(&g->sessions, &session->group_node);
    g->n_sessions++;
    group_note_subscriptions(session);
    return 0;
}

void group_leave(Session *session) {
    Group *g = TAKE_PTR(session->group);
    bool was_subscriber = list_linked(&session->subscriber_node);

    list_remove(&session->group_node);
    list_remove(&session->subscriber_node);
    g->n_sessions--;
    if (g->backend && !group_is_shared(g)) {
        backend_free(g->backend);
    } else if (g->backend) {
        if (was_subscriber)
            subscriptions_withdraw(g->backend, session);
        /* Nobody waits for it, and it would take a slot. */
        if (g->n_sessions == 0 && g->backend->process->state == PROCESS_QUEUED)
            backend_free(g->backend);
    }
    group_collect(g);
}

void group_note_subscriptions(Session *session) {
    list_remove(&session->subscriber_node);
    if (session->subscriptions && *session->subscriptions)
        list_append(&session->group->subscribers, &session->subscriber_node);
}

int group_start(Group *g) {
    return g->backend ? 0 : backend_new(g, &g->backend);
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
    /* The backend keeps the group alive meanwhile. */
    LIST_FOREACH(Session, session, &g->sessions, group_node)
        if (was_current && !session_is_revivable(session) && session->has_used_process)
            session_end(session, ending);
    backend_free(b);
    group_collect(g);
}

void group_retire(Group *g, const char *cause) {
    Backend *b = g->backend;

    /* Its start would hold up the next. */
    if (b && !b->process->has_worked) {
        group_lose_backend(b, &(Ending){.message = cause, .at_limit = true});
    } else if (b) {
        group_lose_state(g);
        backend_touch(b);
    }
}
