/*
 * Every request passes the steps at the end of this file, in their order: one of a session, a
 * stateless one, and one under broadcast. A step that does not concern it admits it.
 */
#include <errno.h>

#include "lib/mcp/revision.h"
#include "pool/request/request-private.h"
#include "pool/service/broadcast.h"

#define CREDENTIALS_CHANGED "Connection closed: the caller's credentials have changed"

static LinkOperation operation_of(const Request *r) {
    return r->arrival.head.operation;
}

static bool is_stateless(const Request *r) {
    return operation_of(r) == LINK_STATELESS_POST;
}

/* A health check and a recall need no session, and cost the server nothing. */
static bool concerns_no_process(const Request *r) {
    return operation_of(r) == LINK_HEALTH || operation_of(r) == LINK_CACHED_LIST;
}

static bool begins_with_initialize(const Request *r) {
    const Envelope *body = r->arrival.body;

    return body && envelope_count(body) > 0 &&
           envelope_message(body, 0).method == METHOD_INITIALIZE;
}

/* Of 2026-07-28, or from an older client that has not kept its session's id. */
static bool is_sessionless(const Request *r) {
    return is_stateless(r) || (operation_of(r) == LINK_MCP_POST && r->open->session.size == 0 &&
                               r->server->config.stateless && !begins_with_initialize(r));
}

static Verdict verdict_of(Request *r, int error) {
    r->error = error;
    return error < 0 ? REFUSED_ERRNO : ADMITTED;
}

static bool find_account(Request *r) {
    return r->account || (r->account = account_get(&r->server->accounts, r->arrival.caller.user));
}

static PoolSession *find_named_session(const Request *r) {
    return service_find_session(r->service, r->open->session, r->arrival.caller.user);
}

static Verdict check_caller(Request *r) {
    return admission_of_caller(r->pool, r->server, &r->arrival);
}

static Verdict classify(Request *r) {
    Arrival *a = &r->arrival;

    if (a->body)
        arrival_count_messages(a);
    /* A session from before the scope became broadcast keeps its answers to itself. */
    a->is_broadcast = server_is_broadcast(r->server) && operation_of(r) != LINK_CACHED_LIST &&
                      !(a->body && envelope_count(a->body) > 0 && find_named_session(r) &&
                        !begins_with_initialize(r));
    if (a->is_broadcast) {
        a->belongs_here = operation_of(r) == LINK_MCP_GET;
        a->outlasts_restart = true;
    }
    return ADMITTED;
}

static Verdict check_rate(Request *r) {
    unsigned rate = r->server->config.access.calls_per_minute;

    if (!r->arrival.body || rate == 0 || concerns_no_process(r))
        return ADMITTED;
    r->wait = find_account(r) ? account_spend(r->account, rate, r->arrival.n_requests) : SECOND;
    return r->wait > 0 ? REFUSED_TOO_FAST : ADMITTED;
}

/* No server may hold more than is still free, so that some memory is always left for the others. */
static Verdict check_share(Request *r) {
    size_t budget = shared_settings_memory_budget(&r->pool->shared), used = buffer_memory_in_use();

    return r->arrival.body && !r->arrival.only_ends_work && used > budget / 2 &&
                   service_count_unread(r->service) > MAX(budget - MIN(used, budget), budget / 4)
               ? REFUSED_MEMORY
               : ADMITTED;
}

static Verdict check_body(Request *r) {
    return r->arrival.body ? admission_of_body(r->server, &r->arrival, buffer_memory_in_use())
                           : ADMITTED;
}

/* A session's call hears of a failed start as an error, when its own start is refused. */
static Verdict check_starts(Request *r) {
    const ServerProcesses *processes = service_processes(r->service);

    if (operation_of(r) == LINK_HEALTH)
        return health_is_failing(&r->server->health) ? REFUSED_FAILING : ADMITTED;
    return r->arrival.is_broadcast && r->arrival.body && server_processes_is_backing_off(processes)
               ? REFUSED_FAILING
               : ADMITTED;
}

static Verdict read_credentials(Request *r) {
    if (!r->arrival.body || r->arrival.is_broadcast ||
        (r->session && session_is_retiring(pool_session_http(r->session))))
        return ADMITTED;

    const AccessConfig *access = &r->server->config.access;
    int error = access_credentials(access, &r->arrival.caller, &r->credentials)
                    ?: user_credentials_apply(&r->server->user_credentials, &r->server->config,
                                              r->arrival.caller.user, &r->credentials);
    credentials_finish(&r->credentials, &r->arrival.caller,
                       server_config_has_user_dirs(&r->server->config));
    /* The front has not yet heard of a reload. */
    return error == -ENOKEY ? REFUSED_HEADERS_CHANGED : verdict_of(r, error);
}

/* A stateless request with a requestState goes on with an earlier one. */
static Verdict find_retried_call(Request *r) {
    if (!is_stateless(r))
        return ADMITTED;

    Arrival *a = &r->arrival;
    Upstream *upstream = service_upstream(r->service);
    Message m = envelope_message(a->body, 0);
    if (m.kind != MESSAGE_REQUEST || m.method == METHOD_LISTEN ||
        !message_has(&m, FIELD_REQUEST_STATE))
        return ADMITTED;
    a->outlasts_restart = true;

    CLEANUP(envelope_free) Envelope *copy = NULL;
    Call *call = request_use_own_name(r, &m, &copy)
                     ? parked_call_find(upstream, a->caller.user, &m, r->open->param_headers)
                     : NULL;
    if (call && access_allows_request(&r->server->config.access, &a->caller, &m) &&
        translator_has_credentials(translator_of_call(call), &r->credentials)) {
        r->parked = call;
        r->session = client_owner(call_client(call));
        a->n_requests = 0;
    } else {
        r->state =
            request_state_find(upstream, a->caller.user, message_get(&m, FIELD_REQUEST_STATE));
        a->belongs_here = r->state;
    }
    return ADMITTED;
}

static bool is_wrong_version(const SessionInfo *info, Slice version) {
    return info->transport == TRANSPORT_STREAMABLE && version.size > 0 &&
           !revision_is_known(version) && !slice_is(version, info->version);
}

static Verdict find_session(Request *r) {
    LinkOperation operation = operation_of(r);
    bool is_sse = operation == LINK_SSE_GET || operation == LINK_SSE_POST;

    /* The hub was stopped before it could store that it has begun the session. */
    const PoolSession *chosen = r->arrival.head.has_chosen_id ? find_named_session(r) : NULL;
    if (chosen && session_info(pool_session_http(chosen))->is_initialized)
        return REFUSED_SESSION_EXISTS;
    if (concerns_no_process(r) || r->arrival.is_broadcast || is_sessionless(r) ||
        (operation == LINK_MCP_POST && begins_with_initialize(r)))
        return ADMITTED;

    PoolSession *s = find_named_session(r);
    const SessionInfo *info = s ? session_info(pool_session_http(s)) : NULL;
    bool found = info && info->transport == (is_sse ? TRANSPORT_SSE : TRANSPORT_STREAMABLE);
    /* A stream that resumes no session of ours begins a new one. */
    if (operation == LINK_SSE_GET &&
        (!found || !link_parse_cursor(r->open->cursor, &(EventCursor){0})))
        return ADMITTED;
    if (!found)
        return REFUSED_UNKNOWN_SESSION;
    if (is_wrong_version(info, r->open->protocol_version))
        return REFUSED_VERSION;
    r->session = s;
    return verdict_of(r, session_note_caller(pool_session_http(s), &r->arrival.caller));
}

static SessionCounts count_sessions(const Request *r) {
    if (r->arrival.is_broadcast)
        return (SessionCounts){broadcast_count_streams(service_broadcast(r->service)), 0};
    return (SessionCounts){service_count_sessions(r->service, is_sessionless(r)),
                           is_sessionless(r) ? r->account->n_stateless : r->account->n_sessions};
}

/* Only a session with an id is ever unused, and so can be forgotten. */
static bool make_room(const Request *r, Verdict verdict) {
    return (verdict == REFUSED_USERS_SESSIONS || verdict == REFUSED_SESSIONS) &&
           !is_sessionless(r) && !r->arrival.is_broadcast &&
           service_forget_session(r->service, r->account, verdict == REFUSED_USERS_SESSIONS);
}

static int make_stateless_session(Request *r) {
    Translator *issuer = r->state ? request_state_take(TAKE_PTR(r->state)) : NULL;
    Message m = envelope_message(r->arrival.body, 0);

    if (issuer && translator_has_credentials(issuer, &r->credentials))
        r->translator = issuer;
    return pool_session_new_stateless(r->service, &r->arrival.caller, r->account,
                                      &(StatelessStart){is_stateless(r) ? &m : NULL,
                                                        r->open->param_headers, &r->credentials,
                                                        r->translator},
                                      &r->session);
}

static Verdict begin_session(Request *r) {
    LinkOperation operation = operation_of(r);
    bool is_stream = operation == LINK_SSE_GET || operation == LINK_MCP_GET;
    Verdict verdict;

    if (r->session || concerns_no_process(r) || (r->arrival.is_broadcast && !is_stream))
        return ADMITTED;
    if (!find_account(r))
        return verdict_of(r, -ENOMEM);
    do
        verdict = admission_of_session(r->server, &r->arrival, count_sessions(r));
    while (make_room(r, verdict));
    /* The edge sends these again, and may choose this node. */
    if (verdict == REFUSED_DRAINING || verdict == REFUSED_MISDIRECTED)
        account_refund(r->account, r->server->config.access.calls_per_minute,
                       r->arrival.n_requests);
    if (verdict != ADMITTED || r->arrival.is_broadcast)
        return verdict;

    int error = is_sessionless(r) ? make_stateless_session(r)
                : r->arrival.head.has_chosen_id
                    ? pool_session_new_with_id(r->service, r->open->session, &r->arrival.caller,
                                               r->account, &r->session)
                    : pool_session_new(r->service, is_stream ? TRANSPORT_SSE : TRANSPORT_STREAMABLE,
                                       &r->arrival.caller, r->account, &r->session);
    r->is_new = error == 0;
    return verdict_of(r, error);
}

/* Moves a session to the process for the caller's credentials. A stateless one is there already. */
static Verdict bind_credentials(Request *r) {
    if (!r->arrival.body || !r->session || is_sessionless(r))
        return ADMITTED;

    Session *session = pool_session_http(r->session);
    const Translator *t = pool_session_translator(r->session);
    if (session_is_retiring(session) || pool_session_is_placed_for(r->session, &r->credentials))
        return ADMITTED;
    if (client_info(pool_session_client(r->session))->has_called &&
        !session_is_revivable(session)) {
        session_end(session, &(CloseReason){.message = CREDENTIALS_CHANGED});
        r->session = NULL;
        return REFUSED_CREDENTIALS_CHANGED;
    }
    /* Its calls wait for a process that would be dropped. */
    if (session_count_pending(session) > 0 && t && !translator_is_ready(t))
        return REFUSED_STILL_STARTING;
    return verdict_of(r, pool_session_move(r->session, &r->credentials, CREDENTIALS_CHANGED));
}

static Verdict follow_files(Request *r) {
    if (!r->arrival.body || !r->session || r->parked || r->translator ||
        r->credentials.is_lacking || session_is_retiring(pool_session_http(r->session)))
        return ADMITTED;
    return verdict_of(r, pool_session_follow_files(r->session));
}

static bool needs_process(const Request *r) {
    const Envelope *body = r->arrival.body;
    bool tells_of_loss = request_must_tell_of_loss(r);

    for (size_t i = 0; i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);
        CLEANUP(envelope_free) Envelope *copy = NULL;

        if (m.kind == MESSAGE_REQUEST && request_fate(r, &m, &copy, tells_of_loss) == FATE_FORWARD)
            return true;
    }
    return false;
}

static Verdict find_broadcast_process(Request *r) {
    Broadcast *b = service_broadcast(r->service);

    return admission_of_messages(r->pool, &r->arrival,
                                 &(Workload){.congestion = broadcast_congestion(b)})
               ?: verdict_of(r, broadcast_start(b));
}

static Verdict find_process(Request *r) {
    if (!r->arrival.body || concerns_no_process(r))
        return ADMITTED;
    if (r->arrival.is_broadcast)
        return find_broadcast_process(r);

    const Session *session = pool_session_http(r->session);
    const Translator *t = r->translator ?: pool_session_translator(r->session);
    bool is_needed = needs_process(r);
    /* Nobody waits for a stateless notification, so that is dropped rather than refused. */
    Workload load = {.is_retiring = session_is_retiring(session),
                     .is_far_behind = pool_session_is_far_behind(r->session),
                     .n_calls = session_count_pending(session),
                     .congestion =
                         t && (is_needed || !is_stateless(r)) ? translator_congestion(t) : 0};
    Verdict verdict = admission_of_messages(r->pool, &r->arrival, &load);

    if (verdict == ADMITTED && is_needed && !t)
        verdict = verdict_of(r, pool_session_start_process(r->session));
    r->translator = r->translator ?: pool_session_translator(r->session);
    return verdict;
}

Verdict request_admit(Request *r) {
    static Verdict (*const steps[])(Request *) = {
        check_caller,     classify,     check_rate,       check_body,        check_share,
        check_starts,     find_session, read_credentials, find_retried_call, begin_session,
        bind_credentials, follow_files, find_process,
    };
    Verdict verdict = ADMITTED;

    for (size_t i = 0; verdict == ADMITTED && i < ELEMENTSOF(steps); i++)
        verdict = steps[i](r);
    return verdict;
}
