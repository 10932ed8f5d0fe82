#include "hub/views/member-session.h"

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

static MemberState *member_state_of(MemberRequest *r) {
    return CONTAINER_OF(r, MemberState, session.request);
}

static void set_state(MemberState *state, MemberSessionState next) {
    bool changes = (state->session.state == SESSION_OPEN) != (next == SESSION_OPEN);

    state->session.state = next;
    LIST_FOREACH(ViewWatcher, w, &state->view->watchers, node)
        if (changes && w->ops->sessions_changed)
            w->ops->sessions_changed(w);
    view_wake(state->view);
}

static void tell(MemberState *state, LinkOperation operation, const Rope *message) {
    MemberRequestSpec spec = {operation, state->view->is_killed ? LINK_KILLS : 0, .body = message};
    AUTO_BUFFER Buffer headers = {0};

    /* During a pause, this may be just what a call needs in order to end. */
    if (!state->view->id || !state->member->link || !pool_link_is_up(state->member->link) ||
        pool_link_is_full(state->member->link, message ? message->size : 0))
        return;
    member_state_prepare(state, &spec, &headers);
    member_send(state->member, &spec);
}

void member_state_send(MemberState *state, const Rope *message) {
    if (state->session.state == SESSION_OPEN)
        tell(state, LINK_MCP_POST, message);
}

void member_state_send_log_level(MemberState *state) {
    AUTO_BUFFER Buffer text = {0};

    if (state->view->log_level == LOG_LEVEL_NONE ||
        (state->listings[PART_INIT_RESULT] &&
         !jtext_find(member_state_capabilities(state), "logging").data))
        return;
    jwrite_to(&text,
              J_HUB_REQUEST(
                  "logging/setLevel",
                  J_OBJECT("params", J_STRING("level", log_level_name(state->view->log_level)))));

    Rope request = rope_of(buffer_slice(&text), NULL);
    if (!text.failed)
        member_state_send(state, &request);
}

static void forget(MemberState *state) {
    MemberSession *s = &state->session;

    member_request_close(&s->request, false);
    s->request.cursor = (EventCursor){0};
    strv_clear(&s->plain_uris);
    free(TAKE_PTR(s->failure));
    s->has_called = false;
    if (server_state_is_held(&s->server_state))
        s->server_state.kind = SERVER_STATE_NONE;
    set_state(state, SESSION_NONE);
}

void member_state_lose_session(MemberState *state) {
    if (state->session.state != SESSION_OPEN)
        return;
    server_state_step(&state->session.server_state, STATE_ON_LOSS);
    state->current = 0;
    forget(state);
    /* So that requests that waited for this session do not mistake its loss for a failed start. */
    state->session.attempt++;
}

void member_state_leave_session(MemberState *state, bool ends_it) {
    if (ends_it && state->session.state != SESSION_NONE)
        tell(state, LINK_MCP_DELETE, NULL);
    forget(state);
}

static void stream_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    MemberState *state = member_state_of(r);

    LIST_FOREACH(ViewWatcher, w, &state->view->watchers, node)
        if (w->ops->message && !is_reply)
            w->ops->message(w, state, m);
}

static void stream_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    MemberState *state = member_state_of(r);

    if (outcome == LINK_NOT_FOUND)
        member_state_lose_session(state);
    else
        view_retry_later(state->view);
}

void member_state_update_stream(MemberState *state) {
    static const MemberRequestOps ops = {stream_on_message, stream_on_ended};
    MemberRequest *r = &state->session.request;
    MemberRequestSpec spec = {LINK_MCP_GET, .flags = LINK_CAN_STREAM};
    AUTO_BUFFER Buffer headers = {0};
    EventCursor cursor = r->cursor;
    View *v = state->view;

    if (state->session.state != SESSION_OPEN || v->is_listening == member_request_is_open(r))
        return;
    if (!v->is_listening) {
        member_request_close(r, false);
    } else if (member_readiness(state->member) != MEMBER_READY) {
        view_retry_later(v);
    } else {
        spec.open.cursor =
            cursor.stream != 0 ? (Slice){(char *)&cursor, sizeof cursor} : SLICE_NONE;
        member_state_prepare(state, &spec, &headers);
        member_request_open(r, &ops, state->member, v->flow, &spec);
    }
}

void member_state_take_init_result(MemberState *state, Listing *init_result) {
    listing_unref(&state->listings[PART_INIT_RESULT]);
    state->listings[PART_INIT_RESULT] = init_result;
    state->fetched[PART_INIT_RESULT] = clock_now();
}

char *reply_explain(const Message *reply, const char *fallback) {
    return jtext_string_dup(jtext_find(message_get(reply, FIELD_ERROR), "message"))
               ?: strdup(fallback);
}

static void fail_to_begin(MemberState *state, char *failure, bool is_busy) {
    forget(state);
    state->session.was_busy = is_busy;
    state->session.failure = failure;
}

static void note_begun(MemberState *state) {
    Rope initialized = rope_of(JSONRPC_INITIALIZED, NULL);

    state->session.request.cursor = (EventCursor){0};
    set_state(state, SESSION_OPEN);
    /* Open the stream first, since a server may send requests as soon as it is initialized. */
    member_state_update_stream(state);
    member_state_send(state, &initialized);
    member_state_send_log_level(state);
}

static void begin_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    MemberState *state = member_state_of(r);

    if (!is_reply)
        return;
    if (!jtext_is_object(message_get(m, FIELD_RESULT))) {
        fail_to_begin(state, reply_explain(m, "The server has refused to initialize"), false);
        return;
    }
    member_state_take_init_result(state, listing_get_init_result(&state->view->views->listings,
                                                                 message_get(m, FIELD_RESULT)));
    state->current |= LIST_BIT(PART_INIT_RESULT);
    note_begun(state);
}

static void begin_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    const PoolLink *link = member_state_of(r)->member->link;

    if (outcome == LINK_MOVED)
        note_begun(member_state_of(r));
    else
        fail_to_begin(member_state_of(r), strdup(cause),
                      outcome == LINK_RATE_LIMITED ||
                          (outcome == LINK_UNAVAILABLE && link && pool_link_is_up(link)));
}

static bool begin(MemberState *state) {
    static const MemberRequestOps ops = {begin_on_message, begin_on_ended};
    AUTO_BUFFER Buffer text = {0}, headers = {0};

    view_write_initialize(&text, state->view);

    Rope initialize = rope_of(buffer_slice(&text), NULL);
    MemberRequestSpec spec = {LINK_MCP_POST, LINK_CHOSEN_ID, .body = &initialize};
    member_state_prepare(state, &spec, &headers);
    if (text.failed)
        return false;
    member_request_open(&state->session.request, &ops, state->member, NULL, &spec);
    state->session.state = SESSION_BEGINNING;
    state->session.attempt++;
    return true;
}

MemberOpenResult member_state_open(MemberState *state, size_t size, unsigned *attempt,
                                   const char **why) {
    MemberReadiness readiness = member_readiness(state->member);
    MemberSession *s = &state->session;

    *why = !state->is_included                            ? "The server is no longer in this hub"
           : readiness == MEMBER_UNREACHABLE              ? MEMBER_UNREACHABLE_CAUSE
           : pool_link_is_full(state->member->link, size) ? "Unavailable: " POOL_LINK_FULL
                                                          : NULL;
    if (*why)
        return state->is_included && readiness != MEMBER_UNREACHABLE ? MEMBER_OPEN_BUSY
                                                                     : MEMBER_OPEN_REFUSED;
    if (readiness == MEMBER_SOON)
        return MEMBER_OPEN_WAITS;
    if (state->view->kind != VIEW_SESSION || s->state == SESSION_OPEN)
        return MEMBER_OPEN_DONE;

    if (s->state == SESSION_NONE && ((*attempt != 0 && *attempt == s->attempt) || !begin(state))) {
        *why = s->failure ?: "Connection closed: the session on the server has ended";
        return s->failure && s->was_busy ? MEMBER_OPEN_BUSY : MEMBER_OPEN_FAILED;
    }
    *attempt = s->attempt;
    return MEMBER_OPEN_WAITS;
}
