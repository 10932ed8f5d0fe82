/*
 * The pool's own admission steps, and at the end of this file the list of all its steps. Every
 * request passes them all, whether it is in a session, stateless, or for a broadcast server.
 */
#include <errno.h>

#include "lib/auth/token-limits.h"
#include "lib/mcp/repair.h"
#include "lib/mcp/roots.h"
#include "pool/admission/admission-private.h"
#include "pool/service/broadcast.h"

#define CREDENTIALS_CHANGED "Connection closed: the caller's credentials have changed"

Verdict pool_admission_fail(Admission *a, int error) {
    if (error == 0)
        return ADMITTED;
    a->cause = process_explain(error);
    return REFUSED_NO_RESOURCES;
}

static Server *server_of(Admission *a) {
    return pool_admission_of(a)->server;
}

static bool find_account(PoolAdmission *p) {
    return p->account || (p->account = account_get(&p->server->accounts, p->base.caller.user));
}

static Session *find_named_session(const Admission *a) {
    return session_find(a->target.sessions, a->open->session, &a->caller);
}

/* Refuses while the front has authentication on, but root has yet to reload the pool with it. */
static Verdict check_sandbox(Admission *a) {
    const Server *server = server_of(a);

    return server->pool->is_installed && server->pool->shared.has_auth &&
                   server->config.sandbox.is_off_without_auth
               ? REFUSED_NO_SANDBOX
               : ADMITTED;
}

static Verdict note_broadcast(Admission *a) {
    /* A session from before the scope became broadcast still gets its replies privately. */
    a->is_broadcast = server_is_broadcast(server_of(a)) && a->head.operation != LINK_LIST &&
                      !(a->body && envelope_count(a->body) > 0 && find_named_session(a) &&
                        !admission_begins_with_initialize(a));
    if (a->is_broadcast)
        a->belongs_here = a->head.operation == LINK_MCP_GET;
    return ADMITTED;
}

/* A broadcast's messages pass no stage, and every listener gets them all. */
static Verdict check_limits(Admission *a) {
    return server_is_broadcast(server_of(a)) &&
                   token_limits_close_tools(token_limits_of(a->caller.claims))
               ? REFUSED_BY_TOKEN
               : ADMITTED;
}

static Verdict check_rate(Admission *a) {
    PoolAdmission *p = pool_admission_of(a);
    unsigned rate = a->target.calls_per_minute;

    if (!a->body || rate == 0 || admission_needs_no_session(a))
        return ADMITTED;
    a->wait = find_account(p) ? account_spend(p->account, rate, a->n_requests) : SECOND;
    return a->wait > 0 ? REFUSED_RATE_LIMIT : ADMITTED;
}

/* What stage_marker() does for other servers. */
static Verdict check_marker(Admission *a) {
    return a->body && a->is_broadcast && server_of(a)->config.mask.is_on &&
                   mask_marker_is_in(blob_slice(a->body->blob))
               ? REFUSED_MARKER
               : ADMITTED;
}

static Verdict check_roots(Admission *a) {
    return a->body && !server_of(a)->config.client_roots &&
                   roots_refuse_body(a->body, a->is_broadcast)
               ? REFUSED_ROOTS
               : ADMITTED;
}

/* No server may hold more than is still free, so that some memory is always left for the others. */
static Verdict check_share(Admission *a) {
    size_t budget = shared_settings_memory_budget(a->target.shared), used = buffer_memory_in_use();

    return a->body && !a->only_ends_work && used > budget / 2 &&
                   service_count_unread(pool_admission_of(a)->service) >
                       MAX(budget - MIN(used, budget), budget / 4)
               ? REFUSED_MEMORY
               : ADMITTED;
}

/* A call in a session is told of a failing server by a JSON-RPC error instead. */
static Verdict check_health(Admission *a) {
    const ServerProcesses *processes = service_processes(pool_admission_of(a)->service);
    const Health *health = &server_of(a)->health;

    if (a->head.operation == LINK_HEALTH && health_is_failing(health))
        a->cause = health->cause;
    else if (a->is_broadcast && a->body && server_processes_is_backing_off(processes))
        a->cause = server_processes_failure(processes);
    return a->cause ? REFUSED_FAILING : ADMITTED;
}

/* The hub may have been stopped before it could store that it has begun the session. */
static Verdict check_chosen_id(Admission *a) {
    const Session *chosen = a->head.has_chosen_id ? find_named_session(a) : NULL;

    return chosen && session_info(chosen)->is_initialized ? REFUSED_SESSION_EXISTS : ADMITTED;
}

static Verdict read_credentials(Admission *a) {
    PoolAdmission *p = pool_admission_of(a);
    const ServerConfig *config = &p->server->config;

    if (!a->body || a->is_broadcast || (a->session && session_is_retiring(a->session)))
        return ADMITTED;

    int error = access_credentials(&config->access, &a->caller, &p->credentials)
                    ?: user_credentials_apply(&p->server->user_credentials, config, a->caller.user,
                                              &p->credentials);
    credentials_finish(&p->credentials, &a->caller, server_config_has_user_dirs(config));
    /* A header is missing if the front has not yet heard of a reload. */
    return error == -ENOKEY ? REFUSED_HEADERS_CHANGED : pool_admission_fail(a, error);
}

/*
 * A stateless request with a requestState continues an earlier request, so it must use that
 * request's session or process.
 */
static Verdict find_retried_call(Admission *a) {
    PoolAdmission *p = pool_admission_of(a);

    if (a->head.operation != LINK_STATELESS_POST)
        return ADMITTED;

    Message m = envelope_message(a->body, 0);
    if (m.kind != MESSAGE_REQUEST || m.method == METHOD_LISTEN ||
        !message_has(&m, FIELD_REQUEST_STATE))
        return ADMITTED;

    /* A parked call is known by the server's own name for its tool. */
    AUTO_BUFFER Buffer text = {0};
    CLEANUP(envelope_free)
    Envelope *renamed = renames_write_call(&text, &p->server->config.renames, &m)
                            ? message_rewrite(&m, &text)
                            : NULL;
    Upstream *upstream = service_upstream(p->service);
    Call *call = parked_call_find(upstream, a->caller.user, &m, a->open->param_headers);

    if (call && translator_has_credentials(translator_of_call(call), &p->credentials)) {
        p->parked = call;
        a->session = pool_session_http(client_owner(call_client(call)));
        a->n_requests = 0;
    } else {
        p->state =
            request_state_find(upstream, a->caller.user, message_get(&m, FIELD_REQUEST_STATE));
        a->belongs_here = p->state;
    }
    return ADMITTED;
}

static Verdict begin_session(Admission *a) {
    PoolAdmission *p = pool_admission_of(a);

    if (a->session || admission_needs_no_session(a))
        return ADMITTED;
    if (!find_account(p))
        return pool_admission_fail(a, -ENOMEM);

    Verdict verdict = admission_begin_session(a);
    /* The edge retries these requests, and may choose this node again. */
    if (verdict == REFUSED_DRAINING || verdict == REFUSED_MISDIRECTED)
        account_refund(p->account, a->target.calls_per_minute, a->n_requests);
    return verdict;
}

/* Moves a session to the process for the caller's credentials. A stateless one is there already. */
static Verdict bind_credentials(Admission *a) {
    const Credentials *credentials = &pool_admission_of(a)->credentials;

    if (!a->body || !a->session || admission_is_sessionless(a))
        return ADMITTED;

    PoolSession *s = session_owner(a->session);
    const Translator *t = pool_session_translator(s);

    if (session_is_retiring(a->session) || pool_session_is_placed_for(s, credentials))
        return ADMITTED;
    if (client_info(pool_session_client(s))->has_called && !session_is_revivable(a->session)) {
        session_end(TAKE_PTR(a->session), &(CloseReason){.message = CREDENTIALS_CHANGED});
        return REFUSED_CREDENTIALS_CHANGED;
    }
    /* Its pending calls wait for a process that the move would drop. */
    if (session_count_pending(a->session) > 0 && t && !translator_is_ready(t))
        return REFUSED_STILL_STARTING;
    return pool_admission_fail(a, pool_session_move(s, credentials, CREDENTIALS_CHANGED));
}

static Verdict update_placement(Admission *a) {
    const PoolAdmission *p = pool_admission_of(a);

    if (!a->body || !a->session || p->parked || p->issuer || p->credentials.is_missing ||
        session_is_retiring(a->session))
        return ADMITTED;
    return pool_admission_fail(a, pool_session_update_placement(session_owner(a->session)));
}

static Verdict check_load(Admission *a) {
    const PoolAdmission *p = pool_admission_of(a);

    if (!a->body || admission_needs_no_session(a))
        return ADMITTED;
    if (a->is_broadcast)
        return admission_check_load(
            a, &(Workload){.congestion = broadcast_congestion(service_broadcast(p->service))});

    const PoolSession *s = session_owner(a->session);
    const Translator *t = p->issuer ?: pool_session_translator(s);
    /* Nobody waits for a stateless notification, so that is dropped rather than refused. */
    bool adds_input = a->n_requests > 0 || a->head.operation != LINK_STATELESS_POST;

    return admission_check_load(
        a, &(Workload){.is_retiring = session_is_retiring(a->session),
                       .is_far_behind = pool_session_is_far_behind(s),
                       .n_calls = session_count_pending(a->session),
                       .congestion = t && adds_input ? translator_congestion(t) : 0});
}

const AdmissionStep pool_admission_steps[] = {
    /* The caller. */
    admission_check_caller,
    check_sandbox,
    check_limits,
    note_broadcast,
    /* The limits that need no session. */
    check_rate,
    admission_check_body,
    check_roots,
    check_marker,
    check_share,
    check_health,
    /* The session, and the process that it belongs with. */
    check_chosen_id,
    admission_find_session,
    read_credentials,
    find_retried_call,
    begin_session,
    bind_credentials,
    update_placement,
    /* The limits on that session and process. */
    check_load,
    NULL,
};
