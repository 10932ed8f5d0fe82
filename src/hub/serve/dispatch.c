/*
 * Serves an exchange from the front. The hub checks only what is its own: its `allow`, its sessions
 * and its memory. All else is the business of the member's pool, which gets the caller's identity.
 */
#include <errno.h>

#include "hub/serve/serve-private.h"
#include "hub/views/member-session.h"
#include "hub/views/view-sync.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/repair.h"
#include "lib/mcp/revision.h"

#define SESSIONS_MAX 10000
#define CALLS_PER_SESSION_MAX 4096

typedef struct Visit {
    Hub *hub;
    Exchange *exchange;
    const ExchangeHead *head;
    const LinkOpen *open;
    const Envelope *body;
    Caller caller;
    NamedHub *named_hub;
    HubSession *s;
    bool is_new;
} Visit;

static void note_refused_calls(const Visit *v, const char *cause) {
    for (size_t i = 0; v->named_hub && v->body && i < envelope_count(v->body); i++) {
        Message m = envelope_message(v->body, i);
        MessageName tool;

        if (m.method == METHOD_TOOL_CALL)
            named_hub_note_refused_call(v->named_hub, NULL, OUTCOME_REFUSED,
                                        (CallLogEntry){.tool = message_name(&m, FIELD_NAME, &tool),
                                                       .user = v->caller.user,
                                                       .address = v->caller.address,
                                                       .cause = cause});
    }
}

/* Each step returns false once it has ended the exchange. */
static bool refuse(const Visit *v, LinkOutcome outcome, const char *cause) {
    /* After the other outcomes, the client or the edge sends it again. */
    if (outcome == LINK_NOT_ALLOWED)
        note_refused_calls(v, "the hub is closed to this user (allow)");
    else if (outcome == LINK_UNAVAILABLE)
        note_refused_calls(v, cause);
    exchange_end(v->exchange, outcome, cause);
    return false;
}

static bool begins_with_initialize(const Visit *v) {
    return v->body && envelope_message(v->body, 0).method == METHOD_INITIALIZE;
}

static bool is_sessionless(const Visit *v) {
    return v->head->operation == LINK_STATELESS_POST ||
           (v->head->operation == LINK_MCP_POST && v->open->session.size == 0 &&
            !begins_with_initialize(v));
}

static size_t count_requests(const Envelope *body) {
    size_t n = 0;

    for (size_t i = 0; body && i < envelope_count(body); i++)
        n += envelope_message(body, i).kind == MESSAGE_REQUEST;
    return n;
}

static bool check_caller(Visit *v) {
    const HubConfig *config = v->named_hub ? v->named_hub->config : NULL;
    AUTO_BUFFER Buffer scopes = {0};

    if (!config)
        return refuse(v, LINK_NOT_FOUND, "Unknown hub");
    if (v->head->operation < LINK_MCP_POST || v->head->operation > LINK_STATELESS_POST ||
        (v->body && (!envelope_is_json(v->body) || envelope_client_fault(v->body))))
        return refuse(v, LINK_BAD_REQUEST, "The hub cannot read this request from the front");
    if (!hub_config_allows(config, &v->caller)) {
        warn_about(&v->named_hub->log, "\"%.*s\" is refused (allow)", SLICE_ARGS(v->caller.user));
        user_patterns_write_scopes(&scopes, config->allow);
        return refuse(v, LINK_NOT_ALLOWED, buffer_string(&scopes));
    }
    /* An answer or a cancellation may be what the calls in flight need in order to end. */
    if (v->hub->stopping && (!v->body || count_requests(v->body) > 0))
        return refuse(
            v, v->head->draining && v->open->session.size == 0 ? LINK_ELSEWHERE : LINK_UNAVAILABLE,
            "Unavailable: " HUB_STOPPING);
    if (buffer_memory_in_use() > shared_settings_memory_limit(&v->hub->shared) &&
        count_requests(v->body) > 0)
        return refuse(v, LINK_UNAVAILABLE, "The relay holds too many calls and unread messages");
    return v->head->operation != LINK_HEALTH || refuse(v, LINK_DONE, NULL);
}

static bool find_session(Visit *v) {
    LinkOperation operation = v->head->operation;
    bool is_sse = operation == LINK_SSE_GET || operation == LINK_SSE_POST;
    Slice version = v->open->protocol_version;

    if (is_sessionless(v) || (operation == LINK_MCP_POST && begins_with_initialize(v)))
        return true;

    HubSession *s = session_find(v->named_hub->set, v->open->session, v->caller.user);
    bool found =
        s && session_info(s->session)->transport == (is_sse ? TRANSPORT_SSE : TRANSPORT_STREAMABLE);

    /* A stream that resumes no session of ours begins a new one. */
    if (operation == LINK_SSE_GET &&
        (!found || !link_parse_cursor(v->open->cursor, &(EventCursor){0})))
        return true;
    if (!found)
        return refuse(v, LINK_NOT_FOUND, "Session not found: it has ended, or never was");
    if (!is_sse && version.size > 0 && !revision_is_known(version))
        return refuse(v, LINK_BAD_REQUEST,
                      "Unsupported MCP-Protocol-Version: send the one that the server agreed to");
    if (session_count_pending(s->session) + count_requests(v->body) > CALLS_PER_SESSION_MAX)
        return refuse(v, LINK_UNAVAILABLE, "This session has too many calls in flight");
    v->s = s;
    return true;
}

static bool has_member_by_user(const Visit *v) {
    LIST_FOREACH(HubMember, member, &v->hub->member_table.all, node)
        if (member->entry.is_by_user && hub_offers_member(v->named_hub->config, member, &v->caller))
            return true;
    return false;
}

static bool is_callers(void *hub_session, void *visit) {
    return slice_equal(session_caller(((HubSession *)hub_session)->session).user,
                       ((Visit *)visit)->caller.user);
}

static bool is_anyones(void *hub_session, void *visit) {
    return true;
}

/* The caller's own go first, so that one who begins thousands pushes out nobody else's. */
static bool make_room(Visit *v) {
    HubSession *s = session_set_find_unused(v->named_hub->set, is_callers, v)
                        ?: session_set_find_unused(v->named_hub->set, is_anyones, v);

    if (s)
        session_end(
            s->session,
            &(CloseReason){.message =
                               "Connection closed: it was unused, and is forgotten to make room"});
    return s;
}

static bool begin_session(Visit *v) {
    bool is_stateless = is_sessionless(v);
    Session *session;

    if (v->s)
        return true;

    /* Whether a retry belongs on this node is for its member to say. */
    Message m = v->body ? envelope_message(v->body, 0) : (Message){0};
    bool may_go_on = v->body && v->head->operation == LINK_STATELESS_POST &&
                     message_has(&m, FIELD_REQUEST_STATE);
    if (v->head->draining && !may_go_on)
        return refuse(v, LINK_ELSEWHERE,
                      "Unavailable: this node is draining, and begins nothing new");
    if (v->head->any_node && !may_go_on && has_member_by_user(v))
        return refuse(v, LINK_ELSEWHERE,
                      "Misdirected: a user's sessions belong on one node (scope)");
    if (v->named_hub->n_sessions[is_stateless] >= SESSIONS_MAX && (is_stateless || !make_room(v)))
        return refuse(v, LINK_UNAVAILABLE, "This hub has too many sessions");

    Transport transport = is_stateless ? TRANSPORT_STATELESS
                          : v->body    ? TRANSPORT_STREAMABLE
                                       : TRANSPORT_SSE;
    Slice capabilities = v->head->operation != LINK_STATELESS_POST ? SLICE_NONE
                         : m.kind == MESSAGE_REQUEST ? message_get(&m, FIELD_META_CAPABILITIES)
                                                     : SLICE("{}");
    if (session_new(v->named_hub->set, transport, &v->caller, &session) < 0 ||
        hub_session_new(v->named_hub, session, &v->caller, capabilities, &v->s) < 0 || !v->s)
        return refuse(v, LINK_UNAVAILABLE, "Unavailable: the relay is out of memory");
    v->is_new = true;
    if (is_stateless)
        v->s->head = *v->head;
    return true;
}

static bool note_caller(Visit *v) {
    HubSession *s = v->s;
    Slice headers = v->open->param_headers;

    if (!session_is_stateless(s->session))
        s->view->id = session_id(s->session);
    if (session_note_caller(s->session, &v->caller) == 0 &&
        (headers.size == 0 || (s->param_headers = s->param_headers ?: slice_dup(headers))) &&
        view_note_caller(s->view, &v->caller, v->body || v->head->operation == LINK_SSE_GET) == 0)
        return true;
    session_touch(s->session);
    return refuse(v, LINK_UNAVAILABLE, "Unavailable: the relay is out of memory");
}

/* Members get the client's handshake, with the revision that the hub agrees to. */
static bool keep_handshake(HubSession *s, const Message *initialize) {
    AUTO_FREE char *kept = handshake_params_keep(initialize);
    Slice given = slice_of(kept), version = jtext_find(given, "protocolVersion");
    AUTO_BUFFER Buffer handshake = {0};
    char storage[256];

    if (!jtext_is_string(version) || !revision_is_known(jtext_inside(version)))
        version = SLICE("\"" REVISION_LATEST "\"");
    buffer_append_char(&handshake, '{');
    json_write_member(&handshake, "protocolVersion", version);
    json_write_member(&handshake, "capabilities",
                      jtext_is_object(jtext_find(given, "capabilities"))
                          ? jtext_find(given, "capabilities")
                          : SLICE("{}"));
    json_write_member(&handshake, "clientInfo",
                      jtext_is_object(jtext_find(given, "clientInfo"))
                          ? jtext_find(given, "clientInfo")
                          : SLICE(RELAY_INFO));
    buffer_append_char(&handshake, '}');
    if (!kept || handshake.failed)
        return false;

    free(s->view->handshake);
    s->view->handshake = buffer_take(&handshake);
    session_note_client(s->session,
                        jtext_string_content(jtext_find(jtext_find(given, "clientInfo"), "name"),
                                             storage, sizeof storage),
                        true);
    return true;
}

static void set_log_level(HubSession *s, Post *post, const Message *request) {
    LogLevel level = log_level_read(message_get(request, FIELD_LEVEL));

    if (level == LOG_LEVEL_NONE) {
        post_answer(post, request, JSONRPC_INVALID_PARAMS,
                    "Invalid params: there is no such level");
        return;
    }
    if (s->view->kind == VIEW_SESSION) {
        s->view->log_level = level;
        session_note_change(s->session, false);
    }
    MEMBER_STATES_FOREACH(state, s->view)
        member_state_send_log_level(state);
    post_answer(post, request, 0, "{}");
}

/* As a call, so that the session ends with it. */
static void refuse_large_handshake(HubCall *call) {
    hub_call_refuse(call, JSONRPC_INVALID_PARAMS,
                    "Invalid params: the handshake must be at most 16 KiB");
}

static const HubCallOps *ops_for(const HubSession *s, const Message *request) {
    if (method_only_asks(request->method))
        return method_lists(request->method) ? &list_ops : &initialize_ops;
    if (request->method == METHOD_LISTEN)
        return &listen_ops;
    if (request->method == METHOD_SKILLS_LIST ||
        (request->method == METHOD_TASKS_LIST && s->view->kind == VIEW_SESSION))
        return &gather_ops;
    return s->named_hub->config->search && search_tools_is_search(request) ? &search_ops
                                                                           : &forward_ops;
}

static void take_request(HubSession *s, Post *post, const Message *m) {
    static const HubCallOps oversized_initialize_ops = {sizeof(HubCall),
                                                        .advance = refuse_large_handshake};
    bool is_modern = s->view->kind == VIEW_STATELESS;

    if (m->method == METHOD_PING) {
        post_answer(post, m, 0, "{}");
    } else if (m->method == METHOD_SET_LEVEL) {
        set_log_level(s, post, m);
    } else if (is_modern ? m->method == METHOD_INITIALIZE
                         : m->method == METHOD_DISCOVER || m->method == METHOD_LISTEN) {
        post_answer(post, m, JSONRPC_METHOD_NOT_FOUND, REVISION_DECLINED);
    } else if (m->method == METHOD_INITIALIZE && !keep_handshake(s, m)) {
        hub_call_begin(s, post, &oversized_initialize_ops, m);
    } else {
        /* A client of HTTP+SSE may skip the handshake. */
        if (m->method != METHOD_INITIALIZE && s->view->kind == VIEW_SESSION &&
            !session_info(s->session)->is_initialized)
            session_note_initialized(s->session,
                                     jtext_find(slice_of(s->view->handshake), "protocolVersion"));
        hub_call_begin(s, post, ops_for(s, m), m);
    }
}

static void take_messages(const Visit *v) {
    Post post;

    if (v->is_new && !session_is_stateless(v->s->session))
        session_announce(v->s->session, v->exchange);
    if (!post_begin(&post, v->s->session, v->exchange))
        return;
    post.traceparent = v->open->traceparent;
    for (size_t i = 0; i < envelope_count(v->body); i++) {
        Message m = envelope_message(v->body, i);
        CLEANUP(envelope_free) Envelope *repaired = message_repair(&m);

        if (m.kind == MESSAGE_REQUEST) {
            post_take_request(&post, i, &m);
            take_request(v->s, &post, &m);
        } else
            to_member_pass(v->s, &m);
    }
    post_end(&post);
}

void hub_dispatch(Hub *hub, Exchange *x, const LinkOpen *open, const Envelope *body) {
    Visit v = {hub,
               x,
               exchange_head(x),
               open,
               body,
               {open->user.size > 0 ? open->user : SLICE(USER_ANONYMOUS), open->address,
                open->claims, open->env_headers},
               .named_hub = hub_find_named(hub, open->server)};
    EventCursor cursor;

    if (!check_caller(&v) || !find_session(&v) || !begin_session(&v) || !note_caller(&v))
        return;

    Session *session = v.s->session;
    if (body) {
        take_messages(&v);
    } else if (v.head->operation == LINK_MCP_DELETE) {
        session_end(session,
                    &(CloseReason){.message = "Connection closed: the session was deleted"});
        exchange_end(x, LINK_DONE, NULL);
    } else {
        if (v.is_new)
            session_touch(session);
        session_resume(session, x,
                       !v.is_new && link_parse_cursor(open->cursor, &cursor) ? &cursor : NULL);
    }
}
