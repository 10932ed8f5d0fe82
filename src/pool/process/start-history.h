/* How a server's starts have gone, and so when the next may be tried. A zeroed one has had none. */
#pragma once

#include "lib/base/backoff.h"
#include "pool/core/server.h"

typedef struct StartHistory {
    bool proven; /* its starts are known to work, so several may run at once */
    unsigned n_failures;
    Backoff backoff;
    usec_t retry_at;
    unsigned n_crashes; /* in a row, each during work */
    usec_t crashed_at;
    bool has_relapsed;  /* those crashes have gone on after a check that it passed */
    Digest last_blamed; /* the user whose own values may have caused the latest failure */
    char failure[800];  /* the latest, in words for a client */
} StartHistory;

void start_history_note_success(StartHistory *h);

/* Whose fault a failed start may be. */
typedef struct StartBlame {
    Fault fault;
    bool had_own_env;     /* then the starts of others may work, and need not wait */
    const Digest *caller; /* the user's key, if those variables are not the administrator's */
} StartBlame;

void start_history_note_failure(StartHistory *h, Server *server, const char *cause,
                                const StartBlame *blame);

/* `event` continues the sentence "It ...". */
void start_history_note_crash(StartHistory *h, Server *server, const char *event);
void start_history_note_answer(StartHistory *h);
/* A check calls no tool, so while this holds, one that it passes proves nothing. */
bool start_history_keeps_crashing(const StartHistory *h);

bool start_history_is_backing_off(const StartHistory *h);
/* Until one has worked again. */
bool start_history_has_given_up(const StartHistory *h);
