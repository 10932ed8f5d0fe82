/* Fetches a member's initialize result and lists for a view, and bounds how long a client waits. */
#pragma once

#include "hub/views/view.h"

/* Together just under 3 s, the most that a slow member may delay a client. Overload may take more.
 */
#define FETCH_FULL_WAIT (2700 * MSEC)
#define FETCH_SHORT_WAIT (100 * MSEC)

typedef enum Freshness {
    FETCH_IF_OUTDATED,
    FETCH_ANEW,
    FETCH_TO_COMPARE, /* with no session; if that will not do, the client is notified of a change */
} Freshness;

/* Starts fetching the parts that are not being fetched yet. The view is woken as they arrive. */
void member_state_fetch(MemberState *state, unsigned parts, Freshness freshness);

/*
 * Returns true if any of the parts is still worth waiting for. An overdue fetch continues, and the
 * client is notified when it completes.
 */
bool member_state_is_awaited(const MemberState *state, unsigned parts);

/* Cancels the fetches, and discards the parts that have been fetched. */
void member_state_forget_parts(MemberState *state);

void fetch_on_timeout(Timer *timer);
