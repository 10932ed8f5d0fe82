#include "pool/request/admission-rules.h"

#include "lib/mcp/roots.h"
#include "pool/core/access.h"

#define CALLS_PER_SESSION_MAX 4096

/* Cancellations are most needed when a server is stuck, so twice the backlog is allowed them. */
#define CONGESTION_FOR_ENDINGS 2

void arrival_count_messages(Arrival *a) {
    a->n_requests = 0;
    a->only_ends_work = true;
    for (size_t i = 0; i < envelope_count(a->body); i++) {
        Message m = envelope_message(a->body, i);

        a->n_requests += m.kind == MESSAGE_REQUEST;
        a->only_ends_work &= m.kind == MESSAGE_RESPONSE ||
                             (m.kind == MESSAGE_NOTIFICATION && m.method == METHOD_CANCELLED);
    }
}

Verdict admission_of_caller(const Pool *pool, const Server *server, const Arrival *a) {
    if (pool->stopping)
        return REFUSED_STOPPING;
    if (!server)
        return REFUSED_UNKNOWN_SERVER;
    if (a->head.operation < LINK_MCP_POST || a->head.operation > LINK_CACHED_LIST ||
        (a->body && !envelope_is_json(a->body)))
        return REFUSED_MALFORMED;
    if (pool->is_installed && pool->shared.has_auth && server->config.sandbox.is_off_without_auth)
        return REFUSED_NO_SANDBOX;
    return access_allows(&server->config.access, &a->caller) ? ADMITTED : REFUSED_NOT_ALLOWED;
}

/*
 * For a session, the capability is taken out of a message, and a notification with roots is dropped
 * later on, since nobody waits for an answer. Under broadcast nothing is rewritten or dropped.
 */
static bool must_refuse_for_roots(const Message *m, bool is_broadcast) {
    RopeEdit edits[2];

    if (!is_broadcast)
        return m->kind == MESSAGE_REQUEST && roots_are_carried(m);
    roots_hide_capability(m, edits);
    return roots_are_carried(m) || edits[0].old.data || edits[1].old.data;
}

static bool has_roots(const Arrival *a) {
    for (size_t i = 0; i < envelope_count(a->body); i++) {
        Message m = envelope_message(a->body, i);

        if (must_refuse_for_roots(&m, a->is_broadcast))
            return true;
    }
    /* Of the rest of a very long array, we know only whether it could hold such a message. */
    return a->body->seen_beyond &
           (JSON_BIT(FIELD_METHOD) | JSON_BIT(FIELD_PARAMS) | JSON_BIT(FIELD_RESULT_ROOTS));
}

Verdict admission_of_body(const Server *server, const Arrival *a, size_t memory_in_use) {
    /* The limits of each session and process would add up to far more than a host has. */
    if (memory_in_use > shared_settings_memory_limit(&server->pool->shared) && !a->only_ends_work)
        return REFUSED_MEMORY;
    if (!a->is_broadcast && envelope_client_fault(a->body))
        return REFUSED_INVALID_BODY;
    return !server->config.client_roots && has_roots(a) ? REFUSED_ROOTS : ADMITTED;
}

Verdict admission_of_session(const Server *server, const Arrival *a, SessionCounts counts) {
    const ServerConfig *config = &server->config;

    if (a->head.draining && !a->belongs_here)
        return REFUSED_DRAINING;
    if (a->head.any_node && config->scope == SCOPE_USER && !a->belongs_here)
        return REFUSED_MISDIRECTED;
    if (server->pool->restarting && !a->outlasts_restart)
        return REFUSED_RESTARTING;
    if (config->access.max_sessions > 0 && counts.of_user >= config->access.max_sessions)
        return REFUSED_USERS_SESSIONS;
    return counts.of_server >= config->max_sessions ? REFUSED_SESSIONS : ADMITTED;
}

static Verdict admission_of_requests(const Pool *pool, const Arrival *a, const Workload *load) {
    if (load->is_retiring)
        return REFUSED_RETIRING;
    if (pool->restarting && !a->outlasts_restart)
        return REFUSED_RESTARTING;
    if (load->n_calls + a->n_requests > CALLS_PER_SESSION_MAX)
        return REFUSED_CALLS;
    return load->is_far_behind ? REFUSED_UNREAD : ADMITTED;
}

Verdict admission_of_messages(const Pool *pool, const Arrival *a, const Workload *load) {
    Verdict verdict = a->n_requests > 0 ? admission_of_requests(pool, a, load) : ADMITTED;
    size_t allowance = a->only_ends_work && !a->is_broadcast ? CONGESTION_FOR_ENDINGS : 0;

    return verdict ?: load->congestion > allowance ? REFUSED_CONGESTED : ADMITTED;
}
