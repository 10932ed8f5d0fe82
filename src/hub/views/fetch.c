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

/*
 * The progress of a fetch. Of all fetches that miss the same entry of the list cache, one is the
 * leader, and causes a process to start. The followers wait for it, and then ask the cache again.
 */
typedef enum FetchStage {
    FETCH_BEFORE_CACHE,
    FETCH_AT_CACHE,
    FETCH_BEFORE_CACHE_AGAIN, /* its leader has finished */
    FETCH_AT_CACHE_AGAIN,
    FETCH_PAST_CACHE,
} FetchStage;

/* Whether the client still waits for the fetch. The fetch continues either way. */
typedef enum FetchWait {
    AWAITS_MEMBER,
    AWAITS_FALLBACK,  /* the list that the pool has prefetched for no particular client */
    OVERDUE,          /* the client has continued without this member's own answer */
    OVERDUE_WITH_OLD, /* the client has continued with this member's previous answer */
} FetchWait;

struct MemberFetch {
    MemberState *state;
    ListKind part;
    Freshness freshness;
    FetchStage stage;
    FetchWait wait;
    usec_t began;
    Timer timer;
    ViewWaiter waiter;
    MemberRequest request, fallback;
    unsigned attempt, n_lost_sessions;
    ListPages pages;
    Buffer cursor;
    TableEntry leader;
    List followers;
};

static bool is_at_cache(const MemberFetch *f) {
    return f->stage == FETCH_AT_CACHE || f->stage == FETCH_AT_CACHE_AGAIN;
}

static const MemberRequestOps request_ops;

/* Unless the leader `has_finished`, one of the followers becomes the leader. */
static void release_followers(MemberFetch *f, bool has_finished) {
    table_remove(&f->state->view->views->leaders, &f->leader);
    LIST_FOREACH(MemberFetch, follower, &f->followers, waiter.node) {
        follower->stage = has_finished ? FETCH_BEFORE_CACHE_AGAIN : FETCH_BEFORE_CACHE;
        view_wait(follower->state->view, &follower->waiter);
        view_wake(follower->state->view);
    }
}

static void fetch_free(MemberFetch *f) {
    release_followers(f, false);
    f->state->fetches[f->part] = NULL;
    timer_stop(&f->timer);
    list_remove(&f->waiter.node);
    member_request_close(&f->request, false);
    member_request_close(&f->fallback, false);
    list_pages_clear(&f->pages);
    buffer_clear(&f->cursor);
    view_wake(f->state->view);
    free(f);
}

static bool has_part(const MemberState *state, ListKind part) {
    return part == PART_INIT_RESULT ? state->init_result != NULL : state->listings[part] != NULL;
}

/* Takes over the reference to `listing`, which may be NULL. */
static void set_listing(MemberState *state, ListKind kind, Listing *listing) {
    Listing *old = state->listings[kind];
    bool differs =
        old != listing && ((old && old->n_items > 0) || (listing && listing->n_items > 0));

    state->listings[kind] = listing;
    listing_unref(&old);
    if (differs)
        view_notify_change(state->view, state->view->given & LIST_BIT(kind));
}

static void fetch_fail(MemberFetch *f, const char *why) {
    MemberState *state = f->state;
    unsigned bit = LIST_BIT(f->part);

    if (!(state->failed & bit) && !(state->failed & LIST_BIT(PART_INIT_RESULT)))
        log_limited("%s is left out of a list for %.*s: %s", state->member->entry.name,
                    SLICE_ARGS(state->view->caller.user), why);
    if (clock_now() - f->began > QUICK_FAILURE && !has_part(state, f->part))
        state->member->slow_parts |= bit;
    state->failed |= bit;
    state->current &= ~bit;
    if (f->part == PART_INIT_RESULT)
        free(TAKE_PTR(state->init_result));
    else
        set_listing(state, f->part, NULL);
    view_retry_later(state->view);
    release_followers(f, true);
    fetch_free(f);
}

static void fetch_succeed(MemberFetch *f) {
    MemberState *state = f->state;
    View *v = state->view;
    unsigned bit = LIST_BIT(f->part);

    /* A cached answer is fast even if the server is slow to start, so it proves nothing. */
    if (!is_at_cache(f) && clock_now() - f->began < FETCH_FULL_WAIT)
        state->member->slow_parts &= ~bit;
    /* Skip the lists that the client has: it is notified when their own fetches complete. */
    if (f->part == PART_INIT_RESULT &&
        (f->wait == AWAITS_FALLBACK || f->wait == OVERDUE || (state->failed & bit)))
        view_notify_change(v,
                           lists_offered(jtext_find(slice_of(state->init_result), "capabilities")) &
                               ~(v->given | v->being_listed));
    state->failed &= ~bit;
    state->fetched[f->part] = clock_now();
    release_followers(f, true);
    fetch_free(f);
}

static void fetch_take_items(MemberFetch *f, Slice items) {
    MemberState *state = f->state;
    Listing *listing = listing_get(&state->view->views->listings, state->member, f->part, items);

    if (!listing) {
        fetch_fail(f, strerror(ENOMEM));
        return;
    }
    set_listing(state, f->part, listing);
    fetch_succeed(f);
}

static bool fetch_ask(MemberFetch *f, MemberRequest *r, const MemberRequestOps *ops,
                      LinkOperation operation, uint16_t flags) {
    AUTO_BUFFER Buffer text = {0}, headers = {0};
    const View *v = f->state->view;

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
    if (operation == LINK_CACHED_LIST && v->kind == VIEW_SESSION)
        spec.open.handshake = slice_of(v->handshake);
    member_state_prepare(f->state, &spec, &headers);
    member_request_open(r, ops, f->state->member, NULL, &spec);
    return true;
}

static void fetch_send(MemberFetch *f, LinkOperation operation) {
    if (operation == LINK_CACHED_LIST)
        f->stage = f->stage == FETCH_BEFORE_CACHE ? FETCH_AT_CACHE : FETCH_AT_CACHE_AGAIN;
    /* Set before sending, so that a change announced during the fetch clears it again. */
    if (f->cursor.size == 0)
        f->state->current |= LIST_BIT(f->part);
    if (!fetch_ask(f, &f->request, &request_ops, operation, 0))
        fetch_fail(f, strerror(ENOMEM));
}

/* Returns true if the list must still be requested, and false if the fetch waits or has ended. */
static bool fetch_follow_init_result(MemberFetch *f) {
    MemberState *state = f->state;

    if (state->fetches[PART_INIT_RESULT]) {
        view_wait(state->view, &f->waiter);
    } else if (state->failed & LIST_BIT(PART_INIT_RESULT)) {
        fetch_fail(f, "it has not answered the handshake");
    } else if (state->init_result &&
               !(lists_offered(jtext_find(slice_of(state->init_result), "capabilities")) &
                 LIST_BIT(f->part))) {
        state->current |= LIST_BIT(f->part);
        f->stage = FETCH_AT_CACHE; /* as with a cache hit, no process has been asked */
        fetch_take_items(f, SLICE_NONE);
    } else
        return true;
    return false;
}

static bool should_ask_cache(const MemberFetch *f) {
    const MemberState *state = f->state;

    return state->view->kind == VIEW_SESSION &&
           (f->stage == FETCH_BEFORE_CACHE || f->stage == FETCH_BEFORE_CACHE_AGAIN) &&
           member_readiness(state->member) == MEMBER_READY &&
           (f->part == PART_INIT_RESULT || state->session.state == SESSION_NONE);
}

static void fetch_advance(MemberFetch *f) {
    MemberState *state = f->state;
    View *v = state->view;
    const char *why;

    if (f->part != PART_INIT_RESULT && !fetch_follow_init_result(f))
        return;
    if (should_ask_cache(f)) {
        fetch_send(f, LINK_CACHED_LIST);
        return;
    }
    if (f->freshness == FETCH_TO_COMPARE) {
        state->current &= ~LIST_BIT(f->part);
        view_notify_change(v, LIST_BIT(f->part) & v->given);
        fetch_free(f);
        return;
    }

    if (is_at_cache(f))
        f->stage = FETCH_PAST_CACHE;
    switch (member_state_open(state, 0, &f->attempt, &why)) {
    case MEMBER_OPEN_REFUSED:
    case MEMBER_OPEN_FAILED:
        fetch_fail(f, why);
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
            fetch_send(f, v->kind == VIEW_STATELESS ? LINK_STATELESS_POST : LINK_MCP_POST);
        break;
    }
}

static void fetch_on_wake(ViewWaiter *w) {
    fetch_advance(CONTAINER_OF(w, MemberFetch, waiter));
}

static void fetch_restart(MemberFetch *f) {
    list_pages_clear(&f->pages);
    buffer_clear(&f->cursor);
    f->stage = FETCH_BEFORE_CACHE;
    fetch_advance(f);
}

static void fetch_take_page(MemberFetch *f, Slice result) {
    Slice cursor;
    int r = list_pages_add(&f->pages, f->part, result, &cursor);

    if (r == -E2BIG)
        log_limited("%s: its %s are cut short: there are too many, or its cursors run in a circle",
                    f->state->member->entry.name, list_names[f->part].key);
    buffer_reset(&f->cursor);
    buffer_append(&f->cursor, cursor);

    if ((r < 0 && r != -E2BIG) || f->cursor.failed)
        fetch_fail(f, r == -EBADMSG ? "its answer holds no list" : strerror(ENOMEM));
    else if (cursor.data)
        fetch_advance(f);
    else if (!(f->state->current & LIST_BIT(f->part)) && f->wait == AWAITS_MEMBER)
        fetch_restart(f);
    else
        fetch_take_items(f, buffer_slice(&f->pages.items));
}

static void request_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    MemberFetch *f = CONTAINER_OF(r, MemberFetch, request);
    Slice result = message_get(m, FIELD_RESULT);

    if (!is_reply)
        return;
    if (f->part != PART_INIT_RESULT && jsonrpc_error_code(m) == JSONRPC_METHOD_NOT_FOUND) {
        fetch_take_items(f, SLICE_NONE);
    } else if (!result.data) {
        AUTO_FREE char *why = reply_explain(m, "it has answered with an error");

        fetch_fail(f, why ?: strerror(ENOMEM));
    } else if (f->part == PART_INIT_RESULT) {
        member_state_take_init_result(f->state, result);
        fetch_succeed(f);
    } else
        fetch_take_page(f, result);
}

/* `answer` is the pool's digest for the missing cache entry. */
static void follow_or_lead(MemberFetch *f, const char *answer) {
    Table *leaders = &f->state->view->views->leaders;
    Digest digest;
    bool is_shared = f->stage == FETCH_AT_CACHE && f->freshness != FETCH_TO_COMPARE &&
                     digest_parse(slice_of(answer), &digest);
    uint64_t key = is_shared ? digest_key(&digest) + f->part : 0;

    release_followers(f, true);

    MemberFetch *leader = is_shared ? TABLE_FIND(leaders, key, MemberFetch, leader) : NULL;
    if (leader) {
        list_append(&leader->followers, &f->waiter.node);
        return;
    }
    if (is_shared)
        table_insert(leaders, &f->leader, key);
    fetch_advance(f);
}

static void request_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    MemberFetch *f = CONTAINER_OF(r, MemberFetch, request);

    if (is_at_cache(f) && outcome == LINK_GONE) {
        follow_or_lead(f, cause);
    } else if (outcome == LINK_NOT_FOUND && f->state->view->kind == VIEW_SESSION &&
               !is_at_cache(f) && f->n_lost_sessions++ == 0) {
        member_state_lose_session(f->state);
        fetch_restart(f);
    } else if (outcome == LINK_RATE_LIMITED && has_part(f->state, f->part)) {
        /* The member is healthy: its tools must not come and go with the caller's rate limit. */
        f->state->current &= ~LIST_BIT(f->part);
        fetch_succeed(f);
    } else
        fetch_fail(f, cause);
}

static const MemberRequestOps request_ops = {request_on_message, request_on_ended};

static void fetch_give_up_waiting(MemberFetch *f) {
    member_request_close(&f->fallback, false);
    timer_stop(&f->timer);
    f->wait = f->wait == AWAITS_MEMBER ? OVERDUE_WITH_OLD : OVERDUE;
    view_wake(f->state->view);
}

static void fallback_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    MemberFetch *f = CONTAINER_OF(r, MemberFetch, fallback);
    Slice result = message_get(m, FIELD_RESULT);
    MemberState *state = f->state;

    if (result.data && f->part == PART_INIT_RESULT)
        member_state_take_init_result(state, result);
    else if (result.data)
        set_listing(
            state, f->part,
            listing_get(&state->view->views->listings, state->member, f->part,
                        slice_trim(jtext_items(jtext_find(result, list_names[f->part].key)))));
    fetch_give_up_waiting(f);
}

static void fallback_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    fetch_give_up_waiting(CONTAINER_OF(r, MemberFetch, fallback));
}

/* A client that lists only once is better off with the default cached list than with nothing. */
static void fetch_look_for_fallback(MemberFetch *f) {
    static const MemberRequestOps ops = {fallback_on_message, fallback_on_ended};
    MemberState *state = f->state;

    if (has_part(state, f->part)) {
        fetch_give_up_waiting(f);
        return;
    }
    f->wait = AWAITS_FALLBACK;
    state->member->slow_parts |= LIST_BIT(f->part);
    if (member_readiness(state->member) == MEMBER_READY &&
        fetch_ask(f, &f->fallback, &ops, LINK_CACHED_LIST, LINK_ANY_PROFILE))
        timer_start(&f->timer, &state->view->views->short_waits);
    else
        fetch_give_up_waiting(f);
}

void fetch_on_timeout(Timer *timer) {
    MemberFetch *f = CONTAINER_OF(timer, MemberFetch, timer);

    (f->wait == AWAITS_MEMBER ? fetch_look_for_fallback : fetch_give_up_waiting)(f);
}

static bool is_late_already(const MemberState *state) {
    for (ListKind part = 0; part < PARTS; part++)
        if (state->fetches[part] && state->fetches[part]->wait != AWAITS_MEMBER)
            return true;
    return false;
}

static void fetch_begin(MemberState *state, ListKind part, Freshness freshness) {
    unsigned decisive = LIST_BIT(part) | (state->init_result ? 0 : LIST_BIT(PART_INIT_RESULT));
    Views *views = state->view->views;
    bool is_late = is_late_already(state);
    MemberFetch *f = state->fetches[part];

    if (f) {
        if (freshness != FETCH_TO_COMPARE)
            f->freshness = freshness;
        return;
    }
    if (!(f = state->fetches[part] = malloc(sizeof *f)))
        return;
    *f = (MemberFetch){.state = state, .part = part, .began = clock_now(), .freshness = freshness};
    waiter_init(&f->waiter, fetch_on_wake);
    timer_init(&f->timer);
    list_init(&f->followers);
    timer_start(&f->timer,
                (state->member->slow_parts & decisive) ? &views->short_waits : &views->full_waits);
    if (is_late)
        fetch_look_for_fallback(f);
    fetch_advance(f);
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
            state->fetches[part]->wait < OVERDUE)
            return true;
    return false;
}

void member_state_forget_parts(MemberState *state) {
    for (ListKind part = 0; part < PARTS; part++)
        if (state->fetches[part])
            fetch_free(state->fetches[part]);
    LISTS_FOREACH(kind, LISTS_ALL)
        listing_unref(&state->listings[kind]);
    free(TAKE_PTR(state->init_result));
    state->current = state->failed = state->unchecked = 0;
}
