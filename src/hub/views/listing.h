/*
 * One member's whole list, as the hub offers it. All clients that get the same list from that
 * member share one Listing, so a thousand sessions cost no more than one. A Listing is immutable.
 */
#pragma once

#include "hub/members/member-table.h"
#include "hub/views/search-index.h"
#include "lib/base/digest.h"
#include "lib/mcp/list.h"

#define PART_INIT_RESULT LIST_KINDS
#define PARTS (PART_INIT_RESULT + 1)

typedef struct ListingItem {
    Slice text; /* the whole item, with the hub's names */
    Slice key;  /* its name or URI in the hub, decoded */
    Slice own;  /* the member's own name or URI, as a JSON string */
    bool is_read_only;
} ListingItem;

typedef struct Listings {
    Table by_digest;
    uint64_t last_serial;
    SearchIndex *index; /* NULL until the first search */
} Listings;

typedef struct Listing {
    Listings *listings;
    TableEntry entry;
    Digest digest;
    size_t references;
    uint64_t serial;
    bool is_indexed;
    bool has_apps; /* one of its tools refers to a widget */

    Buffer text; /* what the items point into */
    Buffer item_storage;
    ListingItem *items; /* in the member's order, with no duplicate keys */
    const ListingItem **by_key;
    size_t n_items;
} Listing;

/* Returns a reference to the listing of the comma-separated `items`, or NULL if out of memory. */
Listing *listing_get(Listings *listings, const HubMember *member, ListKind kind, Slice items);
/* The same for a member's initialize result. It has no items, and `text` has what the hub uses. */
Listing *listing_get_init_result(Listings *listings, Slice result);
/* Accepts NULL. */
Listing *listing_ref(Listing *listing);
void listing_unref(Listing **listing);

/* Both accept a NULL listing. `own` is a decoded string. */
const ListingItem *listing_find(const Listing *listing, Slice key);
const ListingItem *listing_find_own(const Listing *listing, Slice own);

/* Adds a list of tools to the search index, unless it is already there. */
int listing_index(Listing *listing);

/* Call only after all listings have been released. */
void listings_clear(Listings *listings);
