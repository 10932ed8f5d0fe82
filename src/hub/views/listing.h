/*
 * One member's whole list, as the hub offers it. All clients who get the same from that member
 * share one, so a thousand sessions cost no more than one. It does not change once it is made.
 */
#pragma once

#include "hub/members/member-table.h"
#include "hub/views/search-index.h"
#include "lib/base/digest.h"
#include "lib/mcp/list.h"

typedef struct ListingItem {
    Slice text; /* the whole of it, in the hub's names */
    Slice key;  /* its name or URI in the hub, decoded */
    Slice own;  /* the same as the member knows it, as a JSON string */
} ListingItem;

typedef struct Listings {
    Table by_digest;
    uint64_t last_serial;
    SearchIndex *index; /* NULL until someone searches */
} Listings;

typedef struct Listing {
    Listings *listings;
    TableEntry entry;
    Digest digest;
    size_t references;
    uint64_t serial;
    bool is_indexed;
    bool has_apps; /* a tool of it names a widget */

    Buffer text; /* what the items point into */
    Buffer item_storage;
    ListingItem *items; /* in the member's order, with no key twice */
    const ListingItem **by_key;
    size_t n_items;
} Listing;

/* `items` has commas between. NULL without memory. */
Listing *listing_get(Listings *listings, const HubMember *member, ListKind kind, Slice items);
void listing_unref(Listing **listing);

/* These take NULL too. `own` is decoded. */
const ListingItem *listing_find(const Listing *listing, Slice key);
const ListingItem *listing_find_own(const Listing *listing, Slice own);

/* Puts a list of tools into the index, unless it is there. */
int listing_index(Listing *listing);

/* After all of them. */
void listings_clear(Listings *listings);
