/* What the client is told of each verdict, and what the administrator. */
#include "pool/request/request-private.h"
#include "protocol/mcp/roots.h"

typedef struct Refusal {
    LinkOutcome outcome;
    const char *message; /* NULL if it depends on the request */
    bool is_counted;     /* among the server's errors, as one of its limits */
} Refusal;

static const Refusal refusals[VERDICT_COUNT] = {
    [REFUSED_STOPPING] = {LINK_UNAVAILABLE, "Unavailable: " POOL_STOPPING, false},
    [REFUSED_UNKNOWN_SERVER] = {LINK_NOT_FOUND, "Unknown server", false},
    [REFUSED_MALFORMED] = {LINK_BAD_REQUEST, "The pool cannot read this request from the front",
                           false},
    [REFUSED_NOT_ALLOWED] = {LINK_NOT_ALLOWED, NULL, false},
    [REFUSED_TOO_FAST] = {LINK_TOO_FAST,
                          "Too many requests: this user is over the limit for a minute "
                          "(maxCallsPerUser)",
                          true},
    [REFUSED_MEMORY] = {LINK_UNAVAILABLE, "The relay holds too many calls and unread messages",
                        true},
    [REFUSED_INVALID_BODY] = {LINK_BAD_REQUEST, NULL, false},
    [REFUSED_ROOTS] = {LINK_FORBIDDEN, "Refused: " ROOTS_REFUSAL, false},
    [REFUSED_FAILING] = {LINK_UNAVAILABLE, NULL, false},
    [REFUSED_HEADERS_CHANGED] = {LINK_UNAVAILABLE,
                                 "Unavailable: the server's headerEnv has just changed", true},
    [REFUSED_UNKNOWN_SESSION] = {LINK_NOT_FOUND, "Session not found: it has ended, or never was",
                                 false},
    [REFUSED_VERSION] = {LINK_BAD_REQUEST,
                         "Unsupported MCP-Protocol-Version: send the one that the server agreed to",
                         false},
    [REFUSED_DRAINING] = {LINK_ELSEWHERE,
                          "Unavailable: this node is draining, and begins nothing new", false},
    [REFUSED_MISDIRECTED] = {LINK_ELSEWHERE,
                             "Misdirected: a user's sessions belong on one node (scope)", false},
    [REFUSED_RESTARTING] = {LINK_UNAVAILABLE, "Unavailable: the pool is about to restart", true},
    [REFUSED_USERS_SESSIONS] = {LINK_UNAVAILABLE,
                                "This user has too many sessions (maxSessionsPerUser)", true},
    [REFUSED_SESSIONS] = {LINK_UNAVAILABLE, "This server has too many sessions (maxSessions)",
                          true},
    [REFUSED_CREDENTIALS_CHANGED] = {LINK_NOT_FOUND,
                                     "Session not found: it has ended, since the caller's "
                                     "credentials have changed",
                                     false},
    [REFUSED_STILL_STARTING] = {LINK_UNAVAILABLE,
                                "Unavailable: the session is still starting with other credentials",
                                true},
    [REFUSED_RETIRING] = {LINK_NOT_FOUND, "Session not found: it ends with its last calls", false},
    [REFUSED_CALLS] = {LINK_UNAVAILABLE, "This session has too many calls in flight", true},
    [REFUSED_UNREAD] = {LINK_UNAVAILABLE,
                        "This session has too many messages that its client has not read", true},
    [REFUSED_CONGESTED] = {LINK_UNAVAILABLE,
                           "The server has not yet read the messages before this one", true},
    [REFUSED_ERRNO] = {LINK_UNAVAILABLE, NULL, true},
};

static const char *message_for(const Request *r, Verdict verdict, Buffer *storage) {
    switch (verdict) {
    case REFUSED_NOT_ALLOWED:
        access_write_scopes(storage, &r->server->config.access);
        return buffer_string(storage);
    case REFUSED_INVALID_BODY:
        return envelope_client_fault(r->arrival.body);
    case REFUSED_FAILING:
        return server_processes_failure(service_processes(r->service));
    case REFUSED_ERRNO:
        return process_explain(r->error);
    default:
        return refusals[verdict].message;
    }
}

/* The rest are the client's own business, or have been logged where they arose. */
static void log_refusal(const Request *r, Verdict verdict) {
    Slice user = r->arrival.caller.user;
    Server *server = r->server;

    switch (verdict) {
    case REFUSED_NOT_ALLOWED:
        server_warn(server, "\"%.*s\" is refused (allow)", SLICE_ARGS(user));
        break;
    case REFUSED_TOO_FAST:
        server_warn(server, "\"%.*s\" is over %u calls a minute (maxCallsPerUser)",
                    SLICE_ARGS(user), server->config.access.calls_per_minute);
        break;
    case REFUSED_MEMORY:
        server_warn(server, "a message is turned away: the pool holds too much (maxMessageSize)");
        break;
    case REFUSED_ROOTS:
        server_warn(server, "a message is refused: " ROOTS_REFUSAL);
        break;
    case REFUSED_USERS_SESSIONS:
        server_warn(server, "\"%.*s\" is turned away with %u sessions (maxSessionsPerUser)",
                    SLICE_ARGS(user), server->config.access.max_sessions);
        break;
    case REFUSED_SESSIONS:
        server_warn(server, "a client is turned away: there are %u sessions (maxSessions)",
                    server->config.max_sessions);
        break;
    case REFUSED_RESTARTING:
    case REFUSED_CALLS:
    case REFUSED_UNREAD:
        server_warn(server, "a call is turned away: %s", refusals[verdict].message);
        break;
    case REFUSED_CONGESTED:
        server_warn(server, "a message is turned away: the server has not read the earlier ones");
        break;
    default:
        break;
    }
}

void request_refuse(const Request *r, Verdict verdict) {
    AUTO_BUFFER Buffer storage = {0};
    const char *message = message_for(r, verdict, &storage);
    LinkOutcome outcome = refusals[verdict].outcome;

    log_refusal(r, verdict);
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
