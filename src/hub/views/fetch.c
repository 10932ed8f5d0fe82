#include "hub/views/fetch.h"

#include <errno.h>

#include "hub/views/member-session.h"
#include "lib/base/clock.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

/* A server need not announce list changes, so a list counts as current for at most this long. */
#define AGE_MAX (60 * SECOND)

/* A failure that takes longer has kept a client waiting in vain. */
#define QUICK_FAILURE (500 * MSEC)

/* How long a client waits for a relay that is overloaded, before it gets an error. */
#define OVERLOAD_WAIT (25 * SECOND)

/*
 * A fetch asks the member's pool with LINK_LIST, and the pool judges whether the server is slow. It
 * uses a session only if the client has one there, or the pool says that it takes one. Then the hub
 * judges that.
 */
typedef enum FetchRoute { ROUTE_UNDECIDED, ROUTE_POOL, ROUTE_SESSION } FetchRoute;

/* Whether the client still waits for the fetch. The fetch continues either way. */
typedef enum FetchWait {
    AWAITS_MEMBER,
    AWAITS_FALLBACK, /* the list that the pool has prefetched for no particular client */
    OVERDUE,
} FetchWait;

struct MemberFetch {
    MemberState *state;
    ListKind part;
    Freshness freshness;
    FetchRoute route;
    FetchWait wait;
    bool is_over; /* only its fallback is still to come */
    bool is_overloaded;
    usec_t began, asked;
    Timer timer;
    ViewWaiter waiter;
    MemberRequest request, fallback;
    unsigned attempt, n_lost_sessions;
    ListPages pages;
    Buffer cursor;
};

static const MemberRequestOps request_ops, fallback_ops;

static Views *views_of(const MemberFetch *f) {
    return f->state->view->views;
}

static void stop_awaiting(MemberFetch *f) {
    Views *views = views_of(f);

    views->n_awaited -= f->wait != OVERDUE;
    f->wait = OVERDUE;
    timer_stop(&f->timer);
    member_request_close(&f->fallback, false);
    view_wake(f->state->view);
    if (!list_empty(&views->turns))
        task_run_this_turn(&views->next_turn);
}

static void fetch_free(MemberFetch *f) {
    stop_awaiting(f);
    f->state->fetches[f->part] = NULL;
    list_remove(&f->waiter.node);
    member_request_close(&f->request, false);
    list_pages_clear(&f->pages);
    buffer_clear(&f->cursor);
    free(f);
}

/* Takes over the reference to `listing`, which may be NULL. */
static void set_listing(MemberState *state, ListKind part, Listing *listing) {
    Listing *old = state->listings[part];
    bool differs =
        old != listing && ((old && old->n_items > 0) || (listing && listing->n_items > 0));

    state->listings[part] = listing;
    listing_unref(&old);
    if (differs)
        view_notify_change(state->view, state->view->given & LIST_BIT(part));
}

static void fetch_fail(MemberFetch *f, const char *why) {
    MemberState *state = f->state;
    unsigned bit = LIST_BIT(f->part);

    if (!(state->failed & bit) && !(state->failed & LIST_BIT(PART_INIT_RESULT)))
        log_limited("%s is left out of a list for %.*s: %s", state->member->entry.name,
                    SLICE_ARGS(state->view->caller.user), why);
    if (f->route == ROUTE_SESSION && clock_now() - f->began > QUICK_FAILURE &&
        !state->listings[f->part])
        state->member->slow_parts |= bit;
    state->failed |= bit;
    state->late &= ~bit;
    state->current &= ~bit;
    set_listing(state, f->part, NULL);
    view_retry_later(state->view);
    fetch_free(f);
}

static void fetch_succeed(MemberFetch *f) {
    MemberState *state = f->state;
    View *v = state->view;
    unsigned bit = LIST_BIT(f->part);

    /* A cached answer is fast even if the server is slow to start, so it proves nothing. */
    if (f->route == ROUTE_SESSION && clock_now() - f->began < FETCH_FULL_WAIT)
        state->member->slow_parts &= ~bit;
    /* Skip the lists that the client has: it is notified when their own fetches complete. */
    if (f->part == PART_INIT_RESULT && ((state->failed | state->late) & bit))
        view_notify_change(v, lists_offered(member_state_capabilities(state)) &
                                  ~(v->given | v->being_listed));
    state->failed &= ~bit;
    state->late &= ~bit;
    state->overloaded &= ~bit;
    state->fetched[f->part] = clock_now();
    fetch_free(f);
}

/* Takes over the reference. NULL means that memory has run out. */
static void fetch_take(MemberFetch *f, Listing *listing) {
    if (!listing) {
        fetch_fail(f, strerror(ENOMEM));
        return;
    }
    set_listing(f->state, f->part, listing);
    fetch_succeed(f);
}

/* The client goes on with what there is. Under overload, nothing is an error, not an empty list. */
static void fetch_go_without(MemberFetch *f) {
    MemberState *state = f->state;

    state->late |= LIST_BIT(f->part);
    if (f->is_overloaded && !state->listings[f->part])
        state->overloaded |= LIST_BIT(f->part);
    if (!f->is_over) {
        stop_awaiting(f);
        return;
    }
    state->current &= ~LIST_BIT(f->part);
    view_retry_later(state->view);
    fetch_free(f);
}

static bool fetch_ask(MemberFetch *f, MemberRequest *r, LinkOperation operation, uint16_t flags) {
    AUTO_BUFFER Buffer text = {0}, headers = {0};
    const View *v = f->state->view;
    HubMember *member = f->state->member;

    if (f->part == PART_INIT_RESULT)
        view_write_initialize(&text, v);
    else
        view_write_request(&text, v, list_names[f->part].method,
                           r == &f->request && f->cursor.size > 0 ? buffer_slice(&f->cursor)
                                                                  : SLICE_NONE);
    if (text.failed)
        return false;

    Rope body = rope_of(buffer_slice(&text), NULL);
    MemberRequestSpec spec = {operation, flags, .body = &body};
    if (operation == LINK_LIST && v->kind == VIEW_SESSION)
        spec.open.handshake = slice_of(v->handshake);
    if (operation == LINK_LIST)
        spec.open.known_tags = known_lists_tags(&v->views->known, member, f->part);
    member_state_prepare(f->state, &spec, &headers);
    member_request_open(r, r == &f->request ? &request_ops : &fallback_ops, member, NULL, &spec);
    f->asked = clock_now();
    return true;
}

/* A client that lists only once is better off with the default cached list than with nothing. */
static void fetch_look_for_fallback(MemberFetch *f) {
    if (f->wait == AWAITS_FALLBACK)
        return;
    if (f->wait == OVERDUE || f->state->listings[f->part] ||
        member_readiness(f->state->member) != MEMBER_READY ||
        !fetch_ask(f, &f->fallback, LINK_LIST, LINK_ANY_PROFILE)) {
        fetch_go_without(f);
        return;
    }
    f->wait = AWAITS_FALLBACK;
    timer_start(&f->timer, &views_of(f)->short_waits);
}

/* The member is there, but its list cannot be had now. */
static void fetch_postpone(MemberFetch *f, const char *overload) {
    if (overload)
        log_limited("%s cannot be listed now: %s", f->state->member->entry.name, overload);
    member_request_close(&f->request, false);
    list_remove(&f->waiter.node);
    f->is_over = true;
    f->is_overloaded = overload;
    fetch_look_for_fallback(f);
}

static void fetch_send(MemberFetch *f, LinkOperation operation, uint16_t flags) {
    /* Set before sending, so that a change announced during the fetch clears it again. */
    if (f->cursor.size == 0)
        f->state->current |= LIST_BIT(f->part);
    if (!fetch_ask(f, &f->request, operation, flags))
        fetch_fail(f, strerror(ENOMEM));
}

static Listing *listing_of_items(const MemberFetch *f, Slice items) {
    return listing_get(&views_of(f)->listings, f->state->member, f->part, items);
}

/* Returns true if the list must still be requested, and false if the fetch waits or has ended. */
static bool fetch_follow_init_result(MemberFetch *f) {
    MemberState *state = f->state;

    if (state->fetches[PART_INIT_RESULT]) {
        view_wait(state->view, &f->waiter);
    } else if (state->failed & LIST_BIT(PART_INIT_RESULT)) {
        fetch_fail(f, "it has not answered the handshake");
    } else if (state->listings[PART_INIT_RESULT] && !(state->late & LIST_BIT(PART_INIT_RESULT)) &&
               !(lists_offered(member_state_capabilities(state)) & LIST_BIT(f->part))) {
        state->current |= LIST_BIT(f->part);
        fetch_take(f, listing_of_items(f, SLICE_NONE));
    } else
        return true;
    return false;
}

static void fetch_advance_in_session(MemberFetch *f) {
    MemberState *state = f->state;
    View *v = state->view;
    const char *why;

    if (f->freshness == FETCH_TO_COMPARE) {
        state->current &= ~LIST_BIT(f->part);
        view_notify_change(v, LIST_BIT(f->part) & v->given);
        fetch_free(f);
        return;
    }
    switch (member_state_open(state, 0, &f->attempt, &why)) {
    case MEMBER_OPEN_REFUSED:
    case MEMBER_OPEN_FAILED:
        fetch_fail(f, why);
        break;
    case MEMBER_OPEN_BUSY:
        fetch_postpone(f, why);
        break;
    case MEMBER_OPEN_WAITS:
        view_wait(v, &f->waiter);
        break;
    case MEMBER_OPEN_DONE:
        /* An open session has had its handshake, though perhaps with an earlier hub process. */
        if (f->part == PART_INIT_RESULT && v->kind != VIEW_STATELESS) {
            state->current |= LIST_BIT(PART_INIT_RESULT);
            fetch_succeed(f);
        } else
            fetch_send(f, v->kind == VIEW_STATELESS ? LINK_STATELESS_POST : LINK_MCP_POST, 0);
        break;
    }
}

/* The server's time starts now. */
static void fetch_use_session(MemberFetch *f) {
    const HubMember *member = f->state->member;
    bool is_slow = member->is_silent || (member->slow_parts & LIST_BIT(f->part));

    f->route = ROUTE_SESSION;
    if (f->wait == AWAITS_MEMBER)
        timer_start(&f->timer, is_slow ? &views_of(f)->short_waits : &views_of(f)->full_waits);
}

static void fetch_advance(MemberFetch *f, uint16_t flags) {
    MemberState *state = f->state;
    MemberReadiness readiness = member_readiness(state->member);

    if (f->part != PART_INIT_RESULT && !fetch_follow_init_result(f))
        return;
    if (f->route == ROUTE_UNDECIDED && f->part != PART_INIT_RESULT &&
        state->session.state != SESSION_NONE)
        fetch_use_session(f);
    else if (f->route == ROUTE_UNDECIDED)
        f->route = ROUTE_POOL;
    if (f->route == ROUTE_SESSION)
        fetch_advance_in_session(f);
    else if (readiness == MEMBER_READY)
        fetch_send(f, LINK_LIST, flags);
    else if (readiness == MEMBER_SOON)
        view_wait(state->view, &f->waiter);
    else
        fetch_fail(f, MEMBER_UNREACHABLE_CAUSE);
}

static void fetch_on_wake(ViewWaiter *w) {
    fetch_advance(CONTAINER_OF(w, MemberFetch, waiter), 0);
}

static void fetch_reset(MemberFetch *f) {
    list_pages_clear(&f->pages);
    buffer_clear(&f->cursor);
    f->route = ROUTE_UNDECIDED;
    f->attempt = 0;
}

static void fetch_take_page(MemberFetch *f, Slice result) {
    Slice cursor;
    int r = list_pages_add(&f->pages, f->part, result, &cursor);

    if (r == -E2BIG)
        log_limited("%s: its %s are cut short: there are too many, or its cursors run in a circle",
                    f->state->member->entry.name, list_names[f->part].key);
    buffer_reset(&f->cursor);
    buffer_append(&f->cursor, cursor);

    if ((r < 0 && r != -E2BIG) || f->cursor.failed) {
        fetch_fail(f, r == -EBADMSG ? "its answer holds no list" : strerror(ENOMEM));
    } else if (cursor.data) {
        fetch_advance(f, 0);
    } else if (!(f->state->current & LIST_BIT(f->part)) && f->wait == AWAITS_MEMBER) {
        fetch_reset(f);
        fetch_advance(f, 0);
    } else
        fetch_take(f, listing_of_items(f, buffer_slice(&f->pages.items)));
}

/* For a whole result, as a pool gives it. `reply` is NULL if the pool has sent only the tag. */
static Listing *listing_of_reply(const MemberFetch *f, const Message *reply, ListTag tag) {
    Slice result = reply ? message_get(reply, FIELD_RESULT) : SLICE_NONE;
    HubMember *member = f->state->member;
    Views *views = views_of(f);
    Listing *l = tag != 0 ? known_lists_find(&views->known, member, f->part, tag) : NULL;

    if (l || !reply)
        return l;
    l = f->part == PART_INIT_RESULT
            ? listing_get_init_result(&views->listings, result)
            : listing_of_items(
                  f, slice_trim(jtext_items(jtext_find(result, list_names[f->part].key))));
    if (l && tag != 0)
        known_lists_add(&views->known, member, f->part, tag, l);
    return l;
}

static void request_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    MemberFetch *f = CONTAINER_OF(r, MemberFetch, request);
    bool has_no_such_list =
        f->part != PART_INIT_RESULT && jsonrpc_error_code(m) == JSONRPC_METHOD_NOT_FOUND;

    f->state->member->is_silent = false;
    if (!is_reply)
        return;
    if (!message_has(m, FIELD_RESULT) && !has_no_such_list) {
        AUTO_FREE char *why = reply_explain(m, "it has answered with an error");

        fetch_fail(f, why ?: strerror(ENOMEM));
    } else if (f->route == ROUTE_POOL || f->part == PART_INIT_RESULT || has_no_such_list) {
        fetch_take(f, listing_of_reply(f, m, r->tag));
    } else
        fetch_take_page(f, message_get(m, FIELD_RESULT));
}

static void pool_on_ended(MemberFetch *f, LinkOutcome outcome, const char *cause) {
    Listing *known = outcome == LINK_DONE ? listing_of_reply(f, NULL, f->request.tag) : NULL;
    bool has_time = clock_now() - f->began < OVERLOAD_WAIT;

    if (known) {
        fetch_take(f, known);
    } else if ((outcome == LINK_DONE || outcome == LINK_ASK_AGAIN) && has_time) {
        fetch_advance(f, LINK_HAS_WAITED);
    } else if (outcome == LINK_DONE || outcome == LINK_ASK_AGAIN) {
        fetch_postpone(f, "its process has had no turn to start");
    } else if (outcome == LINK_SERVER_LATE) {
        fetch_postpone(f, NULL);
    } else if (outcome == LINK_GONE) {
        fetch_use_session(f);
        fetch_advance(f, 0);
    } else
        fetch_fail(f, cause);
}

static void request_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    MemberFetch *f = CONTAINER_OF(r, MemberFetch, request);
    MemberState *state = f->state;

    state->member->is_silent = false;
    /* Its pool has gone, and may be on its way back. */
    if (outcome == LINK_UNAVAILABLE &&
        !(state->member->link && pool_link_is_up(state->member->link))) {
        fetch_reset(f);
        view_wait(state->view, &f->waiter);
    } else if (outcome == LINK_UNAVAILABLE || outcome == LINK_RATE_LIMITED) {
        fetch_postpone(f, cause);
    } else if (f->route == ROUTE_POOL) {
        pool_on_ended(f, outcome, cause);
    } else if (outcome == LINK_NOT_FOUND && state->view->kind == VIEW_SESSION &&
               f->n_lost_sessions++ == 0) {
        member_state_lose_session(state);
        fetch_reset(f);
        fetch_advance(f, 0);
    } else
        fetch_fail(f, cause);
}

static const MemberRequestOps request_ops = {request_on_message, request_on_ended};

/* Takes over the reference, which may be NULL. */
static void fetch_take_fallback(MemberFetch *f, Listing *listing) {
    if (listing)
        set_listing(f->state, f->part, listing);
    if (f->route == ROUTE_SESSION && !f->is_overloaded)
        f->state->member->slow_parts |= LIST_BIT(f->part);
    fetch_go_without(f);
}

static void fallback_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    MemberFetch *f = CONTAINER_OF(r, MemberFetch, fallback);

    if (is_reply)
        fetch_take_fallback(f, listing_of_reply(f, m, r->tag));
}

static void fallback_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    MemberFetch *f = CONTAINER_OF(r, MemberFetch, fallback);
    Listing *known = outcome == LINK_DONE ? listing_of_reply(f, NULL, r->tag) : NULL;

    /* The session is slow because its process has not had its turn yet. */
    if (outcome == LINK_UNAVAILABLE && !f->is_over && clock_now() - f->began < OVERLOAD_WAIT) {
        f->wait = AWAITS_MEMBER;
        timer_start(&f->timer, &views_of(f)->full_waits);
        return;
    }
    f->is_overloaded |= outcome == LINK_UNAVAILABLE || (outcome == LINK_DONE && !known);
    fetch_take_fallback(f, known);
}

static const MemberRequestOps fallback_ops = {fallback_on_message, fallback_on_ended};

/* Only its first client waits long for a pool that hangs. */
static bool pool_is_silent(const MemberFetch *f) {
    const HubMember *member = f->state->member;
    usec_t time = member->is_silent ? FETCH_SHORT_WAIT : FETCH_FULL_WAIT;

    return !member->link ||
           (clock_now() - f->asked >= time && pool_link_is_silent_for(member->link, time));
}

void fetch_on_timeout(Timer *timer) {
    MemberFetch *f = CONTAINER_OF(timer, MemberFetch, timer);
    const MemberFetch *init = f->state->fetches[PART_INIT_RESULT];
    bool is_servers_turn =
        f->route == ROUTE_UNDECIDED
            ? init && init != f && init->wait == OVERDUE
            : f->route == ROUTE_SESSION && member_readiness(f->state->member) == MEMBER_READY;

    if (f->wait == AWAITS_MEMBER && is_servers_turn && !f->state->member->is_silent) {
        fetch_look_for_fallback(f);
    } else if ((f->route != ROUTE_UNDECIDED || f->wait == AWAITS_FALLBACK || is_servers_turn) &&
               pool_is_silent(f)) {
        f->state->member->is_silent = true;
        fetch_go_without(f);
    } else if (clock_now() - f->began >= OVERLOAD_WAIT + FETCH_FULL_WAIT) {
        f->is_overloaded = true;
        fetch_go_without(f);
    } else
        timer_start(timer, &views_of(f)->short_waits);
}

static void fetch_begin(MemberState *state, ListKind part, Freshness freshness) {
    Views *views = state->view->views;
    MemberFetch *f = state->fetches[part];

    if (f) {
        if (freshness != FETCH_TO_COMPARE)
            f->freshness = freshness;
        return;
    }
    if (!(f = state->fetches[part] = malloc(sizeof *f))) {
        state->overloaded |= state->listings[part] ? 0 : LIST_BIT(part);
        return;
    }
    *f = (MemberFetch){.state = state,
                       .part = part,
                       .began = clock_now(),
                       .asked = clock_now(),
                       .freshness = freshness};
    state->overloaded &= ~LIST_BIT(part);
    views->n_awaited++;
    waiter_init(&f->waiter, fetch_on_wake);
    timer_init(&f->timer);
    timer_start(&f->timer, &views->short_waits);
    fetch_advance(f, 0);
}

static bool is_outdated(const MemberState *state, ListKind part) {
    return !(state->current & LIST_BIT(part)) ||
           (part != PART_INIT_RESULT && clock_now() - state->fetched[part] > AGE_MAX);
}

void member_state_fetch(MemberState *state, unsigned parts, Freshness freshness) {
    unsigned wanted = 0;

    for (ListKind part = 0; part < PARTS; part++)
        if ((parts & LIST_BIT(part)) &&
            (freshness != FETCH_IF_OUTDATED || is_outdated(state, part)))
            wanted |= LIST_BIT(part);

    /* The initialize result tells which lists the member has. */
    if ((wanted & LIST_BIT(PART_INIT_RESULT)) ||
        (wanted != 0 && is_outdated(state, PART_INIT_RESULT)))
        fetch_begin(state, PART_INIT_RESULT, freshness);
    LISTS_FOREACH(kind, wanted)
        fetch_begin(state, kind, freshness);
}

bool member_state_is_awaited(const MemberState *state, unsigned parts) {
    for (ListKind part = 0; part < PARTS; part++)
        if ((parts & LIST_BIT(part)) && state->fetches[part] &&
            state->fetches[part]->wait != OVERDUE)
            return true;
    return false;
}

void member_state_forget_parts(MemberState *state) {
    for (ListKind part = 0; part < PARTS; part++) {
        if (state->fetches[part])
            fetch_free(state->fetches[part]);
        listing_unref(&state->listings[part]);
    }
    state->current = state->failed = state->late = state->overloaded = state->unchecked = 0;
}
