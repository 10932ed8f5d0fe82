/*
 * Forwards a request to one member. The client's id and progress token are kept, which is safe: the
 * member's session has no other client, and a stateless request has an exchange of its own.
 */
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "hub/views/member-session.h"
#include "lib/base/strv.h"
#include "lib/http/param-headers.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/read-result.h"
#include "lib/mcp/repair.h"
#include "lib/mcp/revision.h"

#define PLAIN_URIS_MAX 1024

typedef struct Forward {
    HubCall call;
    bool has_begun, is_routed, is_second_try;
    bool is_sent;    /* to a pool, which then logs and counts it */
    Outcome refusal; /* the outcome to log if it is not sent */
    Indirection indirection;
    bool is_read_only, needs_notice; /* see server-state.h */
    Slice named;                     /* the name, URI or task id that the request is routed by */
    RouteTarget target;
    unsigned attempt;
    MemberRequest request;
} Forward;

static Slice name_for_error(Slice value, MessageName *storage) {
    Slice name = jtext_string_content(value, storage->text, sizeof storage->text);

    return name.data ? name : slice_head(value, sizeof storage->text);
}

static Routing route_completion(Forward *f, Slice params) {
    Slice ref = jtext_find(params, "ref");

    if (jtext_string_is(jtext_find(ref, "type"), SLICE("ref/prompt")))
        return route_name(&f->call, LIST_PROMPTS, f->named = jtext_find(ref, "name"), false,
                          &f->target);
    return route_uri(&f->call, f->named = jtext_find(ref, "uri"), &f->target);
}

static bool names_uri(Method method) {
    return method == METHOD_READ || method == METHOD_SUBSCRIBE || method == METHOD_UNSUBSCRIBE ||
           method_names_skill(method);
}

/* The notice in a result that was cut cannot know the member's prefix. */
static bool route_read_result(Forward *f, const Message *m) {
    ResultId id;

    if (!read_result_is_called(m, &id))
        return false;
    MEMBER_STATES_FOREACH(state, hub_call_view(&f->call))
        if (slice_is(id.server, state->member->entry.name) && state->member->entry.cuts_results)
            f->target.state = state;
    if (f->target.state)
        buffer_append(&f->target.own, f->named = message_get(m, FIELD_NAME));
    return f->target.state;
}

static Routing route(Forward *f) {
    const Message *m = hub_call_request(&f->call);
    Slice params = message_get(m, FIELD_PARAMS);

    target_clear(&f->target);
    f->target = (RouteTarget){.form = URI_TAGGED};
    if (route_read_result(f, m))
        return ROUTED;
    if (m->method == METHOD_TOOL_CALL || m->method == METHOD_PROMPT_GET)
        return route_name(&f->call, m->method == METHOD_TOOL_CALL ? LIST_TOOLS : LIST_PROMPTS,
                          f->named = message_get(m, FIELD_NAME),
                          f->indirection == CALLED_IF_READ_ONLY, &f->target);
    if (names_uri(m->method))
        return route_uri(&f->call, f->named = message_get(m, FIELD_URI), &f->target);
    if (m->method == METHOD_COMPLETE)
        return route_completion(f, params);
    if (method_names_task(m->method))
        return route_task(&f->call, f->named = jtext_find(params, "taskId"), &f->target);
    return (f->target.state = route_to_sole_member(hub_call_view(&f->call))) ? ROUTED
                                                                             : ROUTED_NOWHERE;
}

static void refuse_unknown(Forward *f) {
    Method method = hub_call_request(&f->call)->method;
    bool is_stateless = hub_call_is_stateless(&f->call);
    MessageName storage;
    Slice name = name_for_error(f->named, &storage);

    if (f->indirection != CALLED_DIRECTLY)
        search_tools_fail(
            &f->call, "There is no tool of that name. search_tools finds those that there are.");
    else if (names_uri(method))
        hub_call_refuse(&f->call,
                        is_stateless || method_names_skill(method) ? JSONRPC_INVALID_PARAMS
                                                                   : JSONRPC_NO_SUCH_RESOURCE,
                        "Resource not found: %.*s", SLICE_ARGS(name));
    else if (method_takes_input(method) || method == METHOD_COMPLETE || method_names_task(method))
        hub_call_refuse(&f->call, JSONRPC_INVALID_PARAMS, "Unknown %s: %.*s",
                        method == METHOD_TOOL_CALL    ? "tool"
                        : method == METHOD_PROMPT_GET ? "prompt"
                        : method == METHOD_COMPLETE   ? "prompt or resource"
                                                      : "task",
                        SLICE_ARGS(name));
    else
        hub_call_refuse(&f->call, JSONRPC_METHOD_NOT_FOUND,
                        "Method not found: a hub cannot tell which of its servers this is for");
}

/* Returns true if the call is routed. Otherwise it is waiting, or has ended. */
static bool find_member(Forward *f) {
    const HubConfig *config = f->call.s->named_hub->config;

    if (!f->has_begun && config && config->search)
        f->indirection = search_tools_unwrap(&f->call);
    f->has_begun = true;
    if (f->indirection == CALLED_WRONGLY) {
        search_tools_fail(
            &f->call, "This tool needs \"name\", a string, and takes \"arguments\", an object.");
        return false;
    }

    Routing routing = route(f);
    if (routing == ROUTED_NOWHERE)
        refuse_unknown(f);
    if (routing != ROUTED || !f->target.state)
        return false;
    if (f->indirection == CALLED_IF_READ_ONLY &&
        !(f->target.item && f->target.item->is_read_only)) {
        search_tools_fail(&f->call,
                          "That tool was not run: it does not have readOnlyHint. Use call_tool.");
        return false;
    }
    return true;
}

static void note_subscription(Forward *f) {
    char ***uris = &f->target.state->session.plain_uris;
    AUTO_FREE char *uri = jtext_string_dup(buffer_slice(&f->target.own));

    if (!uri || strlen(uri) > RULED_URI_MAX ||
        strv_contains(*uris, uri) == (f->target.form == URI_PLAIN))
        return;
    if (f->target.form != URI_PLAIN)
        strv_remove(*uris, uri);
    else if (strv_length(*uris) < PLAIN_URIS_MAX)
        strv_push(uris, slice_of(uri));
}

/* Returns the envelope that `reply` then points into, or NULL if the reply stays as it is. */
static Envelope *add_notice(ServerState *server_state, Message *reply) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_SPLICE Splice s;
    Rope rope;

    splice_init(&s, reply);
    if (!server_state_add_notice(&s) || !splice_finish(&s, &rope))
        return NULL;
    rope_write(&text, &rope);

    Envelope *changed = message_rewrite(reply, &text);
    if (changed)
        server_state_step(server_state, STATE_ON_NOTICE);
    return changed;
}

static void on_message(MemberRequest *r, const Message *received, bool is_reply) {
    Forward *f = CONTAINER_OF(r, Forward, request);
    CLEANUP(blob_unref) Blob *copy = NULL;
    MemberState *state = f->target.state;
    ServerState *server_state = &state->session.server_state;
    Message m = *received;
    Rope reply;

    if (!is_reply) {
        from_member_pass(f->call.s, state, &f->call, &m);
        return;
    }
    if (hub_call_request(&f->call)->method == METHOD_TOOL_CALL && message_has(&m, FIELD_RESULT)) {
        state->session.has_called = true;
        if (!state->member->entry.keeps_no_state)
            server_state_step(server_state,
                              f->is_read_only ? STATE_ON_READ : STATE_ON_CALL_ANSWERED);
    }

    CLEANUP(envelope_free) Envelope *noted = f->needs_notice ? add_notice(server_state, &m) : NULL;
    if (tagging_mark_message(&state->member->naming, &m, f->target.form, &copy, &reply))
        hub_call_answer(&f->call, &reply, jsonrpc_error_code(&m));
    else
        hub_call_fail(&f->call, NO_MEMORY);
}

static void on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    Forward *f = CONTAINER_OF(r, Forward, request);

    /* No server has seen the call, so it can be retried in a new session, or on another node. */
    if (outcome == LINK_NOT_FOUND && hub_call_view(&f->call)->kind == VIEW_SESSION &&
        !f->is_second_try) {
        f->is_second_try = true;
        f->is_sent = false;
        f->attempt = 0;
        member_state_lose_session(f->target.state);
        f->call.ops->advance(&f->call);
    } else if (outcome == LINK_TRY_OTHER_NODE && pending_refuse(f->call.pending, outcome, cause)) {
        hub_call_cancel(&f->call, NULL);
    } else
        hub_call_fail(&f->call, cause);
}

static void on_held(MemberRequest *r, bool is_held) {
    Forward *f = CONTAINER_OF(r, Forward, request);

    if (!pending_set_held(f->call.pending, is_held) && is_held)
        hub_call_fail(&f->call, PENDING_CLIENT_LEFT);
}

static uint16_t flags_of(const Forward *f) {
    const ExchangeHead *head = &f->call.s->head;

    return (f->call.can_stream && !f->target.state->member->entry.json_only ? LINK_CAN_STREAM : 0) |
           (head->draining ? LINK_DRAINING : 0) | (head->any_node ? LINK_ANY_NODE : 0);
}

static void send_to_member(Forward *f) {
    static const MemberRequestOps ops = {on_message, on_ended, on_held};
    const Message *m = hub_call_request(&f->call);
    Slice related = jtext_find(jtext_find(message_get(m, FIELD_META), META_RELATED_TASK), "taskId");
    CLEANUP(untagged_clear) Untagged task = {0};
    AUTO_BUFFER Buffer headers = {0};
    HubSession *s = f->call.s;
    MemberState *state = f->target.state;

    if (related.data && !untag(TAG_TASK, related, &task))
        related = SLICE_NONE;

    Rope body = message_edited(m,
                               (RopeEdit[]){{f->named, buffer_slice(&f->target.own)},
                                            {related, buffer_slice(&task.value)}},
                               2);
    MemberRequestSpec spec = {hub_call_is_stateless(&f->call) ? LINK_STATELESS_POST : LINK_MCP_POST,
                              flags_of(f), .body = &body};
    spec.open.param_headers = f->indirection == CALLED_DIRECTLY ? slice_of(s->param_headers)
                                                                : SLICE(PARAM_HEADERS_NOT_KNOWN);
    TraceText trace;
    if (trace_is_set(&f->call.trace))
        spec.open.traceparent = trace_text_inside(trace_format(&f->call.trace, &trace));
    member_state_prepare(state, &spec, &headers);
    if (f->target.own.failed || headers.failed) {
        hub_call_fail(&f->call, NO_MEMORY);
        return;
    }

    if (m->method == METHOD_SUBSCRIBE)
        note_subscription(f);
    if (m->method == METHOD_READ && slice_starts_with(buffer_slice(&f->target.own), SLICE("\"ui:")))
        state->view->last_app = state;
    f->is_sent = true;
    member_request_open(&f->request, &ops, state->member, &s->flow, &spec);
}

/* For a session that the pool has forgotten. Returns false if it has refused the call. */
static bool check_server_state(Forward *f) {
    const Message *request = hub_call_request(&f->call);
    MemberState *state = f->target.state;
    ServerState *server_state = &state->session.server_state;
    AUTO_BUFFER Buffer text = {0};
    MessageName name;

    if (state->view->kind != VIEW_SESSION || state->member->entry.keeps_no_state)
        return true;

    const ListingItem *tool =
        server_state_has_writes(server_state)
            ? NULL
            : listing_find(state->listings[LIST_TOOLS], message_name(request, FIELD_NAME, &name));
    f->is_read_only = tool && tool->is_read_only;

    StateVerdict verdict = server_state_judge(server_state, request,
                                              pending_arrival(f->call.pending), f->is_read_only);
    f->needs_notice = verdict == STATE_ADDS_NOTICE;
    if (verdict != STATE_REFUSES)
        return true;
    server_state_step(server_state, STATE_ON_TOLD);
    f->refusal = OUTCOME_STATE_LOST;
    server_state_write_refusal(&text, message_get(request, FIELD_ID));

    Rope reply = jsonrpc_reply_or_no_memory(&text, message_get(request, FIELD_ID));
    hub_call_answer(&f->call, &reply, 0);
    return false;
}

static void forward_advance(HubCall *call) {
    Forward *f = CONTAINER_OF(call, Forward, call);
    const char *why;

    if (!f->is_routed && !find_member(f))
        return;
    f->is_routed = true;

    /* Must follow routing, which replaces a call_tool request with the request that it wraps. */
    const Message *request = hub_call_request(call);
    if (request->method == METHOD_TOOL_CALL && !check_server_state(f))
        return;

    size_t size = message_get(request, FIELD_WHOLE).size;
    MemberOpenResult opening = member_state_open(f->target.state, size, &f->attempt, &why);
    if (opening == MEMBER_OPEN_DONE)
        send_to_member(f);
    else if (opening == MEMBER_OPEN_WAITS)
        view_wait(hub_call_view(call), &call->waiter);
    else {
        f->refusal = opening == MEMBER_OPEN_FAILED ? OUTCOME_START_FAILED : OUTCOME_REFUSED;
        hub_call_fail(call, why);
    }
}

static void note_unsent_call(Forward *f, bool is_aborted) {
    const HubCall *call = &f->call;
    const HubMember *member = f->is_routed ? f->target.state->member : NULL;
    Caller caller = session_caller(call->s->session);
    MessageName storage;
    Slice tool = name_for_error(member ? buffer_slice(&f->target.own)
                                       : message_get(hub_call_request(call), FIELD_NAME),
                                &storage);
    Outcome outcome = f->refusal
                          ?: is_aborted             ? OUTCOME_CLOSED
                         : member && !call->failure ? OUTCOME_CANCELLED
                                                    : OUTCOME_REFUSED;

    named_hub_note_refused_call(call->s->named_hub, member, outcome,
                                (CallLogEntry){.session = call->s->session,
                                               .tool = tool,
                                               .user = caller.user,
                                               .address = caller.address,
                                               .cause = call->failure});
}

static void forward_clear(HubCall *call, bool is_aborted) {
    Forward *f = CONTAINER_OF(call, Forward, call);

    if (!f->is_sent && hub_call_request(call)->method == METHOD_TOOL_CALL)
        note_unsent_call(f, is_aborted);
    member_request_close(&f->request, is_aborted);
    target_clear(&f->target);
}

static void forward_cancel(HubCall *call, const Message *notification) {
    Forward *f = CONTAINER_OF(call, Forward, call);
    Rope cancellation = message_edited(notification, NULL, 0);

    if (member_request_is_open(&f->request))
        member_state_send(f->target.state, &cancellation);
}

const HubCallOps forward_ops = {sizeof(Forward), forward_advance, forward_clear,
                                .cancel = forward_cancel, .is_urgent = true};
