/* A server's failed starts and crashes, and the resulting back-off. Zeroed means no starts yet. */
#pragma once

#include "lib/base/backoff.h"
#include "pool/core/server.h"

typedef struct StartHistory {
    bool proven; /* its starts are known to work, so several may run at once */
    unsigned n_failures;
    Backoff backoff;
    usec_t retry_at;
    unsigned n_crashes; /* consecutive crashes, each during a call */
    usec_t crashed_at;
    bool has_relapsed;  /* the crashes have continued after a passed health check */
    Digest last_blamed; /* the user whose credentials may have caused the latest failure */
    char failure[800];  /* the latest failure, worded for a client */
} StartHistory;

void start_history_note_success(StartHistory *h);

/* Whose fault a failed start may be. */
typedef struct StartBlame {
    Fault fault;
    bool had_own_env;     /* it had a user's variables, so other users' starts need not back off */
    const Digest *caller; /* the user's key, if those variables are not the administrator's */
} StartBlame;

void start_history_note_failure(StartHistory *h, Server *server, const char *cause,
                                const StartBlame *blame);

/* `event` continues the sentence "It ...". */
void start_history_note_crash(StartHistory *h, Server *server, const char *event);
void start_history_note_answer(StartHistory *h);
/* While this is true, a passed health check proves nothing, since a check calls no tool. */
bool start_history_keeps_crashing(const StartHistory *h);

bool start_history_is_backing_off(const StartHistory *h);
/* Returns true from the first back-off until a start works again. */
bool start_history_has_given_up(const StartHistory *h);
