/* A client's session on one member: begun at first use, listened to while the client listens, and
 * ended with the hub's. */
#pragma once

#include "hub/views/view.h"

typedef enum MemberOpenResult {
    OPENING_DONE,
    OPENING_WAITS,
    OPENING_REFUSED, /* the server has not been asked */
    OPENING_FAILED,
} MemberOpenResult;

/*
 * Sees to it that the member can be sent a request of that size: its pool is there, and so is a
 * session if the view needs one. While it waits, the caller waits in the view and asks again with
 * the same `attempt`, which is 0 at first. After a failure `why` is valid until the loop runs.
 */
MemberOpenResult member_state_open(MemberState *state, size_t size, unsigned *attempt,
                                   const char **why);

/* The pool no longer has the session. The next request begins another. */
void member_state_lose_session(MemberState *state);

/* A message that needs no answer, or whose answer is of no interest. It starts nothing. */
void member_state_send(MemberState *state, const Rope *message);
void member_state_send_log_level(MemberState *state);

/* Opens or closes its GET, to be as the client's. */
void member_state_update_stream(MemberState *state);

/* Without `ends_it`, the session stays in its pool, for the next hub. */
void member_state_leave_session(MemberState *state, bool ends_it);

/* Notes the result of a handshake. */
void member_state_take_init_result(MemberState *state, Slice result);

/* The message of an error reply, or else `fallback`. The caller frees it. */
char *reply_explain(const Message *reply, const char *fallback);
