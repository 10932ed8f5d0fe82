#include "hub/views/listing.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>

#include "hub/members/tagging.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "lib/mcp/tool-hints.h"

#define SCHEME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+.-"
#define HOST_FORBIDDEN " <>[\\]^|"

static void listing_free(Listing *l) {
    if (l->is_indexed)
        search_index_remove(l->listings->index, l->serial);
    table_remove(&l->listings->by_digest, &l->entry);
    buffer_clear(&l->text);
    buffer_clear(&l->item_storage);
    free(l->by_key);
    free(l);
}

void listing_unref(Listing **listing) {
    Listing *l = TAKE_PTR(*listing);

    if (l && --l->references == 0)
        listing_free(l);
}

static int compare_slices(Slice a, Slice b) {
    return memcmp(a.data, b.data, MIN(a.size, b.size)) ?: (a.size > b.size) - (a.size < b.size);
}

/* Items with equal keys keep their original order. */
static int compare_items(const void *first, const void *second) {
    const ListingItem *a = *(const ListingItem *const *)first,
                      *b = *(const ListingItem *const *)second;

    return compare_slices(a->key, b->key) ?: (a > b) - (a < b);
}

static int compare_with_key(const void *key, const void *item) {
    return compare_slices(*(const Slice *)key, (*(const ListingItem *const *)item)->key);
}

const ListingItem *listing_find(const Listing *l, Slice key) {
    const ListingItem **found =
        l && key.data && l->n_items > 0
            ? bsearch(&key, l->by_key, l->n_items, sizeof *l->by_key, compare_with_key)
            : NULL;

    return found ? *found : NULL;
}

const ListingItem *listing_find_own(const Listing *l, Slice own) {
    for (size_t i = 0; l && i < l->n_items; i++)
        if (jtext_string_is(l->items[i].own, own))
            return &l->items[i];
    return NULL;
}

/* The official Python client rejects a whole list if one URI fails the WHATWG URL parser. */
static bool is_url(Slice value) {
    AUTO_FREE char *uri = jtext_string_dup(value);
    char *rest = uri ? strchr(uri, ':') : NULL;

    if (!rest || !isalpha((unsigned char)*uri) || uri + strspn(uri, SCHEME_CHARACTERS) != rest)
        return false;
    *rest++ = 0;

    bool needs_host = fnmatch("@(http|ws)?(s)", uri, FNM_EXTMATCH | FNM_CASEFOLD) == 0 ||
                      strcasecmp(uri, "ftp") == 0;
    if (strncmp(rest, "//", 2) != 0)
        return !needs_host;

    char *host = rest + 2;
    host[strcspn(host, "/?#")] = 0;
    if (strcasecmp(uri, "file") == 0)
        return !strpbrk(host, HOST_FORBIDDEN "@:%");
    host = strrchr(host, '@') ? strrchr(host, '@') + 1 : host;

    const char *port = *host == '[' && strchr(host, ']') ? strchr(host, ']') + 1
                                                         : host + strcspn(host, HOST_FORBIDDEN ":");
    return (port > host || !needs_host) &&
           (!*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")] &&
                       strtoul(port + 1, NULL, 10) <= UINT16_MAX));
}

/* `l->text` may still be reallocated, so for now the item's three slices have only their sizes. */
static void add_item(Listing *l, const HubMember *member, ListKind kind, Slice given) {
    bool ambiguous = false;
    Slice own = jtext_find_only(given, slice_of(list_names[kind].item_key), &ambiguous);
    size_t start = l->text.size;

    if (!jtext_is_string(own) || ambiguous || memmem(own.data, own.size, "\\u0000", 6))
        return;
    if (kind == LIST_RESOURCES && !is_url(own)) {
        log_limited("%s: the resource %.*s is left out of hubs, since that is no URI",
                    member->entry.name, SLICE_ARGS(slice_head(own, 128)));
        return;
    }
    tagging_write_item(&l->text, &member->naming, kind, given);
    if (l->text.failed)
        return;

    Slice text = slice_skip(buffer_slice(&l->text), start);
    AUTO_FREE char *key = jtext_string_dup(jtext_find(text, list_names[kind].item_key));
    ListingItem item = {
        {NULL, text.size}, {NULL, slice_of(key).size}, {NULL, own.size}, tool_is_read_only(given)};

    l->text.failed |= !key;
    buffer_append(&l->text, slice_of(key));
    buffer_append(&l->text, own);
    buffer_append(&l->item_storage, (Slice){(char *)&item, sizeof item});
}

static void sort_by_key(Listing *l) {
    for (size_t i = 0; i < l->n_items; i++)
        l->by_key[i] = &l->items[i];
    qsort(l->by_key, l->n_items, sizeof *l->by_key, compare_items);
}

/* Pages may overlap. */
static void drop_repeats(Listing *l) {
    size_t n = 0;

    sort_by_key(l);
    for (size_t i = 1; i < l->n_items; i++)
        if (slice_equal(l->by_key[i]->key, l->by_key[i - 1]->key))
            l->items[l->by_key[i] - l->items].text = SLICE_NONE;
    for (size_t i = 0; i < l->n_items; i++)
        if (l->items[i].text.data)
            l->items[n++] = l->items[i];
    if (n < l->n_items) {
        l->n_items = n;
        sort_by_key(l);
    }
}

static bool mentions(Slice text, Slice word) {
    return text.size > 0 && memmem(text.data, text.size, word.data, word.size);
}

static bool fill(Listing *l, const HubMember *member, ListKind kind, Slice items) {
    l->has_apps = kind == LIST_TOOLS && (mentions(items, SLICE("resourceUri\"")) ||
                                         mentions(items, SLICE("outputTemplate\"")));
    for (Slice item; (item = jtext_take_token(&items)).data;)
        add_item(l, member, kind, item);

    l->items = (ListingItem *)l->item_storage.data;
    l->n_items = l->item_storage.size / sizeof *l->items;
    if (l->text.failed || l->item_storage.failed ||
        !(l->by_key = calloc(l->n_items + 1, sizeof *l->by_key)))
        return false;

    Slice rest = buffer_slice(&l->text);
    for (size_t i = 0; i < l->n_items; i++) {
        ListingItem *item = &l->items[i];

        item->text = slice_take(&rest, item->text.size);
        item->key = slice_take(&rest, item->key.size);
        item->own = slice_take(&rest, item->own.size);
    }
    drop_repeats(l);
    return true;
}

Listing *listing_ref(Listing *l) {
    if (l)
        l->references++;
    return l;
}

/* A new one is empty, and has the only reference. */
static Listing *find_or_add(Listings *listings, const Digest *digest) {
    Listing *l = TABLE_FIND(&listings->by_digest, digest_key(digest), Listing, entry);

    if (l && digest_equal(&l->digest, digest))
        return listing_ref(l);
    if (!(l = malloc(sizeof *l)))
        return NULL;
    *l = (Listing){.listings = listings,
                   .digest = *digest,
                   .references = 1,
                   .serial = ++listings->last_serial};
    table_insert(&listings->by_digest, &l->entry, digest_key(digest));
    return l;
}

Listing *listing_get(Listings *listings, const HubMember *member, ListKind kind, Slice items) {
    Digest digest =
        digest_of_list((Slice[]){slice_of(member->entry.name), slice_of(member->naming.prefix),
                                 slice_of(list_names[kind].key), items},
                       4);
    Listing *l = find_or_add(listings, &digest);

    if (l && l->references == 1 && !fill(l, member, kind, items))
        listing_unref(&l);
    return l;
}

Listing *listing_get_init_result(Listings *listings, Slice result) {
    Slice kept[] = {jtext_find(result, "capabilities"), jtext_find(result, "instructions")};
    Digest digest = digest_of_list(kept, ELEMENTSOF(kept));
    Listing *l = find_or_add(listings, &digest);

    if (l && l->references == 1)
        jwrite_to(&l->text,
                  J_OBJECT(NULL, J_RAW("capabilities", kept[0]), J_RAW("instructions", kept[1])));
    if (l && l->text.failed)
        listing_unref(&l);
    return l;
}

int listing_index(Listing *l) {
    Listings *listings = l->listings;
    int r = listings->index ? 0 : search_index_new(&listings->index);

    if (r < 0 || l->is_indexed)
        return r;
    for (size_t i = 0; r == 0 && i < l->n_items; i++)
        r = search_index_add(listings->index, l->serial, i, l->items[i].key, l->items[i].text);
    if (r < 0)
        search_index_remove(listings->index, l->serial);
    l->is_indexed = r == 0;
    return r;
}

void listings_clear(Listings *listings) {
    table_clear(&listings->by_digest);
    search_index_free(&listings->index);
}
