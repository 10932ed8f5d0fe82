#include "hub/views/member-session.h"

#include "base/clock.h"
#include "base/strv.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

#define UNREACHABLE "Unavailable: the relay cannot reach the server's pool"

static Seat *seat_of(MemberRequest *r) {
    return CONTAINER_OF(r, Seat, session.request);
}

static void set_state(Seat *seat, SeatSession state) {
    bool changes = (seat->session.state == SESSION_OPEN) != (state == SESSION_OPEN);

    seat->session.state = state;
    LIST_FOREACH(Watcher, w, &seat->view->watchers, node)
        if (changes && w->ops->sessions_changed)
            w->ops->sessions_changed(w);
    view_wake(seat->view);
}

static void tell(Seat *seat, LinkOperation operation, const Rope *message) {
    Errand errand = {operation, seat->view->is_killed ? LINK_KILLS : 0, .body = message};
    AUTO_BUFFER Buffer headers = {0};

    if (!seat->view->id || member_readiness(seat->member) != MEMBER_READY ||
        pool_link_is_full(seat->member->link, message ? message->size : 0))
        return;
    seat_prepare(seat, &errand, &headers);
    member_tell(seat->member, &errand);
}

void seat_tell(Seat *seat, const Rope *message) {
    if (seat->session.state == SESSION_OPEN)
        tell(seat, LINK_MCP_POST, message);
}

void seat_tell_log_level(Seat *seat) {
    AUTO_BUFFER Buffer text = {0};

    if (seat->view->log_level == LOG_LEVEL_NONE ||
        (seat->greeting &&
         !json_find(json_find(slice_of(seat->greeting), "capabilities"), "logging").data))
        return;
    buffer_printf(&text,
                  "{\"jsonrpc\":\"2.0\",\"id\":" OWN_REQUEST_ID
                  ",\"method\":\"logging/setLevel\",\"params\":{\"level\":\"%s\"}}",
                  log_level_name(seat->view->log_level));

    Rope request = rope_of(buffer_slice(&text), NULL);
    if (!text.failed)
        seat_tell(seat, &request);
}

static void forget(Seat *seat) {
    MemberSession *s = &seat->session;

    member_request_close(&s->request, false);
    s->request.place = (EventPlace){0};
    strv_clear(&s->plain_uris);
    free(TAKE_PTR(s->failure));
    s->has_called = false;
    set_state(seat, SESSION_NONE);
}

void seat_lose_session(Seat *seat) {
    if (seat->session.state != SESSION_OPEN)
        return;
    seat->session.has_lost_state |= seat->session.has_called;
    seat->current = 0;
    forget(seat);
    /* So that those who waited for it to begin do not take this for a failure of that. */
    seat->session.attempt++;
}

void seat_leave_session(Seat *seat, bool ends_it) {
    if (ends_it && seat->session.state != SESSION_NONE)
        tell(seat, LINK_MCP_DELETE, NULL);
    forget(seat);
}

static void stream_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    Seat *seat = seat_of(r);

    LIST_FOREACH(Watcher, w, &seat->view->watchers, node)
        if (w->ops->message && !is_reply)
            w->ops->message(w, seat, m);
}

static void stream_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    Seat *seat = seat_of(r);

    if (outcome == LINK_NOT_FOUND)
        seat_lose_session(seat);
    else
        view_retry_later(seat->view);
}

void seat_update_stream(Seat *seat) {
    static const MemberRequestOps ops = {stream_on_message, stream_on_ended};
    MemberRequest *r = &seat->session.request;
    Errand errand = {LINK_MCP_GET, .flags = LINK_CAN_STREAM};
    AUTO_BUFFER Buffer headers = {0};
    EventPlace place = r->place;
    View *v = seat->view;

    if (seat->session.state != SESSION_OPEN || v->is_listening == member_request_is_open(r))
        return;
    if (!v->is_listening) {
        member_request_close(r, false);
    } else if (member_readiness(seat->member) != MEMBER_READY) {
        view_retry_later(v);
    } else {
        errand.open.place = place.stream != 0 ? (Slice){(char *)&place, sizeof place} : SLICE_NONE;
        seat_prepare(seat, &errand, &headers);
        member_request_open(r, &ops, seat->member, v->flow, &errand);
    }
}

void seat_take_greeting(Seat *seat, Slice result) {
    AUTO_BUFFER Buffer kept = {0};

    /* Each of a thousand sessions has its own copy, so only what the hub uses is kept. */
    buffer_append_char(&kept, '{');
    json_write_member(&kept, "capabilities", json_find(result, "capabilities"));
    json_write_member(&kept, "instructions", json_find(result, "instructions"));
    buffer_append_char(&kept, '}');
    free(seat->greeting);
    seat->greeting = buffer_take(&kept);
    seat->current |= LIST_BIT(PART_GREETING);
    seat->fetched[PART_GREETING] = clock_now();
}

char *reply_explain(const Message *reply, const char *fallback) {
    return json_string_dup(json_find(message_get(reply, FIELD_ERROR), "message"))
               ?: strdup(fallback);
}

static void fail_to_begin(Seat *seat, char *failure) {
    forget(seat);
    seat->session.failure = failure;
}

static void note_begun(Seat *seat) {
    Rope initialized = rope_of(SLICE(JSONRPC_INITIALIZED), NULL);

    seat->session.request.place = (EventPlace){0};
    set_state(seat, SESSION_OPEN);
    /* First, since a server may ask things as soon as it is initialized. */
    seat_update_stream(seat);
    seat_tell(seat, &initialized);
    seat_tell_log_level(seat);
}

static void begin_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    Seat *seat = seat_of(r);

    if (!is_reply)
        return;
    if (!json_is_object(message_get(m, FIELD_RESULT))) {
        fail_to_begin(seat, reply_explain(m, "The server has refused to initialize"));
        return;
    }
    seat_take_greeting(seat, message_get(m, FIELD_RESULT));
    note_begun(seat);
}

static void begin_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    if (outcome == LINK_MOVED)
        note_begun(seat_of(r));
    else
        fail_to_begin(seat_of(r), strdup(cause));
}

static bool begin(Seat *seat) {
    static const MemberRequestOps ops = {begin_on_message, begin_on_ended};
    AUTO_BUFFER Buffer text = {0}, headers = {0};

    view_write_greeting_request(&text, seat->view);

    Rope initialize = rope_of(buffer_slice(&text), NULL);
    Errand errand = {LINK_MCP_POST, LINK_CHOSEN_ID, .body = &initialize};
    seat_prepare(seat, &errand, &headers);
    if (text.failed)
        return false;
    member_request_open(&seat->session.request, &ops, seat->member, NULL, &errand);
    seat->session.state = SESSION_BEGINNING;
    seat->session.attempt++;
    return true;
}

Opening seat_open(Seat *seat, size_t size, unsigned *attempt, const char **why) {
    Readiness readiness = member_readiness(seat->member);
    MemberSession *s = &seat->session;

    *why = !seat->is_taken                               ? "The server is no longer in this hub"
           : readiness == MEMBER_UNREACHABLE             ? UNREACHABLE
           : pool_link_is_full(seat->member->link, size) ? "Unavailable: " POOL_LINK_FULL
                                                         : NULL;
    if (*why || readiness == MEMBER_SOON)
        return *why ? OPENING_REFUSED : OPENING_WAITS;
    if (seat->view->kind != VIEW_SESSION || s->state == SESSION_OPEN)
        return OPENING_DONE;

    if (s->state == SESSION_NONE && ((*attempt != 0 && *attempt == s->attempt) || !begin(seat))) {
        *why = s->failure ?: "Connection closed: the session on the server has ended";
        return OPENING_FAILED;
    }
    *attempt = s->attempt;
    return OPENING_WAITS;
}
