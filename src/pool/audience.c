#include "pool/audience.h"

#include "pool/call.h"
#include "pool/group.h"

/* How long a server is taken to go on with a call after it has been told to stop. */
#define ABANDONED_TIME (30 * SECOND)

static void users_add(Users *users, const char *user) {
    if (users->several || (users->only && strcmp(users->only, user) == 0))
        return;
    users->several = users->only || !(users->only = strdup(user));
}

static bool users_are_only(const Users *users, const char *user) {
    return !users->several && (!users->only || strcmp(users->only, user) == 0);
}

void audience_note_call(Backend *b, const Session *session) {
    if (b->group->scope == SCOPE_SHARED)
        users_add(&b->served, session->user);
}

static void forget_abandoned_if_old(Backend *b) {
    if (b->abandoned_until == 0 || clock_now() < b->abandoned_until)
        return;
    free(b->abandoned.only);
    b->abandoned = (Users){0};
    b->abandoned_until = 0;
}

void audience_note_abandoned(Backend *b, const Session *session) {
    if (b->group->scope != SCOPE_SHARED)
        return;
    forget_abandoned_if_old(b);
    users_add(&b->abandoned, session->user);
    b->abandoned_until = clock_now() + ABANDONED_TIME;
}

Session *audience_of(Backend *b) {
    Group *g = b->group;
    Session *first = LIST_FIRST(&g->sessions, Session, group_node), *caller = NULL;

    if (!group_is_shared(g) && first)
        return first;

    /* A task that has been answered is still at work, but may be so for ever: it only rules out. */
    LIST_FOREACH(Call, call, &b->calls, backend_node) {
        if (call->answered || call->method == METHOD_PING || call->method == METHOD_INITIALIZE)
            continue;
        if (caller && caller != call->session)
            return NULL;
        caller = call->session;
    }
    if (!caller)
        return g->n_sessions == 1 && users_are_only(&b->served, first->user) ? first : NULL;

    LIST_FOREACH(Call, task, &b->calls, backend_node)
        if (task->answered && strcmp(task->session->user, caller->user) != 0)
            return NULL;
    forget_abandoned_if_old(b);
    return users_are_only(&b->abandoned, caller->user) ? caller : NULL;
}
