/*
 * What a check, the trial of a key or a client's failure shows of a server. What may be one
 * client's or one person's only puts it in doubt, which a check settles.
 */
#include "pool/service/lender.h"
#include "pool/service/service-private.h"

/* For this long, an answered call shows that the server's calls work for somebody. */
#define ANSWER_HOLDS (60 * SECOND)

/* With back-off, so that no client gets to start more processes than a failing server does. */
void health_doubt(Service *s) {
    Checking *c = &s->checking;
    usec_t age = clock_now() - c->began;

    if (c->is_in_doubt || health_is_failing(&s->server.health))
        return;
    if (age > 2 * CHECK_MAX)
        backoff_reset(&c->doubts);

    usec_t pause = backoff_next(&c->doubts, CHECK_FIRST, CHECK_MAX);
    c->is_in_doubt = true;
    alarm_set(&c->next, c->began > 0 ? pause - MIN(age, pause) : 0);
}

/* A check shows whether the server starts for another person, but it calls no tool. */
bool health_excuses_fault(Service *s, const Digest *owner, bool is_at_start) {
    usec_t answered = s->checking.answered;

    if (!access_is_personal(&s->server.config.access) || digest_is_zero(owner) ||
        health_is_failing(&s->server.health) ||
        (!is_at_start && (answered == 0 || clock_now() - answered > ANSWER_HOLDS)) ||
        !lender_find(&s->server, owner))
        return false;
    belongings_put_last(&s->server.belongings, owner);
    health_doubt(s);
    return true;
}

/* A server that is started with nobody's credentials can be expected to refuse. */
static Fault disproved_by(const Survey *survey, const ServerConfig *config) {
    if (!survey->failure)
        return FAULT_ANY;
    if (!survey->was_refused || survey->had_own_credentials ||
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

static void note_failed(Service *s, const Survey *survey) {
    const ServerConfig *config = &s->server.config;
    Health *health = &s->server.health;

    if (survey->has_timed_out) {
        health_note_fault(health, FAULT_CALLS, "Server \"%s\" does not answer", config->name);
    } else if (survey->was_refused && survey->had_own_credentials) {
        health_note_fault(health, FAULT_START | FAULT_CALLS, HEALTH_REFUSES_CREDENTIALS,
                          config->name);
    } else if (survey->was_refused && !access_needs_caller(&config->access) &&
               !health_is_failing(health)) {
        health_note_fault(health, FAULT_CALLS,
                          "Server \"%s\" refuses to begin a session, or to list its tools",
                          config->name);
        stats_note_error(&s->server.stats, survey->failure);
    }
}

void health_note_check(Service *s, const Survey *survey) {
    note_passed(s, disproved_by(survey, &s->server.config));
    if (survey->failure)
        note_failed(s, survey);
}

/*
 * A process that exits does not say whether its key is the cause, so another person's is tried.
 * With none left, the server works for nobody, and that is so whichever it is.
 */
void health_note_trial(Service *s, const Survey *survey) {
    if (!survey->failure)
        note_passed(s, FAULT_ANY);
    else if (lender_find(&s->server, NULL))
        health_doubt(s);
    else if (!survey->was_denied)
        note_failed(s, survey);
}
