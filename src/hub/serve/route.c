/*
 * Finds the member that a name, a URI or a task's id belongs to. Where that cannot be read off it,
 * the members' lists decide, and the call waits for those.
 */
#include "base/json.h"
#include "base/text.h"
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "hub/views/merge.h"
#include "protocol/json/json-text.h"

void target_clear(Target *target) {
    buffer_clear(&target->own);
}

Seat *route_to_sole_member(const View *v) {
    Seat *first = view_next_seat(v, NULL);

    return first && !view_next_seat(v, first) ? first : NULL;
}

/* The only member whose names begin like that, or NULL. */
static Seat *find_sole_candidate(const View *v, Slice name) {
    Seat *found = NULL;

    SEATS_FOREACH(seat, v) {
        if (!slice_starts_with(name, slice_of(seat->member->naming.lead)))
            continue;
        if (found)
            return NULL;
        found = seat;
    }
    return found;
}

static Routing route_to_own_name(Seat *seat, const char *own, Target *target) {
    if (!own)
        return ROUTED_NOWHERE;
    target->seat = seat;
    if (strpbrk(own, "\"\\") || !text_is_printable(slice_of(own)))
        json_write_string(&target->own, own);
    else
        buffer_printf(&target->own, "\"%s\"", own);
    return ROUTED;
}

static Routing route_to_item(const View *v, ListKind kind, Seat *seat, const Item *item,
                             Target *target) {
    if (!merge_allows(v, kind, item->key))
        return ROUTED_NOWHERE;
    target->seat = seat;
    target->item = item;
    buffer_append(&target->own, item->own);
    return ROUTED;
}

/* A widget calls its server's tools by their own names. Of several such, the last one shown is
 * meant. */
static Routing route_for_widget(const View *v, Slice name, Target *target) {
    const Item *found = NULL;
    Seat *owner = NULL;
    size_t n = 0;

    SEATS_FOREACH(seat, v) {
        const Listing *tools = seat->listings[LIST_TOOLS];
        const Item *item = tools && tools->has_apps ? listing_find_own(tools, name) : NULL;

        if (item && seat == v->last_app)
            return route_to_item(v, LIST_TOOLS, seat, item, target);
        if (item && n++ == 0) {
            owner = seat;
            found = item;
        }
    }
    return n == 1 ? route_to_item(v, LIST_TOOLS, owner, found, target) : ROUTED_NOWHERE;
}

Routing route_name(HubCall *call, ListKind kind, Slice value, bool needs_item, Target *target) {
    AUTO_FREE char *text = json_string_dup(value);
    const View *v = hub_call_view(call);
    Slice name = slice_of(text);
    Seat *sole = text ? find_sole_candidate(v, name) : NULL, *seat;
    /* A member may know a tool by more names than it lists, which the hub's policy cannot judge. */
    const char *stripped = sole && *v->config && !merge_restricts(v, kind)
                               ? naming_strip(&sole->member->naming, name).data
                               : NULL;
    const Item *item;
    bool clashes;

    if (!text)
        return ROUTED_NOWHERE;
    /* The member knows best whether it has it, and its policy and audit are to see the call. */
    if (stripped && !needs_item && !name_may_be_hashed(name) &&
        (*sole->member->naming.prefix || route_to_sole_member(v)))
        return route_to_own_name(sole, stripped, target);

    if (!hub_call_await(call, LIST_BIT(kind), FETCH_IF_OUTDATED))
        return ROUTING_WAITS;
    if ((seat = merge_find(v, kind, name, &item, &clashes)))
        return route_to_item(v, kind, seat, item, target);
    if (clashes || needs_item)
        return ROUTED_NOWHERE;
    if (kind == LIST_TOOLS && route_for_widget(v, name, target) == ROUTED)
        return ROUTED;
    return route_to_own_name(sole, stripped, target);
}

static Routing route_by_tag(const View *v, TagKind kind, Slice value, Target *target) {
    CLEANUP(untagged_clear) Untagged u = {0};
    Seat *seat = untag(kind, value, &u) ? view_find_seat_by_tag(v, u.tag) : NULL;

    if (!seat || (kind == TAG_URI && !*seat->member->naming.prefix))
        return ROUTED_NOWHERE;
    target->seat = seat;
    buffer_append(&target->own, buffer_slice(&u.value));
    target->form = u.is_segment ? URI_IN_SEGMENT : URI_TAGGED;
    return ROUTED;
}

Routing route_task(const HubCall *call, Slice id, Target *target) {
    return route_by_tag(hub_call_view(call), TAG_TASK, id, target);
}

/* How well a member's lists account for a URI as the member itself writes it; 0 if not at all. */
static size_t rate_plain_uri(const Seat *seat, Slice uri) {
    const Listing *templates = seat->listings[LIST_TEMPLATES];
    size_t best = 0;

    if (listing_find_own(seat->listings[LIST_RESOURCES], uri) || listing_find_own(templates, uri))
        return SIZE_MAX;
    for (size_t i = 0; templates && i < templates->n_items; i++) {
        AUTO_FREE char *template = json_string_dup(templates->items[i].own);
        Slice fixed = {template, template ? strcspn(template, "{") : 0};

        if (template && slice_starts_with(uri, fixed))
            best = MAX(best, fixed.size + 2);
    }
    /* A link in one of its results has no tag either. */
    if (best == 0 && !*seat->member->naming.prefix &&
        lists_offered(json_find(slice_of(seat->greeting), "capabilities")) &
            LIST_BIT(LIST_RESOURCES))
        return 1;
    return best;
}

static Seat *find_owner_of_plain_uri(const View *v, Slice uri) {
    Seat *best = NULL;
    size_t best_rating = 0;

    SEATS_FOREACH(seat, v) {
        size_t rating = rate_plain_uri(seat, uri);

        if (rating >= best_rating)
            best = rating > best_rating ? seat : NULL;
        best_rating = MAX(best_rating, rating);
    }
    return best;
}

Routing route_uri(HubCall *call, Slice value, Target *target) {
    AUTO_FREE char *uri = json_string_dup(value);
    const View *v = hub_call_view(call);
    const Item *item;
    bool clashes = false;

    if (!uri || route_by_tag(v, TAG_URI, value, target) == ROUTED)
        return uri ? ROUTED : ROUTED_NOWHERE;

    target->seat = route_to_sole_member(v);
    if (!target->seat && !hub_call_await(call, LIST_BIT(LIST_RESOURCES) | LIST_BIT(LIST_TEMPLATES),
                                         FETCH_IF_OUTDATED))
        return ROUTING_WAITS;
    target->seat = target->seat ?: merge_find(v, LIST_RESOURCES, slice_of(uri), &item, &clashes);
    if (!target->seat && !clashes)
        target->seat = find_owner_of_plain_uri(v, slice_of(uri));
    target->form = URI_PLAIN;
    buffer_append(&target->own, value);
    return target->seat ? ROUTED : ROUTED_NOWHERE;
}
