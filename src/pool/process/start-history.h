/* How a server's starts have gone, and so when the next may be tried. A zeroed one has had none. */
#pragma once

#include "base/backoff.h"
#include "pool/core/server.h"

typedef struct StartHistory {
    bool proven; /* its starts are known to work, so several may run at once */
    unsigned n_failures;
    Backoff backoff;
    usec_t retry_at;
    unsigned n_crashes; /* in a row, each during work */
    usec_t last_crash;
    char failure[800]; /* the latest, in words for a client */
} StartHistory;

void start_history_note_success(StartHistory *h);

/* If the process had a caller's own variables, those may be to blame, and nobody else has to wait.
 */
void start_history_note_failure(StartHistory *h, Server *server, const char *cause,
                                bool had_own_env);

/* `event` continues the sentence "It ...". */
void start_history_note_crash(StartHistory *h, const Server *server, const char *event);

bool start_history_is_backing_off(const StartHistory *h);
bool start_history_is_failing(const StartHistory *h);
