/*
 * The listings that each member has given most recently, by their ListTag. The hub names those tags
 * when it asks a pool, so a list crosses the link and is parsed once, however many people get it.
 */
#pragma once

#include "hub/views/listing.h"

/* Zeroed, it is empty. */
typedef struct KnownLists {
    struct KnownPart *parts; /* PARTS for each member, by its index */
    size_t n_members;
} KnownLists;

/* Returns an array of ListTag, which is valid until the next change. */
Slice known_lists_tags(KnownLists *known, const HubMember *member, ListKind part);

/* Returns a new reference, or NULL. */
Listing *known_lists_find(KnownLists *known, const HubMember *member, ListKind part, ListTag tag);
void known_lists_add(KnownLists *known, const HubMember *member, ListKind part, ListTag tag,
                     Listing *listing);
void known_lists_clear(KnownLists *known);
