#include "hub/members/roster.h"

#include <errno.h>

#include "base/log.h"
#include "hub/members/member-request.h"
#include "protocol/mcp/list.h"

HubMember *roster_find(const Roster *roster, Slice name) {
    LIST_FOREACH(HubMember, m, &roster->all, node)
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

static void roster_add(Roster *roster, const CatalogEntry *entry) {
    HubMember *m = calloc(1, sizeof *m);
    List *next = roster->all.next;

    if (m)
        list_init(&m->node);
    if (!m || member_take_entry(m, entry) < 0) {
        log_errno(-ENOMEM, "server \"%s\" is left out", entry->name);
        free(m);
        return;
    }
    m->roster = roster;
    m->index = roster->count++;
    while (next != &roster->all &&
           strcmp(CONTAINER_OF(next, HubMember, node)->entry.name, entry->name) < 0)
        next = next->next;
    list_append(next, &m->node);
}

HubMember *roster_expect(Roster *roster, const char *name) {
    if (!roster_find(roster, slice_of(name)))
        roster_add(roster, &(CatalogEntry){(char *)name, {"", "", ""}, .prefix = ""});
    return roster_find(roster, slice_of(name));
}

static bool can_be_member(const CatalogEntry *entry) {
    return !entry->any_json;
}

/* NULL unless exactly one pool has a server of that name. */
static const CatalogEntry *find_entry(const Roster *roster, const char *name, PoolLink **found) {
    const CatalogEntry *entry = NULL;
    size_t n = 0;

    LIST_FOREACH(PoolLink, link, &roster->links.all, node)
        for (size_t i = 0; link->state != POOL_GONE && i < link->catalog.n_entries; i++)
            if (strcmp(link->catalog.entries[i].name, name) == 0 &&
                !pool_link_is_outranked(link, &link->catalog.entries[i]) && n++ == 0) {
                entry = &link->catalog.entries[i];
                *found = link;
            }
    return n == 1 && can_be_member(entry) ? entry : NULL;
}

/* Says whether it is another member than before. */
static bool member_update(HubMember *m) {
    Roster *roster = m->roster;
    PoolLink *link = NULL;
    const CatalogEntry *entry = find_entry(roster, m->entry.name, &link);
    bool was_there = m->link, was_ready = m->was_ready;
    unsigned version = m->version;

    m->link = entry && member_take_entry(m, entry) == 0 ? link : NULL;
    m->was_ready = m->link && link->state == POOL_READY;
    /* Its pool may have come back with other settings. */
    if (was_there && m->was_ready && !was_ready)
        roster->ops->lists_changed(roster->owner, m, LISTS_ALL, SLICE_NONE);
    return m->version != version || was_there != (m->link != NULL);
}

static void on_link_changed(void *owner) {
    Roster *roster = owner;
    bool are_other = false;

    LIST_FOREACH(PoolLink, link, &roster->links.all, node)
        for (size_t i = 0; i < link->catalog.n_entries; i++)
            if (can_be_member(&link->catalog.entries[i]) &&
                !roster_find(roster, slice_of(link->catalog.entries[i].name)))
                roster_add(roster, &link->catalog.entries[i]);
    LIST_FOREACH(HubMember, m, &roster->all, node)
        are_other |= member_update(m);
    roster->generation += are_other;
    roster->ops->changed(roster->owner, are_other);
}

static void on_lists_changed(void *owner, const LinkFrame *frame) {
    Roster *roster = owner;
    Slice user = frame->payload, name;

    slice_split(&user, '\n', &name);

    HubMember *m = roster_find(roster, name);
    if (m)
        roster->ops->lists_changed(roster->owner, m, frame->header.value & LISTS_ALL, user);
}

static void write_hello(void *owner, const PoolLink *link, Buffer *out) {
    buffer_append(out, SLICE(HUB_HELLO));
}

int roster_init(Roster *roster, const char *folder, const Terms *terms, const RosterOps *ops,
                void *owner) {
    static const PoolLinkOps link_ops = {write_hello, member_request_on_frame,
                                         member_request_on_lost, on_link_changed,
                                         .lists_changed = on_lists_changed};

    *roster = (Roster){.ops = ops, .owner = owner};
    list_init(&roster->all);
    pool_links_init(&roster->links, folder, terms, &link_ops, roster);
    return intake_init(&roster->intake);
}

void roster_clear(Roster *roster) {
    if (!roster->ops)
        return;
    LIST_FOREACH(PoolLink, link, &roster->links.all, node)
        LIST_FOREACH(LinkEnd, end, &link->all, node)
            member_request_on_lost(end);
    pool_links_clear(&roster->links);
    LIST_FOREACH(HubMember, m, &roster->all, node)
        member_free(m);
    alarm_clear(&roster->intake.retry);
}

bool roster_is_incomplete(const Roster *roster, bool briefly) {
    LIST_FOREACH(PoolLink, link, &roster->links.all, node)
        if (briefly ? link->is_new : link->state == POOL_LEARNING)
            return true;
    return false;
}
