/* The member table: the servers of all pools, as the hub knows them from the pools' catalogs. */
#pragma once

#include "hub/members/naming.h"
#include "lib/base/log.h"
#include "lib/link/pool-link.h"

typedef struct MemberTable MemberTable;

/* A member is never freed before the hub, since a server that has gone may come back. */
typedef struct HubMember {
    MemberTable *member_table;
    List node;
    size_t index; /* counts up from 0 */

    CatalogEntry entry;
    Naming naming;
    PoolLink *link; /* NULL if no pool has the server, several do, or it cannot be in a hub */
    bool was_ready;
    unsigned version; /* incremented when `entry` changes */

    /* See fetch.c. */
    unsigned slow_parts; /* the parts for which a session has waited in vain */
    bool is_silent;      /* its pool has left a request for a list unanswered */

    LogLimit clashes;
} HubMember;

/* These callbacks must not send anything to a pool. */
typedef struct MemberTableOps {
    /* A link's state has changed. With `members_changed`, so have the members themselves. */
    void (*changed)(void *owner, bool members_changed);

    /* `user` is empty if the change affects all users. */
    void (*lists_changed)(void *owner, HubMember *member, unsigned lists, Slice user);
} MemberTableOps;

/* Memory reservations for large messages arriving from the pools. See member-request.c. */
typedef struct LargeMessages {
    size_t reserved;
    List waiting;
    Alarm retry;
    void (*make_room)(struct LargeMessages *large_messages); /* set by the owner */
} LargeMessages;

struct MemberTable {
    PoolLinks links;
    List all; /* sorted by name */
    size_t count;
    unsigned generation; /* incremented when the members change */
    LargeMessages large_messages;
    const MemberTableOps *ops;
    void *owner;
};

/* Borrows its arguments. member_table_clear() must be called even after a failure. */
int member_table_init(MemberTable *member_table, const char *dir, const SharedSettings *shared,
                      const MemberTableOps *ops, void *owner);
void member_table_clear(MemberTable *member_table);

HubMember *member_table_find(const MemberTable *member_table, Slice name);

/* Like member_table_find(), but adds a placeholder if needed. Returns NULL if out of memory. */
HubMember *member_table_ensure(MemberTable *member_table, const char *name);

/* Returns true if a pool has yet to send its first catalog, and has not been silent for `patience`.
 */
bool member_table_is_incomplete(const MemberTable *member_table, usec_t patience);
