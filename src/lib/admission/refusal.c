/* The response, log message and accounting for each refusal. */
#include "lib/admission/admission.h"

#include "lib/config/name-rules.h"
#include "lib/mcp/roots.h"

/* Per batch. */
#define CALLS_LOGGED_MAX 8

typedef struct Refusal {
    LinkOutcome outcome;
    bool is_counted;     /* as one of the target's limits */
    const char *message; /* NULL if it depends on the request */
} Refusal;

static const Refusal refusals[VERDICT_COUNT] = {
    [REFUSED_STOPPING] = {LINK_UNAVAILABLE, false, "Unavailable: " RELAY_STOPPING},
    [REFUSED_UNKNOWN_TARGET] = {LINK_NOT_FOUND, false, NULL},
    [REFUSED_MALFORMED] = {LINK_BAD_REQUEST, false,
                           "The relay cannot read this request from the front"},
    [REFUSED_NOT_ALLOWED] = {LINK_NOT_ALLOWED, false, NULL},
    [REFUSED_BY_TOKEN] = {LINK_FORBIDDEN, false,
                          "Forbidden: this token is narrowed, and does not open this server"},
    [REFUSED_NO_SANDBOX] = {LINK_UNAVAILABLE, true,
                            "Unavailable: a login has been turned on, and this server gets its "
                            "sandbox with 'mcp-relay reload'"},
    [REFUSED_RATE_LIMIT] = {LINK_RATE_LIMITED, true,
                            "Too many requests: this user is over the limit for a minute "
                            "(maxCallsPerUser)"},
    [REFUSED_MEMORY] = {LINK_UNAVAILABLE, true,
                        "The relay holds too many calls and unread messages"},
    [REFUSED_INVALID_BODY] = {LINK_BAD_REQUEST, false, NULL},
    [REFUSED_ROOTS] = {LINK_FORBIDDEN, false, "Refused: " ROOTS_REFUSAL},
    [REFUSED_MARKER] = {LINK_FORBIDDEN, true,
                        "Refused: the message holds the marker of a masked secret (mask)"},
    [REFUSED_FAILING] = {LINK_UNAVAILABLE, false, NULL},
    [REFUSED_HEADERS_CHANGED] = {LINK_UNAVAILABLE, true,
                                 "Unavailable: the server's headerEnv has just changed"},
    [REFUSED_UNKNOWN_SESSION] = {LINK_NOT_FOUND, false,
                                 "Session not found: it has ended, or never was"},
    [REFUSED_SESSION_EXISTS] = {LINK_MOVED, false, "The session has begun already"},
    [REFUSED_VERSION] =
        {LINK_BAD_REQUEST, false,
         "Unsupported MCP-Protocol-Version: send the one that the server agreed to"},
    [REFUSED_DRAINING] = {LINK_TRY_OTHER_NODE, false,
                          "Unavailable: this node is draining, and begins nothing new"},
    [REFUSED_MISDIRECTED] = {LINK_TRY_OTHER_NODE, false,
                             "Misdirected: a user's sessions belong on one node (scope)"},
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
    [REFUSED_NO_RESOURCES] = {LINK_UNAVAILABLE, true, NULL},
};

static const char *message_for(const Admission *a, Verdict verdict, Buffer *storage) {
    switch (verdict) {
    case REFUSED_UNKNOWN_TARGET:
        return a->target.is_hub ? "Unknown hub" : "Unknown server";
    case REFUSED_NOT_ALLOWED:
        user_patterns_write_scopes(storage, a->target.allow);
        return buffer_string(storage);
    case REFUSED_INVALID_BODY:
        return envelope_client_fault(a->body);
    case REFUSED_SESSIONS:
        return a->target.is_hub ? "This hub has too many sessions" : refusals[verdict].message;
    case REFUSED_FAILING:
    case REFUSED_NO_RESOURCES:
        return a->cause ?: "Unavailable: the relay is out of memory";
    default:
        return refusals[verdict].message;
    }
}

/* The other verdicts concern only the client, or have been logged where they arose. */
static void write_for_log(Buffer *out, const Admission *a, Verdict verdict) {
    const AdmissionTarget *t = &a->target;
    Slice user = a->caller.user;

    switch (verdict) {
    case REFUSED_NOT_ALLOWED:
        buffer_printf(out, "\"%.*s\" is refused (allow)", SLICE_ARGS(user));
        break;
    case REFUSED_BY_TOKEN:
        buffer_printf(out, "\"%.*s\" is refused, since their token is narrowed", SLICE_ARGS(user));
        break;
    case REFUSED_RATE_LIMIT:
        buffer_printf(out, "\"%.*s\" is over %u calls a minute (maxCallsPerUser)", SLICE_ARGS(user),
                      t->calls_per_minute);
        break;
    case REFUSED_MEMORY:
        buffer_printf(out, "a message is turned away: the %s holds too much (maxMessageSize)",
                      t->is_hub ? "hub" : "pool");
        break;
    case REFUSED_ROOTS:
        buffer_printf(out, "a message is refused: " ROOTS_REFUSAL);
        break;
    case REFUSED_USERS_SESSIONS:
        buffer_printf(out, "\"%.*s\" is turned away with %u sessions (maxSessionsPerUser)",
                      SLICE_ARGS(user), t->max_sessions_per_user);
        break;
    case REFUSED_SESSIONS:
        buffer_printf(out, "a client is turned away: there are %u sessions%s", t->max_sessions,
                      t->is_hub ? "" : " (maxSessions)");
        break;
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

/* Refused tool calls count in usage and in the audit log. With no `cause`, only in usage. */
static void note_calls(Admission *a, const char *cause) {
    for (size_t i = 0; a->body && envelope_is_json(a->body) && i < envelope_count(a->body); i++) {
        Message m = envelope_message(a->body, i);
        MessageName tool;

        if (m.method == METHOD_TOOL_CALL)
            a->ops->note_refused_call(
                a, &(CallLogEntry){.method = SLICE("tools/call"),
                                   .tool = message_name(&m, FIELD_NAME, &tool),
                                   .user = a->caller.user,
                                   .address = a->caller.address,
                                   .outcome = outcome_name(OUTCOME_REFUSED),
                                   .cause = i < CALLS_LOGGED_MAX ? cause : NULL});
    }
}

static void note_refusal(Admission *a, Verdict verdict, LinkOutcome outcome, const char *message) {
    AUTO_BUFFER Buffer warning = {0};

    write_for_log(&warning, a, verdict);
    if (warning.size > 0)
        warn_about(a->target.log, "%s", buffer_string(&warning));

    /* Other refusals are not counted as calls: the client or the edge resends the request. */
    if (verdict == REFUSED_NOT_ALLOWED || verdict == REFUSED_RATE_LIMIT)
        note_calls(a, buffer_string(&warning));
    else if (refusals[verdict].is_counted || verdict == REFUSED_ROOTS ||
             (verdict == REFUSED_STOPPING && outcome == LINK_UNAVAILABLE))
        note_calls(a, a->target.shared->audit ? message : NULL);
    if (refusals[verdict].is_counted && a->ops->note_limit)
        a->ops->note_limit(a, outcome == LINK_UNAVAILABLE ? message : NULL);
}

void admission_refuse(Admission *a, Verdict verdict) {
    AUTO_BUFFER Buffer storage = {0};
    const char *message = message_for(a, verdict, &storage);
    LinkOutcome outcome = refusals[verdict].outcome;

    /* After a drain, the edge may still retry a request with no session on another node. */
    if (verdict == REFUSED_STOPPING && a->head.draining && a->open->session.size == 0)
        outcome = LINK_TRY_OTHER_NODE;
    if (a->target.log)
        note_refusal(a, verdict, outcome, message);

    if (outcome == LINK_RATE_LIMITED)
        exchange_end_too_fast(a->exchange, a->wait, message);
    else
        exchange_end(a->exchange, outcome, message);

    if (a->session && a->is_new && !session_is_stateless(a->session))
        session_end(a->session, &(CloseReason){.message = "Connection closed: it was turned away"});
    else if (a->session && a->is_new)
        session_touch(a->session);
}
