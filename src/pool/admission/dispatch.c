#include "pool/admission/dispatch.h"

#include "lib/era/client-message.h"
#include "lib/session/session-page.h"
#include "pool/admission/admission-private.h"
#include "pool/service/approval-wait.h"
#include "pool/service/broadcast.h"
#include "pool/service/kill.h"
#include "pool/service/lazy.h"
#include "pool/stages/stages.h"

static SessionCounts count_sessions(Admission *a) {
    const PoolAdmission *p = pool_admission_of(a);
    bool is_sessionless = admission_is_sessionless(a);

    if (a->is_broadcast)
        return (SessionCounts){broadcast_count_streams(service_broadcast(p->service)), 0};
    return (SessionCounts){service_count_sessions(p->service, is_sessionless),
                           is_sessionless ? p->account->n_stateless : p->account->n_sessions};
}

static bool evict_session(Admission *a, bool is_own) {
    const PoolAdmission *p = pool_admission_of(a);

    return service_evict_session(p->service, p->account, is_own);
}

static int begin_stateless_session(PoolAdmission *p, PoolSession **session) {
    const Admission *a = &p->base;
    Translator *issuer = p->state ? request_state_take(TAKE_PTR(p->state)) : NULL;
    Message m = envelope_message(a->body, 0);

    if (issuer && translator_has_credentials(issuer, &p->credentials))
        p->issuer = issuer;
    return pool_session_new_stateless(
        p->service, &a->caller, p->account,
        &(StatelessStart){a->head.operation == LINK_STATELESS_POST ? &m : NULL,
                          a->open->param_headers, &p->credentials, p->issuer,
                          a->head.takes_any_profile},
        session);
}

static Verdict begin_session(Admission *a, Transport transport) {
    PoolAdmission *p = pool_admission_of(a);
    PoolSession *s;
    int r;

    if (transport == TRANSPORT_STATELESS)
        r = begin_stateless_session(p, &s);
    else if (a->head.has_chosen_id)
        r = pool_session_new_with_id(p->service, a->open->session, &a->caller, p->account, &s);
    else
        r = pool_session_new(p->service, transport, &a->caller, p->account, &s);
    if (r == 0)
        a->session = pool_session_http(s);
    return pool_admission_fail(a, r);
}

static void note_refused_call(Admission *a, CallLogEntry *entry) {
    Server *server = pool_admission_of(a)->server;

    server_record_call(server, entry, RECORD_OF_CALL, SLICE_NONE);
    if (entry->cause)
        server_log_call(server, entry);
}

static void note_limit(Admission *a, const char *error) {
    Stats *stats = &pool_admission_of(a)->server->stats;

    stats->outcomes[OUTCOME_REFUSED]++;
    if (error)
        stats_note_error(stats, error);
}

static void take_request(Admission *a, Post *post, const Message *request) {
    const PoolAdmission *p = pool_admission_of(a);

    stages_begin(session_owner(a->session), post, &a->caller, request, p->parked, p->issuer);
}

static void take_message(Admission *a, const Message *m) {
    PoolSession *s = session_owner(a->session);

    if (!approval_waits_take_response(pool_admission_of(a)->pool->approval_waits, s, m))
        client_message_take(pool_session_client(s), m);
}

static void open_stream(Admission *a, const EventCursor *last_seen) {
    pool_session_resume(session_owner(a->session), a->exchange, last_seen);
}

static AdmissionTarget target_of(const PoolAdmission *p) {
    AdmissionTarget t = {&p->pool->shared, .is_stopping = p->pool->stopping};

    if (!p->server)
        return t;

    const ServerConfig *config = &p->server->config;
    t.log = &p->server->log;
    t.sessions = service_session_set(p->service);
    t.allow = config->access.allow;
    t.only_allowed = config->access.only_allowed;
    t.takes_sessionless = config->stateless;
    t.is_by_user = config->scope == SCOPE_USER;
    t.max_sessions = config->max_sessions;
    t.max_sessions_per_user = config->access.max_sessions;
    t.calls_per_minute = config->access.calls_per_minute;
    return t;
}

static void serve_broadcast(Admission *a, Broadcast *b) {
    int r = 0;

    if (a->body)
        r = broadcast_start(b) ?: broadcast_post(b, a->exchange, &a->caller, a->body);
    else if (a->head.operation != LINK_MCP_DELETE)
        r = broadcast_add_stream(b, a->exchange);
    else
        exchange_end(a->exchange, LINK_DONE, NULL);
    if (r < 0)
        admission_refuse(a, pool_admission_fail(a, r));
}

static void pool_admission_clear(PoolAdmission *p) {
    account_unref(&p->account);
    credentials_clear(&p->credentials);
}

void dispatch(Pool *pool, Services *services, Exchange *x, const LinkOpen *open,
              const Envelope *body) {
    static const AdmissionOps ops = {count_sessions,    evict_session, begin_session,
                                     note_refused_call, note_limit,    take_request,
                                     take_message,      open_stream};
    Service *service = services_find(services, open->server);
    CLEANUP(pool_admission_clear)
    PoolAdmission p = {admission_of(exchange_head(x), open, body), pool, service,
                       service ? service_server(service) : NULL};
    Admission *a = &p.base;

    a->ops = &ops;
    a->target = target_of(&p);
    a->exchange = x;
    if (!admission_run(a, pool_admission_steps))
        return;

    if (a->head.operation == LINK_HEALTH) {
        exchange_end(x, LINK_DONE, NULL);
    } else if (a->head.operation == LINK_LIST) {
        Message request = envelope_message(body, 0);

        member_list_serve(service, x, open, &a->caller, &p.credentials, &request);
    } else if (a->is_broadcast) {
        serve_broadcast(a, service_broadcast(service));
    } else if (a->head.operation == LINK_MCP_DELETE && a->head.kills) {
        pool_session_kill(session_owner(a->session), &(CloseReason){.message = KILLED});
        exchange_end(x, LINK_DONE, NULL);
    } else
        admission_serve(a);
}
