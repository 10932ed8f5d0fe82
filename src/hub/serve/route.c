/*
 * Finds the member that a name, a URI or a task id belongs to. If its prefix or tag does not tell,
 * the members' lists decide, and the call waits for those.
 */
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "hub/views/merge.h"
#include "lib/base/text.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"

void target_clear(RouteTarget *target) {
    buffer_clear(&target->own);
}

MemberState *route_to_sole_member(const View *v) {
    MemberState *first = view_next_member(v, NULL);

    return first && !view_next_member(v, first) ? first : NULL;
}

/* Returns the only member whose prefix matches `name`, or NULL. */
static MemberState *find_sole_candidate(const View *v, Slice name) {
    MemberState *found = NULL;

    MEMBER_STATES_FOREACH(state, v) {
        if (!slice_starts_with(name, slice_of(state->member->naming.name_prefix)))
            continue;
        if (found)
            return NULL;
        found = state;
    }
    return found;
}

static Routing route_to_own_name(MemberState *state, const char *own, RouteTarget *target) {
    if (!own)
        return ROUTED_NOWHERE;
    target->state = state;
    jwrite_string(&target->own, own);
    return ROUTED;
}

static Routing route_to_item(const View *v, ListKind kind, MemberState *state,
                             const ListingItem *item, RouteTarget *target) {
    if (!merge_allows(v, kind, item->key))
        return ROUTED_NOWHERE;
    target->state = state;
    target->item = item;
    buffer_append(&target->own, item->own);
    return ROUTED;
}

/*
 * A widget calls its server's tools by their unprefixed names. If several members have such a tool,
 * the member whose widget was read last gets the call.
 */
static Routing route_for_widget(const View *v, Slice name, RouteTarget *target) {
    const ListingItem *found = NULL;
    MemberState *owner = NULL;
    size_t n = 0;

    MEMBER_STATES_FOREACH(state, v) {
        const Listing *tools = state->listings[LIST_TOOLS];
        const ListingItem *item = tools && tools->has_apps ? listing_find_own(tools, name) : NULL;

        if (item && state == v->last_app)
            return route_to_item(v, LIST_TOOLS, state, item, target);
        if (item && n++ == 0) {
            owner = state;
            found = item;
        }
    }
    return n == 1 ? route_to_item(v, LIST_TOOLS, owner, found, target) : ROUTED_NOWHERE;
}

Routing route_name(HubCall *call, ListKind kind, Slice value, bool needs_item,
                   RouteTarget *target) {
    AUTO_FREE char *text = jtext_string_dup(value);
    const View *v = hub_call_view(call);
    Slice name = slice_of(text);
    MemberState *sole = text ? find_sole_candidate(v, name) : NULL, *state;
    /* A member may accept unlisted aliases of a tool, which would bypass the hub's `tools`. */
    const char *stripped = sole && *v->config && !merge_restricts(v, kind)
                               ? naming_strip(&sole->member->naming, name).data
                               : NULL;
    const ListingItem *item;
    bool clashes;

    if (!text)
        return ROUTED_NOWHERE;
    /* Skip the lists: the member knows its names, and its policy and audit must see the call. */
    if (stripped && !needs_item && !name_may_be_hashed(name) &&
        (*sole->member->naming.prefix || route_to_sole_member(v)))
        return route_to_own_name(sole, stripped, target);

    if (!hub_call_await(call, LIST_BIT(kind), FETCH_IF_OUTDATED))
        return ROUTING_WAITS;
    if ((state = merge_find(v, kind, name, &item, &clashes)))
        return route_to_item(v, kind, state, item, target);
    if (clashes || needs_item)
        return ROUTED_NOWHERE;
    if (kind == LIST_TOOLS && route_for_widget(v, name, target) == ROUTED)
        return ROUTED;
    return route_to_own_name(sole, stripped, target);
}

static Routing route_by_tag(const View *v, TagKind kind, Slice value, RouteTarget *target) {
    CLEANUP(untagged_clear) Untagged u = {0};
    MemberState *state = untag(kind, value, &u) ? view_find_member_by_tag(v, u.tag) : NULL;

    if (!state || (kind == TAG_URI && !*state->member->naming.prefix))
        return ROUTED_NOWHERE;
    target->state = state;
    buffer_append(&target->own, buffer_slice(&u.value));
    target->form = u.is_segment ? URI_IN_SEGMENT : URI_TAGGED;
    return ROUTED;
}

Routing route_task(const HubCall *call, Slice id, RouteTarget *target) {
    return route_by_tag(hub_call_view(call), TAG_TASK, id, target);
}

/* Rates how well a member's lists match an untagged URI. Returns 0 if they do not match at all. */
static size_t rate_plain_uri(const MemberState *state, Slice uri) {
    const Listing *templates = state->listings[LIST_TEMPLATES];
    size_t best = 0;

    if (listing_find_own(state->listings[LIST_RESOURCES], uri) || listing_find_own(templates, uri))
        return SIZE_MAX;
    for (size_t i = 0; templates && i < templates->n_items; i++) {
        AUTO_FREE char *template = jtext_string_dup(templates->items[i].own);
        Slice fixed = {template, template ? strcspn(template, "{") : 0};

        if (template && slice_starts_with(uri, fixed))
            best = MAX(best, fixed.size + 2);
    }
    /* A member with no prefix may own an unlisted URI, since links in its results are untagged. */
    if (best == 0 && !*state->member->naming.prefix &&
        lists_offered(member_state_capabilities(state)) & LIST_BIT(LIST_RESOURCES))
        return 1;
    return best;
}

static MemberState *find_owner_of_plain_uri(const View *v, Slice uri) {
    MemberState *best = NULL;
    size_t best_rating = 0;

    MEMBER_STATES_FOREACH(state, v) {
        size_t rating = rate_plain_uri(state, uri);

        if (rating >= best_rating)
            best = rating > best_rating ? state : NULL;
        best_rating = MAX(best_rating, rating);
    }
    return best;
}

Routing route_uri(HubCall *call, Slice value, RouteTarget *target) {
    AUTO_FREE char *uri = jtext_string_dup(value);
    const View *v = hub_call_view(call);
    const ListingItem *item;
    bool clashes = false;

    if (!uri || route_by_tag(v, TAG_URI, value, target) == ROUTED)
        return uri ? ROUTED : ROUTED_NOWHERE;

    target->state = route_to_sole_member(v);
    if (!target->state && !hub_call_await(call, LIST_BIT(LIST_RESOURCES) | LIST_BIT(LIST_TEMPLATES),
                                          FETCH_IF_OUTDATED))
        return ROUTING_WAITS;
    target->state = target->state ?: merge_find(v, LIST_RESOURCES, slice_of(uri), &item, &clashes);
    if (!target->state && !clashes)
        target->state = find_owner_of_plain_uri(v, slice_of(uri));
    target->form = URI_PLAIN;
    buffer_append(&target->own, value);
    return target->state ? ROUTED : ROUTED_NOWHERE;
}
