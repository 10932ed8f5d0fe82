/* Merges the members' lists: decides what is offered, and which member owns each name. */
#pragma once

#include "hub/views/view.h"
#include "lib/json/json-writer.h"

/* Returns true if the hub's `tools` setting allows `key`. Other lists are not restricted. */
bool merge_allows(const View *v, ListKind kind, Slice key);

/* Returns true if the hub has rules of its own for this kind of list. */
bool merge_restricts(const View *v, ListKind kind);

/*
 * Finds the member that owns an item, in the lists fetched so far. If several members have it, the
 * longest prefix wins. On a tie, returns NULL and sets `clashes`.
 */
MemberState *merge_find(const View *v, ListKind kind, Slice key, const ListingItem **item,
                        bool *clashes);

/* Writes the items of the merged list, and logs name clashes. */
void merge_write(JsonWriter *w, const View *v, ListKind kind);

/*
 * Returns a reference to the text that `write` makes of that part of the view's members, or NULL if
 * out of memory. The latest few are kept, for all views that have the same listings.
 */
Blob *merge_get(const View *v, ListKind part,
                void (*write)(JsonWriter *w, const View *v, ListKind part));
void merge_clear(Views *views);

/* Writes up to `limit` tools that match the query best. */
int merge_search(JsonWriter *w, const View *v, Slice query, size_t limit);
