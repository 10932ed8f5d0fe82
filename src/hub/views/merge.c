#include "hub/views/merge.h"

#include "protocol/json/json-text.h"
#include <stdio.h>

bool merge_restricts(const View *v, ListKind kind) {
    return kind == LIST_TOOLS && *v->config && name_rules_restrict(&(*v->config)->tools);
}

bool merge_allows(const View *v, ListKind kind, Slice key) {
    RuledName name;

    if (!merge_restricts(v, kind))
        return *v->config;
    if (key.size > HUB_NAME_MAX)
        return false;
    /* A hub's name for a tool is plain, so there is only one way to read it. */
    snprintf(name.exact, sizeof name.exact, "%.*s", SLICE_ARGS(key));
    snprintf(name.loose, sizeof name.loose, "%.*s", SLICE_ARGS(key));
    *name.normal = '\0';
    return name_rules_allow(&(*v->config)->tools, &name);
}

static size_t claim_of(const Seat *seat) {
    return strlen(seat->member->naming.prefix);
}

Seat *merge_find(const View *v, ListKind kind, Slice key, const Item **item, bool *clashes) {
    bool has_lead = kind == LIST_TOOLS || kind == LIST_PROMPTS;
    Seat *best = NULL;

    *clashes = false;
    SEATS_FOREACH(seat, v) {
        const Item *found = !has_lead || slice_starts_with(key, slice_of(seat->member->naming.lead))
                                ? listing_find(seat->listings[kind], key)
                                : NULL;

        if (!found || (best && claim_of(seat) < claim_of(best)))
            continue;
        *clashes = best && claim_of(seat) == claim_of(best);
        best = seat;
        *item = found;
    }
    return *clashes ? NULL : best;
}

/* Most members have none, which spares looking each of their items up. */
static bool may_have_rival(const Seat *seat, ListKind kind) {
    Slice lead = slice_of(seat->member->naming.lead);

    if (kind != LIST_TOOLS && kind != LIST_PROMPTS)
        return true;
    SEATS_FOREACH(other, seat->view) {
        Slice others = slice_of(other->member->naming.lead);

        if (other != seat && (slice_starts_with(lead, others) || slice_starts_with(others, lead)))
            return true;
    }
    return false;
}

static bool is_own(const Seat *seat, ListKind kind, const Item *item) {
    const Item *unused;
    bool clashes;

    return merge_find(seat->view, kind, item->key, &unused, &clashes) == seat;
}

static void report_clash(const Seat *seat, ListKind kind, const Item *item) {
    HubMember *member = seat->member;

    SEATS_FOREACH(other, seat->view)
        if (other != seat && listing_find(other->listings[kind], item->key) &&
            log_limit_allows(&member->clashes, 10, member->entry.name))
            log_warning(
                "%s: \"%.*s\" of %s is left out: it clashes with that of %s (prefix, rename)",
                (*seat->view->config)->name, SLICE_ARGS(slice_head(item->key, 200)),
                member->entry.name, other->member->entry.name);
}

void merge_write(Buffer *out, const View *v, ListKind kind) {
    size_t start = out->size;

    SEATS_FOREACH(seat, v) {
        const Listing *listing = seat->listings[kind];
        bool has_rival = listing && may_have_rival(seat, kind);

        for (size_t i = 0; listing && i < listing->n_items; i++) {
            const Item *item = &listing->items[i];

            if (!merge_allows(v, kind, item->key))
                continue;
            if (has_rival && !is_own(seat, kind, item)) {
                report_clash(seat, kind, item);
                continue;
            }
            buffer_append(out, out->size > start ? SLICE(",") : SLICE_NONE);
            buffer_append(out, item->text);
        }
    }
}

typedef struct Search {
    const View *view;
    Buffer *out;
    size_t n_found, limit;
} Search;

/* Some tools of an MCP App are only for its widget. */
static bool is_for_model(Slice tool) {
    Slice visibility = json_find(json_find(json_find(tool, "_meta"), "ui"), "visibility");

    return !json_is_array(visibility) || json_array_has(visibility, SLICE("model"));
}

/* The index also has other people's lists. */
static bool take_if_offered(void *userdata, uint64_t list, size_t place) {
    Search *s = userdata;

    SEATS_FOREACH(seat, s->view) {
        const Listing *listing = seat->listings[LIST_TOOLS];
        const Item *item = listing && listing->serial == list ? &listing->items[place] : NULL;

        if (!item || !merge_allows(s->view, LIST_TOOLS, item->key) ||
            !is_own(seat, LIST_TOOLS, item) || !is_for_model(item->text))
            continue;
        buffer_append(s->out, s->n_found++ > 0 ? SLICE(",") : SLICE_NONE);
        buffer_append(s->out, item->text);
    }
    return s->n_found < s->limit;
}

int merge_search(Buffer *out, const View *v, Slice query, size_t limit) {
    const Listings *listings = &v->views->listings;
    int r;

    SEATS_FOREACH(seat, v)
        if (seat->listings[LIST_TOOLS] && (r = listing_index(seat->listings[LIST_TOOLS])) < 0)
            return r;
    return listings->index ? search_index_query(listings->index, query, take_if_offered,
                                                &(Search){v, out, 0, limit})
                           : 0;
}
