/* The members' lists as one: what is offered, and whose each name is. */
#pragma once

#include "hub/views/view.h"
#include "lib/json/json-writer.h"

/* Whether the hub's own `tools` setting lets a name, or any other list's key, be used. */
bool merge_allows(const View *v, ListKind kind, Slice key);

/* Whether the hub has a policy of its own for them. */
bool merge_restricts(const View *v, ListKind kind);

/*
 * Whose item it is, among the lists that have been fetched. Of two members that have it, the one
 * with the longer prefix does. If there is no such one, it is nobody's, and `clashes` is set.
 */
MemberState *merge_find(const View *v, ListKind kind, Slice key, const ListingItem **item,
                        bool *clashes);

/* Writes the items of the list. It logs each clash. */
void merge_write(JsonWriter *w, const View *v, ListKind kind);

/* The same for the tools that fit the query best. */
int merge_search(JsonWriter *w, const View *v, Slice query, size_t limit);
