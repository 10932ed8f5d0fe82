/* The servers of all pools, as the hub knows them from its links. */
#pragma once

#include "hub/members/naming.h"
#include "lib/base/log.h"
#include "lib/link/pool-link.h"

typedef struct MemberTable MemberTable;

/* It lasts as long as the hub, also when its server has gone: that may come back. */
typedef struct HubMember {
    MemberTable *member_table;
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
typedef struct MemberTableOps {
    /* A link has another state, or with `are_other` the members themselves have changed. */
    void (*changed)(void *owner, bool are_other);

    /* `user` is empty if everyone is concerned. */
    void (*lists_changed)(void *owner, HubMember *member, unsigned lists, Slice user);
} MemberTableOps;

/* The large messages that are on their way from the pools. See member-request.c. */
typedef struct LargeMessages {
    size_t reserved;
    List waiting;
    Alarm retry;
    void (*make_room)(struct LargeMessages *large_messages); /* its owner's to set */
} LargeMessages;

struct MemberTable {
    PoolLinks links;
    List all; /* by name */
    size_t count;
    unsigned generation; /* counts the changes of who they are */
    LargeMessages large_messages;
    const MemberTableOps *ops;
    void *owner;
};

/* It borrows its arguments, and must be cleared also after a failure. */
int member_table_init(MemberTable *member_table, const char *dir, const SharedSettings *shared,
                      const MemberTableOps *ops, void *owner);
void member_table_clear(MemberTable *member_table);

HubMember *member_table_find(const MemberTable *member_table, Slice name);

/* The same, but one that no pool has named yet is made. NULL without memory. */
HubMember *member_table_expect(MemberTable *member_table, const char *name);

/* Whether a pool has yet to say what it serves. With `briefly`, one that has only just been found.
 */
bool member_table_is_incomplete(const MemberTable *member_table, bool briefly);
