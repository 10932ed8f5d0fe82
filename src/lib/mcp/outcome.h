/* How calls, sessions and processes end. */
#pragma once

#include "lib/base/macro.h"

typedef enum Outcome {
    OUTCOME_OK,
    OUTCOME_CANCELLED,
    /* The rest count as errors. */
    OUTCOME_TOOL_ERROR,
    OUTCOME_SERVER_ERROR,
    OUTCOME_TIMEOUT,
    OUTCOME_BAD_REPLY,
    OUTCOME_START_FAILED,
    OUTCOME_CLOSED,
    OUTCOME_REFUSED,
    OUTCOME_STATE_LOST,
    OUTCOME_COUNT,
} Outcome;

/* The names appear in metrics and in the journal, so they must not change. */
static inline const char *outcome_name(Outcome outcome) {
    static const char *const names[OUTCOME_COUNT] = {
        "ok",        "cancelled",    "tool_error", "server_error", "timeout",
        "bad_reply", "start_failed", "closed",     "refused",      "state_lost",
    };

    return names[outcome];
}

/* Why a process or a session ends, in words for a client. */
typedef struct CloseReason {
    const char *message;
    bool crashed; /* the relay did not ask for it */
    bool failed_start;
    bool has_not_run;          /* the server was never executed, so its input cannot be the cause */
    bool is_kill;              /* by an administrator */
    bool evicted;              /* stopped to make room for another process */
    bool is_eviction_for_data; /* evicted because another process needs the same user's data */
    bool has_client_left;      /* see pending_set_held() */
    bool at_limit;             /* trying again later may work */
} CloseReason;
