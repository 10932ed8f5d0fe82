#include "pool/audience.h"

#include "pool/call.h"
#include "pool/group.h"
#include "pool/parking.h"

/* How long a server is taken to go on with a call after it has been told to stop. */
#define ABANDONED_TIME (30 * SECOND)

/* How long a question of a call that has been told to stop may still be on its way. */
#define CROSSING_TIME SECOND

static void users_add(Users *users, const char *user) {
    if (users->several || (users->only && strcmp(users->only, user) == 0))
        return;
    users->several = users->only || !(users->only = strdup(user));
}

static bool users_are_only(const Users *users, const char *user) {
    return !users->several && (!users->only || strcmp(users->only, user) == 0);
}

void audience_note_call(Backend *b, const Session *session) {
    b->process->has_served_others |= session->account != b->process->tenant.account;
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

void audience_note_abandoned(const Call *call) {
    const Session *session = call->session;
    Backend *b = call->backend;

    if (b->group->is_stateless && !parking_is_parked(call))
        b->no_questions_until = clock_now() + CROSSING_TIME;
    if (b->group->scope != SCOPE_SHARED)
        return;
    forget_abandoned_if_old(b);
    users_add(&b->abandoned, session->user);
    b->abandoned_until = clock_now() + ABANDONED_TIME;
}

static bool is_at_work(const Call *call) {
    return call->is_sent && !call->answered && call->method != METHOD_PING;
}

/* A modern server logs only for the calls that have asked it to. */
static bool may_have_caused(const Call *call, const Message *m) {
    return is_at_work(call) &&
           !(m->method == METHOD_LOG && call->backend->is_modern &&
             session_is_stateless(call->session) && call->session->log_level == LOG_LEVEL_NONE);
}

/* The one session with such calls. A parked call waits for its client, so it comes second. */
static Session *sole_caller(const Backend *b, const Message *m, bool *any) {
    Session *active = NULL, *parked = NULL;
    bool several_parked = false;

    LIST_FOREACH(Call, call, &b->calls, backend_node) {
        if (!may_have_caused(call, m))
            continue;
        *any = true;
        if (parking_is_parked(call)) {
            several_parked |= parked != NULL;
            parked = call->session;
        } else if (active && active != call->session) {
            return NULL;
        } else
            active = call->session;
    }
    return active ?: several_parked ? NULL : parked;
}

Session *audience_of(Backend *b, const Message *m) {
    Group *g = b->group;
    Session *first = LIST_FIRST(&g->sessions, Session, group_node);
    bool any = false;

    if (!group_is_shared(g) && first)
        return first;

    Session *caller = sole_caller(b, m, &any);
    if (!any)
        return first && g->n_sessions == 1 && !g->is_stateless &&
                       users_are_only(&b->served, first->user)
                   ? first
                   : NULL;
    if (!caller || (m->kind == MESSAGE_REQUEST && clock_now() < b->no_questions_until))
        return NULL;

    /* Parked calls, and tasks that have been answered, are still with the server. */
    LIST_FOREACH(Call, other, &b->calls, backend_node)
        if ((other->answered || parking_is_parked(other)) &&
            other->session->account != caller->account)
            return NULL;
    forget_abandoned_if_old(b);
    return users_are_only(&b->abandoned, caller->user) ? caller : NULL;
}
