#include "pool/process/start-history.h"

#include <stdio.h>

#define BACKOFF_FIRST SECOND
#define BACKOFF_MAX (30 * SECOND)
#define FAILURE_MEMORY (60 * SECOND)

/* One client's odd handshake must not close a working server to the others. */
#define FAILURES_TOLERATED 2
#define CRASHES_TOLERATED 1

void start_history_note_success(StartHistory *h) {
    h->proven = true;
    h->n_failures = 0;
    h->retry_at = 0;
    backoff_reset(&h->backoff);
}

void start_history_note_failure(StartHistory *h, Server *server, const char *cause,
                                bool had_own_env) {
    snprintf(h->failure, sizeof h->failure, "Server \"%s\" cannot start: %s", server->config.name,
             cause);
    server->stats.failed_starts++;
    stats_note_error(&server->stats, h->failure);
    if (had_own_env || start_history_is_backing_off(h) ||
        (h->proven && ++h->n_failures <= FAILURES_TOLERATED))
        return;

    h->proven = false;
    h->retry_at = clock_now() + backoff_next(&h->backoff, BACKOFF_FIRST, BACKOFF_MAX);
    server_warn(server, "no new start for %g s", usec_to_seconds(h->backoff.delay));
}

void start_history_note_crash(StartHistory *h, const Server *server, const char *event) {
    h->n_crashes++;
    h->last_crash = clock_now();
    if (h->retry_at == 0)
        snprintf(h->failure, sizeof h->failure, "Server \"%s\" fails its calls: a process %s",
                 server->config.name, event);
}

bool start_history_is_backing_off(const StartHistory *h) {
    return h->retry_at > 0 && clock_now() < h->retry_at;
}

bool start_history_is_failing(const StartHistory *h) {
    return (h->retry_at > 0 && clock_now() < h->retry_at + FAILURE_MEMORY) ||
           (h->n_crashes > CRASHES_TOLERATED && clock_now() < h->last_crash + FAILURE_MEMORY);
}
