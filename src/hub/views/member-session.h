/* A client's session on one member: begun at first use, listened to while the client listens, and
 * ended with the hub's. */
#pragma once

#include "hub/views/view.h"

typedef enum Opening {
    OPENING_DONE,
    OPENING_WAITS,
    OPENING_REFUSED, /* the server has not been asked */
    OPENING_FAILED,
} Opening;

/*
 * Sees to it that the member can be sent a request of that size: its pool is there, and so is a
 * session if the view needs one. While it waits, the caller waits in the view and asks again with
 * the same `attempt`, which is 0 at first. After a failure `why` is valid until the loop runs.
 */
Opening seat_open(Seat *seat, size_t size, unsigned *attempt, const char **why);

/* The pool no longer has the session. The next request begins another. */
void seat_lose_session(Seat *seat);

/* A message that needs no answer, or whose answer is of no interest. It starts nothing. */
void seat_tell(Seat *seat, const Rope *message);
void seat_tell_log_level(Seat *seat);

/* Opens or closes its GET, to be as the client's. */
void seat_update_stream(Seat *seat);

/* Without `ends_it`, the session stays in its pool, for the next hub. */
void seat_leave_session(Seat *seat, bool ends_it);

/* Notes the result of a handshake. */
void seat_take_greeting(Seat *seat, Slice result);

/* The message of an error reply, or else `fallback`. The caller frees it. */
char *reply_explain(const Message *reply, const char *fallback);
