#include "hub/members/member-table.h"

#include <errno.h>

#include "hub/members/member-request.h"
#include "lib/base/log.h"
#include "lib/mcp/list.h"

HubMember *member_table_find(const MemberTable *member_table, Slice name) {
    LIST_FOREACH(HubMember, m, &member_table->all, node)
        if (slice_is(name, m->entry.name))
            return m;
    return NULL;
}

static void member_free(HubMember *m) {
    list_remove(&m->node);
    catalog_entry_clear(&m->entry);
    free(m);
}

static int member_take_entry(HubMember *m, const CatalogEntry *given) {
    CLEANUP(catalog_entry_clear) CatalogEntry entry = {0};
    CatalogEntry old = m->entry;
    int r = catalog_entry_copy(&entry, given);

    if (r < 0)
        return r;
    m->version += !old.name || !catalog_entry_is_same_member(&old, &entry);
    m->entry = entry;
    entry = old;
    naming_init(&m->naming, m->entry.name, m->entry.prefix);
    return 0;
}

static void member_table_add(MemberTable *member_table, const CatalogEntry *entry) {
    HubMember *m = calloc(1, sizeof *m);
    List *next = member_table->all.next;

    if (m)
        list_init(&m->node);
    if (!m || member_take_entry(m, entry) < 0) {
        log_errno(-ENOMEM, "server \"%s\" is left out", entry->name);
        free(m);
        return;
    }
    m->member_table = member_table;
    m->index = member_table->count++;
    while (next != &member_table->all &&
           strcmp(CONTAINER_OF(next, HubMember, node)->entry.name, entry->name) < 0)
        next = next->next;
    list_append(next, &m->node);
}

HubMember *member_table_ensure(MemberTable *member_table, const char *name) {
    if (!member_table_find(member_table, slice_of(name)))
        member_table_add(member_table, &(CatalogEntry){(char *)name, {"", "", ""}, .prefix = ""});
    return member_table_find(member_table, slice_of(name));
}

static bool can_be_member(const CatalogEntry *entry) {
    return !entry->any_json;
}

/* Returns NULL unless exactly one pool has a server of that name, and it can be a member. */
static const CatalogEntry *find_entry(const MemberTable *member_table, const char *name,
                                      PoolLink **found) {
    const CatalogEntry *entry = NULL;
    size_t n = 0;

    LIST_FOREACH(PoolLink, link, &member_table->links.all, node)
        for (size_t i = 0; link->state != POOL_GONE && i < link->catalog.n_entries; i++)
            if (strcmp(link->catalog.entries[i].name, name) == 0 &&
                !pool_link_is_outranked(link, &link->catalog.entries[i]) && n++ == 0) {
                entry = &link->catalog.entries[i];
                *found = link;
            }
    return n == 1 && can_be_member(entry) ? entry : NULL;
}

/* Returns true if the member has appeared, disappeared or changed its entry. */
static bool member_update(HubMember *m) {
    MemberTable *member_table = m->member_table;
    PoolLink *link = NULL;
    const CatalogEntry *entry = find_entry(member_table, m->entry.name, &link);
    bool was_there = m->link, was_ready = m->was_ready;
    unsigned version = m->version;

    m->link = entry && member_take_entry(m, entry) == 0 ? link : NULL;
    m->was_ready = m->link && pool_link_is_up(link);
    /* Its pool may have come back with other settings. */
    if (was_there && m->was_ready && !was_ready)
        member_table->ops->lists_changed(member_table->owner, m, LISTS_ALL, SLICE_NONE);
    return m->version != version || was_there != (m->link != NULL);
}

static void on_link_changed(void *owner) {
    MemberTable *member_table = owner;
    bool members_changed = false;

    LIST_FOREACH(PoolLink, link, &member_table->links.all, node)
        for (size_t i = 0; i < link->catalog.n_entries; i++)
            if (can_be_member(&link->catalog.entries[i]) &&
                !member_table_find(member_table, slice_of(link->catalog.entries[i].name)))
                member_table_add(member_table, &link->catalog.entries[i]);
    LIST_FOREACH(HubMember, m, &member_table->all, node)
        members_changed |= member_update(m);
    member_table->generation += members_changed;
    member_table->ops->changed(member_table->owner, members_changed);
}

static void on_lists_changed(void *owner, const LinkFrame *frame) {
    MemberTable *member_table = owner;
    Slice user = frame->payload, name;

    slice_split(&user, '\n', &name);

    HubMember *m = member_table_find(member_table, name);
    if (m)
        member_table->ops->lists_changed(member_table->owner, m, frame->header.value & LISTS_ALL,
                                         user);
}

static void write_hello(void *owner, const PoolLink *link, Buffer *out) {
    buffer_append(out, HUB_HELLO);
}

int member_table_init(MemberTable *member_table, const char *dir, const SharedSettings *shared,
                      const MemberTableOps *ops, void *owner) {
    static const PoolLinkOps link_ops = {write_hello, member_request_on_frame,
                                         member_request_on_lost, on_link_changed,
                                         .lists_changed = on_lists_changed};

    *member_table = (MemberTable){.ops = ops, .owner = owner};
    list_init(&member_table->all);
    pool_links_init(&member_table->links, dir, shared, &link_ops, member_table);
    return large_messages_init(&member_table->large_messages);
}

void member_table_clear(MemberTable *member_table) {
    if (!member_table->ops)
        return;
    LIST_FOREACH(PoolLink, link, &member_table->links.all, node)
        LIST_FOREACH(LinkEnd, end, &link->all, node)
            member_request_on_lost(end);
    pool_links_clear(&member_table->links);
    LIST_FOREACH(HubMember, m, &member_table->all, node)
        member_free(m);
    alarm_clear(&member_table->large_messages.retry);
}

bool member_table_is_incomplete(const MemberTable *member_table, usec_t patience) {
    LIST_FOREACH(PoolLink, link, &member_table->links.all, node)
        if (link->state == POOL_CONNECTING && !link->catalog.entries &&
            !pool_link_is_silent_for(link, patience))
            return true;
    return false;
}
