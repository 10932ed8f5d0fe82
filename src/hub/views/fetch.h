/* Gets a member's handshake and lists for a view, and decides how long a client waits for them. */
#pragma once

#include "hub/views/view.h"

/* Together just under the 3 s that one slow member may cost. */
#define FETCH_FULL_WAIT (2700 * MSEC)
#define FETCH_SHORT_WAIT (100 * MSEC)

typedef enum Freshness {
    FETCH_IF_OUTDATED,
    FETCH_ANEW,
    FETCH_TO_COMPARE, /* only from what the pool remembers; if it does not, the client is told of a
                         change */
} Freshness;

/* Begins to fetch those parts, unless that is under way. The view is woken as they come. */
void member_state_fetch(MemberState *state, unsigned parts, Freshness freshness);

/* Whether one of them is still worth waiting for. One that is not still comes, and the client is
 * told. */
bool member_state_is_awaited(const MemberState *state, unsigned parts);

/* Stops fetching, and forgets what has been. */
void member_state_forget_parts(MemberState *state);

void fetch_on_timeout(Timer *timer);
