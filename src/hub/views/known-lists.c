#include "hub/views/known-lists.h"

#include <stdlib.h>

#define TAGS_MAX 8

/* The most recently used comes first. */
typedef struct KnownPart {
    unsigned version; /* of the member, whose prefix is in the listings */
    size_t count;
    ListTag tags[TAGS_MAX];
    Listing *listings[TAGS_MAX];
} KnownPart;

static void known_part_clear(KnownPart *k) {
    while (k->count > 0)
        listing_unref(&k->listings[--k->count]);
}

static KnownPart *part_of(KnownLists *known, const HubMember *member, ListKind part) {
    if (member->index >= known->n_members) {
        size_t count = member->member_table->count;
        KnownPart *grown = reallocarray(known->parts, count * PARTS, sizeof *grown);

        if (!grown)
            return NULL;
        memset(grown + known->n_members * PARTS, 0,
               (count - known->n_members) * PARTS * sizeof *grown);
        *known = (KnownLists){grown, count};
    }

    KnownPart *k = &known->parts[member->index * PARTS + part];
    if (k->version != member->version)
        known_part_clear(k);
    k->version = member->version;
    return k;
}

/* Overwrites the entry at `place`. */
static void put_first(KnownPart *k, size_t place, ListTag tag, Listing *listing) {
    for (; place > 0; place--) {
        k->tags[place] = k->tags[place - 1];
        k->listings[place] = k->listings[place - 1];
    }
    k->tags[0] = tag;
    k->listings[0] = listing;
}

Slice known_lists_tags(KnownLists *known, const HubMember *member, ListKind part) {
    const KnownPart *k = part_of(known, member, part);

    return k ? (Slice){(const char *)k->tags, k->count * sizeof *k->tags} : SLICE_NONE;
}

Listing *known_lists_find(KnownLists *known, const HubMember *member, ListKind part, ListTag tag) {
    KnownPart *k = part_of(known, member, part);

    for (size_t i = 0; k && i < k->count; i++)
        if (k->tags[i] == tag) {
            put_first(k, i, tag, k->listings[i]);
            return listing_ref(k->listings[0]);
        }
    return NULL;
}

void known_lists_add(KnownLists *known, const HubMember *member, ListKind part, ListTag tag,
                     Listing *listing) {
    KnownPart *k = part_of(known, member, part);

    if (!k)
        return;
    if (k->count == TAGS_MAX)
        listing_unref(&k->listings[--k->count]);
    put_first(k, k->count++, tag, listing_ref(listing));
}

void known_lists_clear(KnownLists *known) {
    for (size_t i = 0; i < known->n_members * PARTS; i++)
        known_part_clear(&known->parts[i]);
    free(known->parts);
    *known = (KnownLists){0};
}
