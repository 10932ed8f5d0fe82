/* The servers of all pools, as the hub knows them from its links. */
#pragma once

#include "base/log.h"
#include "hub/members/naming.h"
#include "links/pool-link.h"

typedef struct Roster Roster;

/* It lasts as long as the hub, also when its server has gone: that may come back. */
typedef struct HubMember {
    Roster *roster;
    List node;
    size_t index; /* counts up from 0 */

    CatalogEntry entry;
    Naming naming;
    PoolLink *link; /* NULL while no pool has it, or two have, or it cannot be in a hub */
    bool was_ready;
    unsigned version; /* counts the changes of its entry */

    unsigned slow_parts; /* for which it has kept a client waiting in vain; see fetch.c */
    LogLimit clashes;
} HubMember;

/* None of these may send anything to a pool. */
typedef struct RosterOps {
    /* A link has another state, or with `are_other` the members themselves have changed. */
    void (*changed)(void *owner, bool are_other);

    /* `user` is empty if everyone is concerned. */
    void (*lists_changed)(void *owner, HubMember *member, unsigned lists, Slice user);
} RosterOps;

/* The large messages that are on their way from the pools. See member-request.c. */
typedef struct Intake {
    size_t reserved;
    List waiting;
    Alarm retry;
    void (*make_room)(struct Intake *intake); /* its owner's to set */
} Intake;

struct Roster {
    PoolLinks links;
    List all; /* by name */
    size_t count;
    unsigned generation; /* counts the changes of who they are */
    Intake intake;
    const RosterOps *ops;
    void *owner;
};

/* It borrows its arguments, and must be cleared also after a failure. */
int roster_init(Roster *roster, const char *folder, const Terms *terms, const RosterOps *ops,
                void *owner);
void roster_clear(Roster *roster);

HubMember *roster_find(const Roster *roster, Slice name);

/* The same, but one that no pool has named yet is made. NULL without memory. */
HubMember *roster_expect(Roster *roster, const char *name);

/* Whether a pool has yet to say what it serves. With `briefly`, one that has only just been found.
 */
bool roster_is_incomplete(const Roster *roster, bool briefly);
