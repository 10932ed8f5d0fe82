#include "hub/views/merge.h"

#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include <stdio.h>

#define MERGED_SIZE_MAX (16 * MIB)

bool merge_restricts(const View *v, ListKind kind) {
    return kind == LIST_TOOLS && *v->config && name_rules_restrict(&(*v->config)->tools);
}

bool merge_allows(const View *v, ListKind kind, Slice key) {
    NameForms name;

    if (!merge_restricts(v, kind))
        return *v->config;
    if (key.size > HUB_NAME_MAX)
        return false;
    /* A hub's tool names are plain ASCII, so they need no normalization. */
    snprintf(name.exact, sizeof name.exact, "%.*s", SLICE_ARGS(key));
    snprintf(name.loose, sizeof name.loose, "%.*s", SLICE_ARGS(key));
    *name.normal = '\0';
    return name_rules_allow(&(*v->config)->tools, &name);
}

static size_t claim_of(const MemberState *state) {
    return strlen(state->member->naming.prefix);
}

MemberState *merge_find(const View *v, ListKind kind, Slice key, const ListingItem **item,
                        bool *clashes) {
    bool has_name_prefix = kind == LIST_TOOLS || kind == LIST_PROMPTS;
    MemberState *best = NULL;

    *clashes = false;
    MEMBER_STATES_FOREACH(state, v) {
        const ListingItem *found =
            !has_name_prefix || slice_starts_with(key, slice_of(state->member->naming.name_prefix))
                ? listing_find(state->listings[kind], key)
                : NULL;

        if (!found || (best && claim_of(state) < claim_of(best)))
            continue;
        *clashes = best && claim_of(state) == claim_of(best);
        best = state;
        *item = found;
    }
    return *clashes ? NULL : best;
}

/* Most members' prefixes overlap no other's, which saves a lookup for each of their items. */
static bool may_have_rival(const MemberState *state, ListKind kind) {
    Slice name_prefix = slice_of(state->member->naming.name_prefix);

    if (kind != LIST_TOOLS && kind != LIST_PROMPTS)
        return true;
    MEMBER_STATES_FOREACH(other, state->view) {
        Slice others = slice_of(other->member->naming.name_prefix);

        if (other != state &&
            (slice_starts_with(name_prefix, others) || slice_starts_with(others, name_prefix)))
            return true;
    }
    return false;
}

static bool is_own(const MemberState *state, ListKind kind, const ListingItem *item) {
    const ListingItem *unused;
    bool clashes;

    return merge_find(state->view, kind, item->key, &unused, &clashes) == state;
}

static void report_clash(const MemberState *state, ListKind kind, const ListingItem *item) {
    HubMember *member = state->member;

    MEMBER_STATES_FOREACH(other, state->view)
        if (other != state && listing_find(other->listings[kind], item->key) &&
            log_limit_allows(&member->clashes, 10, member->entry.name))
            log_warning(
                "%s: \"%.*s\" of %s is left out: it clashes with that of %s (prefix, rename)",
                (*state->view->config)->name, SLICE_ARGS(slice_head(item->key, 200)),
                member->entry.name, other->member->entry.name);
}

void merge_write(JsonWriter *w, const View *v, ListKind kind) {
    MEMBER_STATES_FOREACH(state, v) {
        const Listing *listing = state->listings[kind];
        bool has_rival = listing && may_have_rival(state, kind);

        for (size_t i = 0; listing && i < listing->n_items; i++) {
            const ListingItem *item = &listing->items[i];

            if (!merge_allows(v, kind, item->key))
                continue;
            if (has_rival && !is_own(state, kind, item)) {
                report_clash(state, kind, item);
                continue;
            }
            jwrite(w, J_RAW(NULL, item->text));
        }
    }
}

/* The member table's generation stands for the members' names and the hub's settings. */
static bool digest_inputs(const View *v, ListKind part, uintptr_t writer, Digest *key) {
    uint64_t head[] = {v->views->member_table->generation, (uintptr_t)v->config, part, writer};
    AUTO_BUFFER Buffer inputs = {0};

    buffer_append(&inputs, (Slice){(char *)head, sizeof head});
    MEMBER_STATES_FOREACH(state, v) {
        uint64_t ids[] = {state->member->index,
                          state->listings[part] ? state->listings[part]->serial : 0};

        buffer_append(&inputs, (Slice){(char *)ids, sizeof ids});
    }
    *key = digest_of(buffer_slice(&inputs));
    return !inputs.failed;
}

static void trim_merged(Merged *all) {
    size_t size = 0;

    for (size_t i = 0; i < MERGED_MAX; i++)
        if ((size += blob_slice(all[i].text).size) > MERGED_SIZE_MAX)
            blob_unref(&all[i].text);
}

Blob *merge_get(const View *v, ListKind part,
                void (*write)(JsonWriter *w, const View *v, ListKind part)) {
    Merged *all = v->views->merged, found = {0};
    size_t place = 0;

    if (!digest_inputs(v, part, (uintptr_t)write, &found.key))
        return NULL;
    while (place < MERGED_MAX - 1 && !digest_equal(&all[place].key, &found.key))
        place++;
    if (!digest_equal(&all[place].key, &found.key))
        blob_unref(&all[place].text);
    if (!(found.text = TAKE_PTR(all[place].text)) && (found.text = blob_new()))
        write(&(JsonWriter){&found.text->buffer}, v, part);
    if (!found.text || found.text->buffer.failed) {
        blob_unref(&found.text);
        return NULL;
    }
    memmove(all + 1, all, place * sizeof *all);
    all[0] = (Merged){found.key, blob_ref(found.text)};
    trim_merged(all);
    return found.text;
}

void merge_clear(Views *views) {
    for (size_t i = 0; i < MERGED_MAX; i++)
        blob_unref(&views->merged[i].text);
}

typedef struct Search {
    const View *view;
    JsonWriter *w;
    size_t n_found, limit;
} Search;

/* Some tools of an MCP App are only for its widget. */
static bool is_for_model(Slice tool) {
    Slice visibility = jtext_find(jtext_find(jtext_find(tool, "_meta"), "ui"), "visibility");

    return !jtext_is_array(visibility) || jtext_array_has(visibility, SLICE("model"));
}

/* The index also holds the lists of other views. */
static bool take_if_offered(void *userdata, uint64_t list, size_t position) {
    Search *s = userdata;

    MEMBER_STATES_FOREACH(state, s->view) {
        const Listing *listing = state->listings[LIST_TOOLS];
        const ListingItem *item =
            listing && listing->serial == list ? &listing->items[position] : NULL;

        if (!item || !merge_allows(s->view, LIST_TOOLS, item->key) ||
            !is_own(state, LIST_TOOLS, item) || !is_for_model(item->text))
            continue;
        jwrite(s->w, J_RAW(NULL, item->text));
        s->n_found++;
    }
    return s->n_found < s->limit;
}

int merge_search(JsonWriter *w, const View *v, Slice query, size_t limit) {
    const Listings *listings = &v->views->listings;
    int r;

    MEMBER_STATES_FOREACH(state, v)
        if (state->listings[LIST_TOOLS] && (r = listing_index(state->listings[LIST_TOOLS])) < 0)
            return r;
    return listings->index ? search_index_query(listings->index, query, take_if_offered,
                                                &(Search){v, w, 0, limit})
                           : 0;
}
