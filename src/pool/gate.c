#include "pool/gate.h"

#include <errno.h>

#include "pool/broadcast.h"
#include "pool/call.h"
#include "pool/dispatch.h"
#include "pool/group.h"
#include "pool/record.h"
#include "protocol/mcp/jsonrpc.h"

#define CREDENTIALS_CHANGED "Connection closed: the caller's credentials have changed"

static usec_t spend(Server *server, const Caller *caller, const Envelope *body) {
    CLEANUP(account_unref) Account *account = account_get(server, caller->user);
    size_t n_calls = 0;

    for (size_t i = 0; i < envelope_count(body); i++)
        n_calls += envelope_message(body, i).kind == MESSAGE_REQUEST;
    return account ? account_spend(account, server, n_calls) : SECOND;
}

bool gate_admit(Server *server, Exchange *x, const Caller *caller, const Envelope *body) {
    const AccessConfig *access = &server->config->access;

    if (!access_allows(access, caller)) {
        AUTO_BUFFER Buffer scopes = {0};

        server_warn(server, "\"%.*s\" is refused (allow)", SLICE_ARGS(caller->user));
        access_write_scopes(&scopes, access);
        exchange_end(x, LINK_NOT_ALLOWED, buffer_string(&scopes));
        return false;
    }

    usec_t wait = body && access->calls_per_minute > 0 ? spend(server, caller, body) : 0;
    if (wait == 0)
        return true;
    server_warn(server, "\"%.*s\" is over %u calls a minute (maxCallsPerUser)",
                SLICE_ARGS(caller->user), access->calls_per_minute);
    server->stats.outcomes[OUTCOME_REFUSED]++;
    exchange_end_with_ticket(
        x, LINK_TOO_FAST, (uint32_t)((wait + SECOND - 1) / SECOND),
        "Too many requests: this user is over the limit for a minute (maxCallsPerUser)");
    return false;
}

static bool refuse_session(Server *server, Exchange *x, Slice user) {
    server_warn(server, "\"%.*s\" is turned away with %u sessions (maxSessionsPerUser)",
                SLICE_ARGS(user), server->config->access.max_sessions);
    dispatch_refuse(server, x, "This user has too many sessions (maxSessionsPerUser)");
    return false;
}

bool gate_make_room_for_session(Server *server, Exchange *x, const Caller *caller) {
    CLEANUP(account_unref) Account *account = account_get(server, caller->user);
    unsigned max = server->config->access.max_sessions;

    if (!account) {
        dispatch_refuse_start(server, x, -ENOMEM);
        return false;
    }
    while (max > 0 && account->n_sessions >= max)
        if (!session_forget_one(server, account, true))
            return refuse_session(server, x, caller->user);
    while (server->n_sessions >= server->config->max_sessions)
        if (!session_forget_one(server, account, false)) {
            dispatch_refuse_session(server, x);
            return false;
        }
    return true;
}

bool gate_admit_stateless(const Session *session, Exchange *x) {
    unsigned max = session->server->config->access.max_sessions;

    return max == 0 || session->account->n_stateless <= max ||
           refuse_session(session->server, x, slice_of(session->user));
}

bool gate_read_credentials(Server *server, Exchange *x, const Caller *caller,
                           Credentials *credentials) {
    int r = access_credentials(&server->config->access, caller, credentials);

    /* The front has not yet heard of a reload. */
    if (r == -ENOKEY)
        dispatch_refuse(server, x, "Unavailable: the server's headerEnv has just changed");
    else if (r < 0)
        dispatch_refuse_start(server, x, r);
    return r == 0;
}

static bool rebind(Session *session, Exchange *x, const Credentials *credentials) {
    Server *server = session->server;
    Group *g = session->group;

    if (session->has_used_process && !session_is_revivable(session)) {
        session_end(session, &(Ending){.message = CREDENTIALS_CHANGED});
        exchange_end(
            x, LINK_NOT_FOUND,
            "Session not found: it has ended, since the caller's credentials have changed");
        return false;
    }
    /* Its calls wait for a process that would be dropped. */
    if (session->n_calls > 0 && g->backend && !backend_is_ready(g->backend)) {
        dispatch_refuse(server, x,
                        "Unavailable: the session is still starting with other credentials");
        return false;
    }

    if (!group_is_shared(g))
        group_retire(g, CREDENTIALS_CHANGED);
    else if (session->state == STATE_HELD)
        session_set_state(session, STATE_LOST);

    int r = group_join(session, credentials);
    if (r < 0)
        dispatch_refuse_start(server, x, r);
    return r == 0;
}

bool gate_bind(Session *session, Exchange *x, const Caller *caller) {
    CLEANUP(credentials_clear) Credentials credentials = {0};
    const Group *g = session->group;

    if (session->retirement)
        return true;
    if (!gate_read_credentials(session->server, x, caller, &credentials))
        return false;
    return (g->scope == session->server->config->scope &&
            digest_equal(&credentials.digest, &g->credentials.digest)) ||
           rebind(session, x, &credentials);
}

bool gate_allows_message(const Session *session, const Message *m) {
    const AccessConfig *access = &session->server->config->access;

    if (m->method != METHOD_TOOL_CALL ||
        (access->n_users == 0 && !tool_rules_restrict(&access->tools)))
        return true;

    Caller caller = session_caller(session);
    return access_allows_tool(access, &caller, message_get(m, FIELD_NAME));
}

void gate_refuse_tool(Session *session, Stream *stream, uint32_t serial, const Message *request) {
    AUTO_BUFFER Buffer message = {0};
    RecordName name;

    buffer_printf(&message, "Unknown tool: %.*s",
                  SLICE_ARGS(record_name(request, FIELD_NAME, &name)));
    record_refused_call(session, request, OUTCOME_REFUSED,
                        "the tool is closed to this user (tools)");
    stream_answer_with(stream, serial, message_get(request, FIELD_ID), JSONRPC_INVALID_PARAMS,
                       buffer_string(&message));
}

static bool is_welcome(const Session *session) {
    Caller caller = session_caller(session);

    return access_allows(&session->server->config->access, &caller);
}

void gate_expel(Server *server) {
    const Ending ending = {.message =
                               "Connection closed: who may use the server has changed (allow)"};

    /* It does not know whose its streams are. */
    if (server->broadcast)
        broadcast_stop(server->broadcast, ending.message);
    LIST_FOREACH(Session, session, &server->sessions, server_node)
        if ((session->n_calls > 0 || session_is_listening(session)) && !is_welcome(session))
            session_end(session, &ending);
    LIST_FOREACH(Group, g, &server->groups, server_node)
        LIST_FOREACH(Session, session, &g->sessions, group_node) {
            Call *call = LIST_FIRST(&session->calls, Call, node);

            if (call && g->is_stateless && !is_welcome(session))
                call_abort(call, &ending, true);
        }
}
