/*
 * A client's session on one member. It begins at first use, has a GET stream while the client has
 * one, and ends with the client's session at the hub.
 */
#pragma once

#include "hub/views/view.h"

#define MEMBER_UNREACHABLE_CAUSE "Unavailable: the relay cannot reach the server's pool"

typedef enum MemberOpenResult {
    MEMBER_OPEN_DONE,
    MEMBER_OPEN_WAITS,
    MEMBER_OPEN_REFUSED, /* nothing has been sent to the server */
    MEMBER_OPEN_BUSY,    /* the same, because of a limit */
    MEMBER_OPEN_FAILED,
} MemberOpenResult;

/*
 * Prepares the member for a request of `size` bytes: its pool must be reachable, and a session must
 * be open if the view needs one. After MEMBER_OPEN_WAITS, the caller waits in the view and calls
 * again with the same `attempt`, which starts at 0. After a failure, `why` is valid until the event
 * loop runs.
 */
MemberOpenResult member_state_open(MemberState *state, size_t size, unsigned *attempt,
                                   const char **why);

/* Notes that the pool no longer has the session. The next request begins a new one. */
void member_state_lose_session(MemberState *state);

/* Sends a message and ignores any reply. Does nothing unless the session is open. */
void member_state_send(MemberState *state, const Rope *message);
void member_state_send_log_level(MemberState *state);

/* Opens or closes the GET stream on the member, to match the client's. */
void member_state_update_stream(MemberState *state);

/* Without `ends_it`, the session stays in its pool, for the next hub process. */
void member_state_leave_session(MemberState *state, bool ends_it);

/* Takes over the reference, which may be NULL. */
void member_state_take_init_result(MemberState *state, Listing *init_result);

/* Returns the message of an error reply, or else `fallback`. The caller frees the result. */
char *reply_explain(const Message *reply, const char *fallback);
