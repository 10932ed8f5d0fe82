/*
 * Decides what a health check, a trial of credentials or a client's failure shows about a server. A
 * failure that may be one client's or one user's fault only schedules a check, which decides.
 */
#include "pool/service/borrowed-credentials.h"
#include "pool/service/service-private.h"

/* For this long, an answered call shows that the server's calls work for somebody. */
#define ANSWER_HOLDS (60 * SECOND)

/* Backs off, so that no client can cause more process starts than a failing server does. */
void health_request_check(Service *s) {
    HealthCheck *c = &s->health_check;
    usec_t age = clock_now() - c->began;

    if (c->is_check_requested || health_is_failing(&s->server.health))
        return;
    if (age > 2 * CHECK_MAX)
        backoff_reset(&c->request_backoff);

    usec_t pause = backoff_next(&c->request_backoff, CHECK_FIRST, CHECK_MAX);
    c->is_check_requested = true;
    alarm_set(&c->next, c->began > 0 ? pause - MIN(age, pause) : 0);
}

/* The check shows whether the server starts for another user, but it calls no tool. */
bool health_blames_credentials(Service *s, const Digest *owner, bool is_at_start) {
    usec_t answered = s->health_check.answered;

    if (!access_has_portal_credentials(&s->server.config.access) || digest_is_zero(owner) ||
        health_is_failing(&s->server.health) ||
        (!is_at_start && (answered == 0 || clock_now() - answered > ANSWER_HOLDS)) ||
        !borrowed_credentials_next(&s->server, owner))
        return false;
    user_credentials_put_last(&s->server.user_credentials, owner);
    health_request_check(s);
    return true;
}

/* A server that needs a caller's credentials is expected to refuse a start without them. */
static Fault disproved_by(const PrefetchResult *fetched, const ServerConfig *config) {
    if (!fetched->failure)
        return FAULT_ANY;
    if (!fetched->was_refused || fetched->had_own_credentials ||
        !access_needs_caller(&config->access))
        return FAULT_NONE;
    return config->origin ? FAULT_ANY : FAULT_EXEC;
}

static void note_passed(Service *s, Fault disproved) {
    if (server_processes_keep_crashing(s->processes))
        disproved &= ~FAULT_CALLS;
    if (s->n_unresponsive == 0)
        health_note_success(&s->server.health, disproved);
}

static void note_failed(Service *s, const PrefetchResult *fetched) {
    const ServerConfig *config = &s->server.config;
    Health *health = &s->server.health;

    if (fetched->has_timed_out) {
        health_note_fault(health, FAULT_CALLS, "Server \"%s\" does not answer", config->name);
    } else if (fetched->was_refused && fetched->had_own_credentials) {
        health_note_fault(health, FAULT_START | FAULT_CALLS, HEALTH_REFUSES_CREDENTIALS,
                          config->name);
    } else if (fetched->was_refused && !access_needs_caller(&config->access) &&
               !health_is_failing(health)) {
        health_note_fault(health, FAULT_CALLS,
                          "Server \"%s\" refuses to begin a session, or to list its tools",
                          config->name);
        stats_note_error(&s->server.stats, fetched->failure);
    }
}

void health_note_check(Service *s, const PrefetchResult *fetched) {
    note_passed(s, disproved_by(fetched, &s->server.config));
    if (fetched->failure)
        note_failed(s, fetched);
}

/*
 * A process that exits does not say whether the credentials are the cause, so another user's are
 * tried. If none are left, the server works for nobody, and is failing whatever the cause.
 */
void health_note_trial(Service *s, const PrefetchResult *fetched) {
    if (!fetched->failure)
        note_passed(s, FAULT_ANY);
    else if (borrowed_credentials_next(&s->server, NULL))
        health_request_check(s);
    else if (!fetched->was_denied)
        note_failed(s, fetched);
}
