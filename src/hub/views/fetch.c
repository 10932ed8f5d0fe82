#include "hub/views/fetch.h"

#include <errno.h>

#include "base/clock.h"
#include "hub/views/member-session.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

/* A server need not say when a list changes, so none is taken for current for longer. */
#define AGE_MAX (60 * SECOND)

/* A failure that takes longer has kept a client waiting in vain. */
#define QUICK_FAILURE (500 * MSEC)

typedef enum Patience {
    AWAITS_MEMBER,
    AWAITS_STAND_IN, /* the list that the pool has learned with no client */
    OVERDUE,
} Patience;

struct Fetch {
    Seat *seat;
    ListKind part;
    usec_t began;
    Patience patience;
    Timer timer;
    Waiter waiter;
    MemberRequest request, stand_in;

    bool only_compares;
    bool is_recall, has_tried_recall;
    bool has_lost_session;
    bool was_late; /* a client has gone on without it */
    unsigned attempt;
    ListPages pages;
    Buffer cursor;

    /*
     * Of all who need the same answer and find none remembered, one is the scout and has a process
     * started. The others follow it: they wait, and then find its answer.
     */
    TableEntry scout;
    List followers;
    bool has_followed;
};

static const MemberRequestOps request_ops;

/* Unless the scout `has_finished`, one of them takes its place. */
static void release_followers(Fetch *f, bool has_finished) {
    table_remove(&f->seat->view->views->scouts, &f->scout);
    LIST_FOREACH(Fetch, follower, &f->followers, waiter.node) {
        follower->has_followed = has_finished;
        follower->has_tried_recall = false;
        view_wait(follower->seat->view, &follower->waiter);
        view_wake(follower->seat->view);
    }
}

static void fetch_free(Fetch *f) {
    release_followers(f, false);
    f->seat->fetches[f->part] = NULL;
    timer_stop(&f->timer);
    list_remove(&f->waiter.node);
    member_request_close(&f->request, false);
    member_request_close(&f->stand_in, false);
    list_pages_clear(&f->pages);
    buffer_clear(&f->cursor);
    view_wake(f->seat->view);
    free(f);
}

static bool has_part(const Seat *seat, ListKind part) {
    return part == PART_GREETING ? seat->greeting != NULL : seat->listings[part] != NULL;
}

/* Takes the listing, which may be NULL. */
static void set_listing(Seat *seat, ListKind kind, Listing *listing) {
    Listing *old = seat->listings[kind];
    bool differs =
        old != listing && ((old && old->n_items > 0) || (listing && listing->n_items > 0));

    seat->listings[kind] = listing;
    listing_unref(&old);
    if (differs)
        view_tell_of_change(seat->view, seat->view->given & LIST_BIT(kind));
}

static void fetch_fail(Fetch *f, const char *why) {
    Seat *seat = f->seat;
    unsigned bit = LIST_BIT(f->part);

    if (!(seat->failed & bit) && !(seat->failed & LIST_BIT(PART_GREETING)))
        log_limited("%s is left out of a list for %.*s: %s", seat->member->entry.name,
                    SLICE_ARGS(seat->view->caller.user), why);
    if (clock_now() - f->began > QUICK_FAILURE && !has_part(seat, f->part))
        seat->member->slow_parts |= bit;
    seat->failed |= bit;
    seat->current &= ~bit;
    if (f->part == PART_GREETING)
        free(TAKE_PTR(seat->greeting));
    else
        set_listing(seat, f->part, NULL);
    view_retry_later(seat->view);
    release_followers(f, true);
    fetch_free(f);
}

static void fetch_succeed(Fetch *f) {
    Seat *seat = f->seat;
    View *v = seat->view;
    unsigned bit = LIST_BIT(f->part);

    /* What is remembered comes quickly even from a server that is slow to start. */
    if (!f->is_recall && clock_now() - f->began < FETCH_FULL_WAIT)
        seat->member->slow_parts &= ~bit;
    /* The lists that a client has are fetched too, and it is told when those are there. */
    if (f->part == PART_GREETING && (f->was_late || (seat->failed & bit)))
        view_tell_of_change(v, lists_offered(json_find(slice_of(seat->greeting), "capabilities")) &
                                   ~(v->given | v->being_listed));
    seat->failed &= ~bit;
    seat->fetched[f->part] = clock_now();
    release_followers(f, true);
    fetch_free(f);
}

static void fetch_take_items(Fetch *f, Slice items) {
    Seat *seat = f->seat;
    Listing *listing = listing_get(&seat->view->views->listings, seat->member, f->part, items);

    if (!listing) {
        fetch_fail(f, strerror(ENOMEM));
        return;
    }
    set_listing(seat, f->part, listing);
    fetch_succeed(f);
}

static bool fetch_ask(Fetch *f, MemberRequest *r, const MemberRequestOps *ops,
                      LinkOperation operation, uint16_t flags) {
    AUTO_BUFFER Buffer text = {0}, headers = {0};
    const View *v = f->seat->view;

    if (f->part == PART_GREETING)
        view_write_greeting_request(&text, v);
    else
        view_write_request(&text, v, list_words[f->part].method,
                           r == &f->request && f->cursor.size > 0 ? buffer_slice(&f->cursor)
                                                                  : SLICE_NONE);
    if (text.failed)
        return false;

    Rope body = rope_of(buffer_slice(&text), NULL);
    Errand errand = {operation, flags, .body = &body};
    if (operation == LINK_RECALL && v->kind == VIEW_SESSION)
        errand.open.handshake = slice_of(v->handshake);
    seat_prepare(f->seat, &errand, &headers);
    member_request_open(r, ops, f->seat->member, NULL, &errand);
    return true;
}

static void fetch_send(Fetch *f, LinkOperation operation) {
    f->is_recall = operation == LINK_RECALL;
    f->has_tried_recall |= f->is_recall;
    /* A change that is announced from now on clears it again. */
    if (f->cursor.size == 0)
        f->seat->current |= LIST_BIT(f->part);
    if (!fetch_ask(f, &f->request, &request_ops, operation, 0))
        fetch_fail(f, strerror(ENOMEM));
}

/* Says whether the list is still to be asked for. Otherwise the fetch waits, or is over. */
static bool fetch_follow_greeting(Fetch *f) {
    Seat *seat = f->seat;

    if (seat->fetches[PART_GREETING]) {
        view_wait(seat->view, &f->waiter);
    } else if (seat->failed & LIST_BIT(PART_GREETING)) {
        fetch_fail(f, "it has not answered the handshake");
    } else if (seat->greeting &&
               !(lists_offered(json_find(slice_of(seat->greeting), "capabilities")) &
                 LIST_BIT(f->part))) {
        seat->current |= LIST_BIT(f->part);
        f->is_recall = true;
        fetch_take_items(f, SLICE_NONE);
    } else
        return true;
    return false;
}

static bool should_recall(const Fetch *f) {
    const Seat *seat = f->seat;

    return seat->view->kind == VIEW_SESSION && !f->has_tried_recall &&
           member_readiness(seat->member) == MEMBER_READY &&
           (f->part == PART_GREETING || seat->session.state == SESSION_NONE);
}

static void fetch_advance(Fetch *f) {
    Seat *seat = f->seat;
    View *v = seat->view;
    const char *why;

    if (f->part != PART_GREETING && !fetch_follow_greeting(f))
        return;
    if (should_recall(f)) {
        fetch_send(f, LINK_RECALL);
        return;
    }
    if (f->only_compares) {
        seat->current &= ~LIST_BIT(f->part);
        view_tell_of_change(v, LIST_BIT(f->part) & v->given);
        fetch_free(f);
        return;
    }

    f->is_recall = false;
    switch (seat_open(seat, 0, &f->attempt, &why)) {
    case OPENING_REFUSED:
    case OPENING_FAILED:
        fetch_fail(f, why);
        break;
    case OPENING_WAITS:
        view_wait(v, &f->waiter);
        break;
    case OPENING_DONE:
        /* A session has had its handshake, if perhaps with an earlier hub. */
        if (f->part == PART_GREETING && v->kind != VIEW_STATELESS) {
            seat->current |= LIST_BIT(PART_GREETING);
            fetch_succeed(f);
        } else
            fetch_send(f, v->kind == VIEW_STATELESS ? LINK_STATELESS_POST : LINK_MCP_POST);
        break;
    }
}

static void fetch_on_wake(Waiter *w) {
    fetch_advance(CONTAINER_OF(w, Fetch, waiter));
}

static void fetch_restart(Fetch *f) {
    list_pages_clear(&f->pages);
    buffer_clear(&f->cursor);
    f->has_tried_recall = false;
    fetch_advance(f);
}

static void fetch_take_page(Fetch *f, Slice result) {
    Slice cursor;
    int r = list_pages_add(&f->pages, f->part, result, &cursor);

    if (r == -E2BIG)
        log_limited("%s: its %s are cut short: there are too many, or its cursors run in a circle",
                    f->seat->member->entry.name, list_words[f->part].key);
    buffer_reset(&f->cursor);
    buffer_append(&f->cursor, cursor);

    if ((r < 0 && r != -E2BIG) || f->cursor.failed)
        fetch_fail(f, r == -EBADMSG ? "its answer holds no list" : strerror(ENOMEM));
    else if (cursor.data)
        fetch_advance(f);
    else if (!(f->seat->current & LIST_BIT(f->part)) && f->patience == AWAITS_MEMBER)
        fetch_restart(f);
    else
        fetch_take_items(f, buffer_slice(&f->pages.items));
}

static void request_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    Fetch *f = CONTAINER_OF(r, Fetch, request);
    Slice result = message_get(m, FIELD_RESULT);

    if (!is_reply)
        return;
    if (f->part != PART_GREETING && jsonrpc_error_code(m) == JSONRPC_METHOD_NOT_FOUND) {
        fetch_take_items(f, SLICE_NONE);
    } else if (!result.data) {
        AUTO_FREE char *why = reply_explain(m, "it has answered with an error");

        fetch_fail(f, why ?: strerror(ENOMEM));
    } else if (f->part == PART_GREETING) {
        seat_take_greeting(f->seat, result);
        fetch_succeed(f);
    } else
        fetch_take_page(f, result);
}

/* `answer` is the pool's name for what it does not remember. */
static void follow_or_scout(Fetch *f, const char *answer) {
    Table *scouts = &f->seat->view->views->scouts;
    Digest digest;
    bool is_shared =
        !f->has_followed && !f->only_compares && digest_parse(slice_of(answer), &digest);
    uint64_t key = is_shared ? digest_key(&digest) + f->part : 0;

    release_followers(f, true);

    Fetch *scout = is_shared ? TABLE_FIND(scouts, key, Fetch, scout) : NULL;
    if (scout) {
        list_append(&scout->followers, &f->waiter.node);
        return;
    }
    if (is_shared)
        table_insert(scouts, &f->scout, key);
    fetch_advance(f);
}

static void request_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    Fetch *f = CONTAINER_OF(r, Fetch, request);

    if (f->is_recall && outcome == LINK_GONE) {
        follow_or_scout(f, cause);
    } else if (outcome == LINK_NOT_FOUND && f->seat->view->kind == VIEW_SESSION && !f->is_recall &&
               !f->has_lost_session) {
        f->has_lost_session = true;
        seat_lose_session(f->seat);
        fetch_restart(f);
    } else if (outcome == LINK_TOO_FAST && has_part(f->seat, f->part)) {
        /* The member is well, and its tools must not come and go with the caller's quota. */
        f->seat->current &= ~LIST_BIT(f->part);
        fetch_succeed(f);
    } else
        fetch_fail(f, cause);
}

static const MemberRequestOps request_ops = {request_on_message, request_on_ended};

static void fetch_give_up_waiting(Fetch *f) {
    member_request_close(&f->stand_in, false);
    timer_stop(&f->timer);
    f->patience = OVERDUE;
    view_wake(f->seat->view);
}

static void stand_in_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    Fetch *f = CONTAINER_OF(r, Fetch, stand_in);
    Slice result = message_get(m, FIELD_RESULT);
    Seat *seat = f->seat;

    if (result.data && f->part == PART_GREETING)
        seat_take_greeting(seat, result);
    else if (result.data)
        set_listing(
            seat, f->part,
            listing_get(&seat->view->views->listings, seat->member, f->part,
                        slice_trim(json_items(json_find(result, list_words[f->part].key)))));
    fetch_give_up_waiting(f);
}

static void stand_in_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    fetch_give_up_waiting(CONTAINER_OF(r, Fetch, stand_in));
}

/* A client that lists only once is better off with what most clients get than with nothing. */
static void fetch_look_for_stand_in(Fetch *f) {
    static const MemberRequestOps ops = {stand_in_on_message, stand_in_on_ended};
    Seat *seat = f->seat;

    f->patience = AWAITS_STAND_IN;
    if (has_part(seat, f->part)) {
        fetch_give_up_waiting(f);
        return;
    }
    f->was_late = true;
    seat->member->slow_parts |= LIST_BIT(f->part);
    if (member_readiness(seat->member) == MEMBER_READY &&
        fetch_ask(f, &f->stand_in, &ops, LINK_RECALL, LINK_STAND_IN))
        timer_start(&f->timer, &seat->view->views->short_waits);
    else
        fetch_give_up_waiting(f);
}

void fetch_on_timeout(Timer *timer) {
    Fetch *f = CONTAINER_OF(timer, Fetch, timer);

    (f->patience == AWAITS_MEMBER ? fetch_look_for_stand_in : fetch_give_up_waiting)(f);
}

static bool is_late_already(const Seat *seat) {
    for (ListKind part = 0; part < PARTS; part++)
        if (seat->fetches[part] && seat->fetches[part]->patience != AWAITS_MEMBER)
            return true;
    return false;
}

static void fetch_begin(Seat *seat, ListKind part, bool only_compares) {
    unsigned decisive = LIST_BIT(part) | (seat->greeting ? 0 : LIST_BIT(PART_GREETING));
    Views *views = seat->view->views;
    bool is_late = is_late_already(seat);
    Fetch *f = seat->fetches[part];

    if (f) {
        f->only_compares &= only_compares;
        return;
    }
    if (!(f = seat->fetches[part] = malloc(sizeof *f)))
        return;
    *f = (Fetch){.seat = seat, .part = part, .began = clock_now(), .only_compares = only_compares};
    waiter_init(&f->waiter, fetch_on_wake);
    timer_init(&f->timer);
    list_init(&f->followers);
    timer_start(&f->timer,
                (seat->member->slow_parts & decisive) ? &views->short_waits : &views->full_waits);
    if (is_late)
        fetch_look_for_stand_in(f);
    fetch_advance(f);
}

static bool is_outdated(const Seat *seat, ListKind part) {
    return !(seat->current & LIST_BIT(part)) ||
           (part != PART_GREETING && clock_now() - seat->fetched[part] > AGE_MAX);
}

void seat_fetch(Seat *seat, unsigned parts, Freshness freshness) {
    bool only_compares = freshness == FETCH_TO_COMPARE;
    unsigned wanted = 0;

    for (ListKind part = 0; part < PARTS; part++)
        if ((parts & LIST_BIT(part)) && (freshness != FETCH_IF_OUTDATED || is_outdated(seat, part)))
            wanted |= LIST_BIT(part);

    /* It says which lists there are. */
    if ((wanted & LIST_BIT(PART_GREETING)) || (wanted != 0 && is_outdated(seat, PART_GREETING)))
        fetch_begin(seat, PART_GREETING, only_compares);
    LISTS_FOREACH(kind, wanted)
        fetch_begin(seat, kind, only_compares);
}

bool seat_is_awaited(const Seat *seat, unsigned parts) {
    for (ListKind part = 0; part < PARTS; part++)
        if ((parts & LIST_BIT(part)) && seat->fetches[part] &&
            seat->fetches[part]->patience != OVERDUE)
            return true;
    return false;
}

void seat_forget_parts(Seat *seat) {
    for (ListKind part = 0; part < PARTS; part++)
        if (seat->fetches[part])
            fetch_free(seat->fetches[part]);
    LISTS_FOREACH(kind, LISTS_ALL)
        listing_unref(&seat->listings[kind]);
    free(TAKE_PTR(seat->greeting));
    seat->current = seat->failed = seat->unchecked = 0;
}
