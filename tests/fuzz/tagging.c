/*
 * Whatever a member lists or says, what the hub makes of it is JSON, its names are fit for models'
 * APIs, and a tag can be taken off again. The input is a server's name, a line end, and JSON.
 */
#include "hub/members/tagging.h"

#include "fuzz.h"
#include "hub/views/listing.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"
#include "lib/mcp/envelope.h"
#include "lib/mcp/list-item.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

static void check_way_back(const Naming *naming, TagKind kind, Slice marked, Slice own) {
    CLEANUP(untagged_clear) Untagged u = {0};
    AUTO_FREE char *before = jtext_string_dup(own), *after = NULL;

    if (slice_equal(marked, own) || (!before && jtext_is_string(own)))
        return;
    assert(untag(kind, marked, &u) && strcmp(u.tag, naming->tag) == 0);
    after = jtext_string_dup(buffer_slice(&u.value));
    assert(before ? strcmp(before, after) == 0 : slice_equal(own, buffer_slice(&u.value)));
}

static bool take_any(void *tools, uint64_t list, size_t cursor) {
    assert(list == ((Listing *)tools)->serial && cursor < ((Listing *)tools)->n_items);
    return true;
}

static void check_list(const HubMember *member, ListKind kind, Slice items) {
    Listings listings = {0};
    Listing *listing = listing_get(&listings, member, kind, items);

    for (const ListingItem *item = listing->items; item && item < listing->items + listing->n_items;
         item++) {
        AUTO_FREE char *key = slice_dup(item->key);

        assert(jtext_is_valid(item->text) && listing_find(listing, item->key) == item);
        if (kind == LIST_TOOLS || kind == LIST_PROMPTS)
            assert(*key && strspn(key, NAME_CHARACTERS) == strlen(key) &&
                   strlen(key) <= HUB_NAME_MAX);
        else
            check_way_back(&member->naming, TAG_URI,
                           jtext_find(item->text, list_names[kind].item_key), item->own);
    }
    if (kind == LIST_TOOLS && listing->n_items > 0)
        assert(listing_index(listing) == 0 &&
               search_index_query(listings.index, items, take_any, listing) == 0);
    listing_unref(&listing);
    listings_clear(&listings);
}

static void check_repair(ListKind kind, Slice item) {
    AUTO_BUFFER Buffer repaired = {0};

    if (!list_item_repair(&repaired, kind, item).is_fatal)
        assert(jtext_is_valid(buffer_slice(&repaired)) &&
               !list_item_repair(NULL, kind, buffer_slice(&repaired)).key);
}

static void check_message(const Naming *naming, Slice text) {
    CLEANUP(envelope_free) Envelope *envelope = envelope_new();
    CLEANUP(blob_unref) Blob *copy = NULL;
    Rope marked;

    if (envelope_feed(envelope, text) < 0 || envelope_finish(envelope) < 0 ||
        envelope_count(envelope) == 0)
        return;

    Message m = envelope_message(envelope, 0);
    assert(tagging_mark_message(naming, &m, URI_TAGGED, &copy, &marked));
    assert(!copy || jtext_is_valid(blob_slice(copy)));
    if (copy && m.kind == MESSAGE_REQUEST && jtext_is_object(text))
        check_way_back(naming, TAG_ID, jtext_find(blob_slice(copy), "id"), jtext_find(text, "id"));
}

static void fuzz(Slice input) {
    Slice first;

    slice_split(&input, '\n', &first);

    AUTO_FREE char *name = slice_dup(first);
    HubMember member = {.entry.name = name};
    Slice text = slice_trim(input);

    if (!jtext_is_valid(text) || memchr(text.data, '\n', text.size))
        return;
    naming_init(&member.naming, name, name);
    check_message(&member.naming, text);
    LISTS_FOREACH(kind, jtext_is_array(text) ? LISTS_ALL : 0) {
        check_list(&member, kind, jtext_items(text));
        for (Slice rest = jtext_items(text), item; (item = jtext_take_token(&rest)).data;)
            check_repair(kind, item);
    }
}
