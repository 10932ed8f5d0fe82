/* The state machine of a call, as a table of states and events. */
#pragma once

#include "lib/base/macro.h"

typedef enum CallState {
    CALL_NEW = 1,          /* no backend yet; its owner may hold it in this state */
    CALL_WAITING,          /* not written yet; it may wait for the handshake */
    CALL_SENT,             /* the server is at work on it */
    CALL_BAD_REPLY,        /* the same, but it fails shortly unless a usable reply follows */
    CALL_NEEDS_INPUT,      /* the server has answered "input_required", and the client is asked */
    CALL_PARKED,           /* the server waits for input, and the client has to send a retry */
    CALL_PARKED_BAD_REPLY, /* the same, but it fails shortly unless a usable reply follows */
    CALL_SERVED_HERE,      /* a subscriptions/listen that the relay serves itself */
    CALL_TASK,             /* answered, but the task that it has begun still reports progress */
    CALL_ENDED,
    CALL_IGNORED, /* not a state: the event does not apply, and changes nothing */
} CallState;

typedef enum CallEvent {
    CALL_ON_ATTACH,
    CALL_ON_DETACH,
    CALL_ON_SEND,
    CALL_ON_TAKE_BACK, /* the server has refused it, and it will be sent again */
    CALL_ON_SERVE_HERE,
    CALL_ON_PROGRESS,
    CALL_ON_REPLY,
    CALL_ON_BAD_REPLY,
    CALL_ON_INPUT_REQUIRED,
    CALL_ON_PARK,
    CALL_ON_RETRY,
    CALL_ON_TASK_BEGUN,
    CALL_ON_END,
    CALL_EVENT_COUNT,
} CallEvent;

CallState call_state_after(CallState state, CallEvent event);

static inline bool call_state_is_parked(CallState state) {
    return state == CALL_PARKED || state == CALL_PARKED_BAD_REPLY;
}

static inline bool call_state_has_bad_reply(CallState state) {
    return state == CALL_BAD_REPLY || state == CALL_PARKED_BAD_REPLY;
}

/* Returns true if the server has the request, and so must be told of a cancellation. */
static inline bool call_state_is_with_server(CallState state) {
    return state == CALL_SENT || state == CALL_BAD_REPLY || call_state_is_parked(state);
}
