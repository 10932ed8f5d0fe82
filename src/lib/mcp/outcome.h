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

/* The names are in metrics and in the journal, so they stay as they are. */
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
    bool crashed; /* it was not the relay's wish */
    bool failed_start;
    bool has_not_run; /* so nothing that it was given can be at fault */
    bool is_kill;     /* by an administrator */
    bool evicted;     /* it had to make room */
    bool is_for_data; /* and that was for another process of its user's */
    bool at_limit;    /* trying again later may work */
} CloseReason;
