#include "lib/backend/backend-private.h"

/* How long a server is assumed to keep running a call after it was cancelled. */
#define ABANDONED_TIME (30 * SECOND)

/* How long a server request caused by a cancelled call may still be in transit. */
#define CROSSING_TIME SECOND

static void users_add(Users *users, const char *user) {
    if (users->several || (users->only && strcmp(users->only, user) == 0))
        return;
    users->several = users->only || !(users->only = strdup(user));
}

static bool users_are_only(const Users *users, const char *user) {
    return !users->several && (!users->only || strcmp(users->only, user) == 0);
}

void attribution_note_sent(const Call *call) {
    Backend *b = call->backend;

    if (b->group->sharing == SHARING_ALL_USERS && call->info.method != METHOD_PING)
        users_add(&b->past.served, call->client->user);
}

static void forget_abandoned_if_old(PastCalls *past) {
    if (past->abandoned_until == 0 || clock_now() < past->abandoned_until)
        return;
    free(past->abandoned.only);
    past->abandoned = (Users){0};
    past->abandoned_until = 0;
}

void attribution_note_left_running(Backend *b, const char *user) {
    PastCalls *past = &b->past;

    if (b->group->sharing != SHARING_ALL_USERS)
        return;
    forget_abandoned_if_old(past);
    users_add(&past->abandoned, user);
    past->abandoned_until = clock_now() + ABANDONED_TIME;
}

void attribution_note_abandoned(const Call *call) {
    Backend *b = call->backend;

    if ((b->group->is_stateless || call->client->info.is_stateless) &&
        !call_state_is_parked(call->state))
        b->past.no_requests_until = clock_now() + CROSSING_TIME;
    attribution_note_left_running(b, call->client->user);
}

static bool may_have_caused(const Call *call, bool needs_log_level) {
    const ClientInfo *client = &call->client->info;

    return call_state_is_with_server(call->state) && call->info.method != METHOD_PING &&
           !(needs_log_level && client->is_stateless && client->log_level == LOG_LEVEL_NONE);
}

/*
 * Returns the only client with calls that may be the cause, or NULL. Parked calls wait for their
 * client, so they count only if there is no active call.
 */
static Client *sole_caller(const Backend *b, bool needs_log_level, bool *any) {
    Client *active = NULL, *parked = NULL;
    bool several_parked = false;

    LIST_FOREACH(Call, call, &b->calls, backend_node) {
        if (!may_have_caused(call, needs_log_level))
            continue;
        *any = true;
        if (call_state_is_parked(call->state)) {
            several_parked |= parked != NULL;
            parked = call->client;
        } else if (active && active != call->client) {
            return NULL;
        } else
            active = call->client;
    }
    return active ?: several_parked ? NULL : parked;
}

Client *attribution_find(Backend *b, const Message *m, bool logs_on_request) {
    Group *g = b->group;
    Client *first = LIST_FIRST(&g->clients, Client, group_node);
    bool any = false;

    if (g->sharing == SHARING_NONE && first)
        return first;

    Client *named = server_task_find_client(b, m);
    if (named)
        return named;
    /* The message is about a task that has ended, or whose client is gone. */
    if (g->sharing == SHARING_ALL_USERS && server_task_is_named_by(m))
        return NULL;

    Client *caller = sole_caller(b, logs_on_request && m->method == METHOD_LOG, &any);
    if (!any)
        return first && g->n_clients == 1 && !g->is_stateless && !first->info.is_stateless &&
                       users_are_only(&b->past.served, first->user)
                   ? first
                   : NULL;
    if (!caller || (m->kind == MESSAGE_REQUEST && clock_now() < b->past.no_requests_until))
        return NULL;

    /* Parked calls and tasks are still with the server. */
    LIST_FOREACH(Call, other, &b->calls, backend_node)
        if (call_state_is_parked(other->state) && strcmp(other->client->user, caller->user) != 0)
            return NULL;
    forget_abandoned_if_old(&b->past);
    return users_are_only(&b->past.abandoned, caller->user) &&
                   server_task_all_are_of(b, caller->user)
               ? caller
               : NULL;
}
