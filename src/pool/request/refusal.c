/* What the client is told of each verdict, and what the administrator. */
#include "lib/audit/call-log.h"
#include "lib/mcp/roots.h"
#include "pool/request/request-private.h"

/* Of one batch. */
#define CALLS_LOGGED_MAX 8

typedef struct Refusal {
    LinkOutcome outcome;
    bool is_counted;     /* among the server's errors, as one of its limits */
    const char *message; /* NULL if it depends on the request */
} Refusal;

static const Refusal refusals[VERDICT_COUNT] = {
    [REFUSED_STOPPING] = {LINK_UNAVAILABLE, false, "Unavailable: " POOL_STOPPING},
    [REFUSED_UNKNOWN_SERVER] = {LINK_NOT_FOUND, false, "Unknown server"},
    [REFUSED_MALFORMED] = {LINK_BAD_REQUEST, false,
                           "The pool cannot read this request from the front"},
    [REFUSED_NOT_ALLOWED] = {LINK_NOT_ALLOWED, false, NULL},
    [REFUSED_NO_SANDBOX] = {LINK_UNAVAILABLE, true,
                            "Unavailable: a login has been turned on, and this server gets its "
                            "sandbox with 'mcp-relay reload'"},
    [REFUSED_TOO_FAST] = {LINK_TOO_FAST, true,
                          "Too many requests: this user is over the limit for a minute "
                          "(maxCallsPerUser)"},
    [REFUSED_MEMORY] = {LINK_UNAVAILABLE, true,
                        "The relay holds too many calls and unread messages"},
    [REFUSED_INVALID_BODY] = {LINK_BAD_REQUEST, false, NULL},
    [REFUSED_ROOTS] = {LINK_FORBIDDEN, false, "Refused: " ROOTS_REFUSAL},
    [REFUSED_FAILING] = {LINK_UNAVAILABLE, false, NULL},
    [REFUSED_HEADERS_CHANGED] = {LINK_UNAVAILABLE, true,
                                 "Unavailable: the server's headerEnv has just changed"},
    [REFUSED_UNKNOWN_SESSION] = {LINK_NOT_FOUND, false,
                                 "Session not found: it has ended, or never was"},
    [REFUSED_SESSION_EXISTS] = {LINK_MOVED, false, "The session has begun already"},
    [REFUSED_VERSION] =
        {LINK_BAD_REQUEST, false,
         "Unsupported MCP-Protocol-Version: send the one that the server agreed to"},
    [REFUSED_DRAINING] = {LINK_ELSEWHERE, false,
                          "Unavailable: this node is draining, and begins nothing new"},
    [REFUSED_MISDIRECTED] = {LINK_ELSEWHERE, false,
                             "Misdirected: a user's sessions belong on one node (scope)"},
    [REFUSED_RESTARTING] = {LINK_UNAVAILABLE, true, "Unavailable: the pool is about to restart"},
    [REFUSED_USERS_SESSIONS] = {LINK_UNAVAILABLE, true,
                                "This user has too many sessions (maxSessionsPerUser)"},
    [REFUSED_SESSIONS] = {LINK_UNAVAILABLE, true,
                          "This server has too many sessions (maxSessions)"},
    [REFUSED_CREDENTIALS_CHANGED] = {LINK_NOT_FOUND, false,
                                     "Session not found: it has ended, since the caller's "
                                     "credentials have changed"},
    [REFUSED_STILL_STARTING] =
        {LINK_UNAVAILABLE, true,
         "Unavailable: the session is still starting with other credentials"},
    [REFUSED_RETIRING] = {LINK_NOT_FOUND, false, "Session not found: it ends with its last calls"},
    [REFUSED_CALLS] = {LINK_UNAVAILABLE, true, "This session has too many calls in flight"},
    [REFUSED_UNREAD] = {LINK_UNAVAILABLE, true,
                        "This session has too many messages that its client has not read"},
    [REFUSED_CONGESTED] = {LINK_UNAVAILABLE, true,
                           "The server has not yet read the messages before this one"},
    [REFUSED_ERRNO] = {LINK_UNAVAILABLE, true, NULL},
};

static const char *message_for(const Request *r, Verdict verdict, Buffer *storage) {
    switch (verdict) {
    case REFUSED_NOT_ALLOWED:
        user_patterns_write_scopes(storage, r->server->config.access.allow);
        return buffer_string(storage);
    case REFUSED_INVALID_BODY:
        return envelope_client_fault(r->arrival.body);
    case REFUSED_FAILING:
        return r->arrival.head.operation == LINK_HEALTH
                   ? r->server->health.cause
                   : server_processes_failure(service_processes(r->service));
    case REFUSED_ERRNO:
        return process_explain(r->error);
    default:
        return refusals[verdict].message;
    }
}

/* The rest are the client's own business, or have been logged where they arose. */
static void write_for_log(Buffer *out, const Request *r, Verdict verdict) {
    Slice user = r->arrival.caller.user;
    const Server *server = r->server;

    switch (verdict) {
    case REFUSED_NOT_ALLOWED:
        buffer_printf(out, "\"%.*s\" is refused (allow)", SLICE_ARGS(user));
        break;
    case REFUSED_TOO_FAST:
        buffer_printf(out, "\"%.*s\" is over %u calls a minute (maxCallsPerUser)", SLICE_ARGS(user),
                      server->config.access.calls_per_minute);
        break;
    case REFUSED_MEMORY:
        buffer_printf(out, "a message is turned away: the pool holds too much (maxMessageSize)");
        break;
    case REFUSED_ROOTS:
        buffer_printf(out, "a message is refused: " ROOTS_REFUSAL);
        break;
    case REFUSED_USERS_SESSIONS:
        buffer_printf(out, "\"%.*s\" is turned away with %u sessions (maxSessionsPerUser)",
                      SLICE_ARGS(user), server->config.access.max_sessions);
        break;
    case REFUSED_SESSIONS:
        buffer_printf(out, "a client is turned away: there are %u sessions (maxSessions)",
                      server->config.max_sessions);
        break;
    case REFUSED_RESTARTING:
    case REFUSED_CALLS:
    case REFUSED_UNREAD:
        buffer_printf(out, "a call is turned away: %s", refusals[verdict].message);
        break;
    case REFUSED_CONGESTED:
        buffer_printf(out, "a message is turned away: the server has not read the earlier ones");
        break;
    default:
        break;
    }
}

/* Usage and an audit trail have the tool calls that were turned away too. With no `cause`, only
 * usage. */
static void note_calls(const Request *r, const char *cause) {
    for (size_t i = 0; r->arrival.body && i < envelope_count(r->arrival.body); i++) {
        Message m = envelope_message(r->arrival.body, i);
        MessageName storage;

        if (m.method != METHOD_TOOL_CALL)
            continue;

        Slice tool = message_name(&m, FIELD_NAME, &storage);
        recorder_add_refusal(&r->pool->recorder, slice_of(r->server->config.name),
                             r->arrival.caller.user, tool, OUTCOME_REFUSED);
        if (cause && i < CALLS_LOGGED_MAX)
            server_log_call(r->server, &(CallLogEntry){.method = SLICE("tools/call"),
                                                       .tool = tool,
                                                       .user = r->arrival.caller.user,
                                                       .address = r->arrival.caller.address,
                                                       .outcome = outcome_name(OUTCOME_REFUSED),
                                                       .cause = cause});
    }
}

void request_refuse(const Request *r, Verdict verdict) {
    AUTO_BUFFER Buffer storage = {0}, warning = {0};
    const char *message = message_for(r, verdict, &storage);
    LinkOutcome outcome = refusals[verdict].outcome;

    write_for_log(&warning, r, verdict);
    if (warning.size > 0)
        server_warn(r->server, "%s", buffer_string(&warning));
    if (verdict == REFUSED_NOT_ALLOWED || verdict == REFUSED_TOO_FAST)
        note_calls(r, buffer_string(&warning));
    else if (refusals[verdict].is_counted || verdict == REFUSED_ROOTS)
        note_calls(r, r->pool->shared.audit ? message : NULL);
    if (refusals[verdict].is_counted)
        r->server->stats.outcomes[OUTCOME_REFUSED]++;
    if (refusals[verdict].is_counted && outcome == LINK_UNAVAILABLE)
        stats_note_error(&r->server->stats, message);

    /* After a drain, the edge may still try another node with what begins something new. */
    if (verdict == REFUSED_STOPPING && r->arrival.head.draining && r->open->session.size == 0)
        outcome = LINK_ELSEWHERE;
    if (outcome == LINK_TOO_FAST)
        exchange_end_too_fast(r->exchange, r->wait, message);
    else
        exchange_end(r->exchange, outcome, message);
}
