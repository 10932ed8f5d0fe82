#include "pool/process/start-history.h"

#include <stdio.h>

#define BACKOFF_FIRST SECOND
#define BACKOFF_MAX (30 * SECOND)

/* One client's odd handshake must not close a working server to the others. */
#define FAILURES_TOLERATED 2
#define CRASHES_TOLERATED 1
#define RELAPSE_TIME (120 * SECOND)

void start_history_note_success(StartHistory *h) {
    h->proven = true;
    h->n_failures = 0;
    h->last_blamed = (Digest){{0}};
    h->retry_at = 0;
    backoff_reset(&h->backoff);
}

/* One user's bad credentials say nothing about the server. Failures of two users in a row do. */
static bool may_be_one_callers_fault(StartHistory *h, const StartBlame *blame) {
    Digest last = h->last_blamed;

    if (!blame->caller)
        return false;
    h->last_blamed = *blame->caller;
    return digest_is_zero(&last) || digest_equal(&last, blame->caller);
}

void start_history_note_failure(StartHistory *h, Server *server, const char *cause,
                                const StartBlame *blame) {
    snprintf(h->failure, sizeof h->failure, "Server \"%s\" cannot start: %s", server->config.name,
             cause);
    server->stats.failed_starts++;
    stats_note_error(&server->stats, h->failure);
    if (blame->fault == FAULT_NONE || may_be_one_callers_fault(h, blame) ||
        (h->proven && ++h->n_failures <= FAILURES_TOLERATED))
        return;
    /* Anyone may read a server's health, but a remote server's message was meant for one caller. */
    if (blame->had_own_env && server->config.origin)
        health_note_fault(&server->health, blame->fault, HEALTH_REFUSES_CREDENTIALS,
                          server->config.name);
    else
        health_note_fault(&server->health, blame->fault, "%s", h->failure);
    if (blame->had_own_env || start_history_is_backing_off(h))
        return;

    h->proven = false;
    h->retry_at = clock_now() + backoff_next(&h->backoff, BACKOFF_FIRST, BACKOFF_MAX);
    server_warn(server, "no new start for %g s", usec_to_seconds(h->backoff.delay));
}

void start_history_note_crash(StartHistory *h, Server *server, const char *event) {
    h->has_relapsed |= h->n_crashes > CRASHES_TOLERATED && !health_is_failing(&server->health);
    h->crashed_at = clock_now();
    if (++h->n_crashes > CRASHES_TOLERATED)
        health_note_fault(&server->health, FAULT_CALLS,
                          "Server \"%s\" fails its calls: a process %s", server->config.name,
                          event);
}

void start_history_note_answer(StartHistory *h) {
    h->n_crashes = 0;
    h->has_relapsed = false;
}

bool start_history_keeps_crashing(const StartHistory *h) {
    return h->has_relapsed && clock_now() - h->crashed_at < RELAPSE_TIME;
}

bool start_history_is_backing_off(const StartHistory *h) {
    return h->retry_at > 0 && clock_now() < h->retry_at;
}

bool start_history_has_given_up(const StartHistory *h) {
    return h->retry_at > 0;
}
