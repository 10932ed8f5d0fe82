#include "pool/service/pool-call.h"

#include "lib/audit/call-log.h"
#include "lib/era/client-message.h"
#include "lib/era/retry.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "pool/service/call-notes.h"
#include "pool/service/call-trace.h"
#include "pool/service/service-private.h"

/* A listen counts as work: it ends with its process, and its client would only start another. */
static ProcessUse use_of(Method method) {
    if (method == METHOD_INITIALIZE || method == METHOD_DISCOVER || method == METHOD_PING)
        return USE_HANDSHAKE;
    return method_lists(method) || method == METHOD_SKILLS_LIST || method == METHOD_SET_LEVEL
               ? USE_LISTS
               : USE_WORK;
}

static int prepare_for(PoolSession *s, Translator *t, const Message *request) {
    Worker *w = translator_owner(t);
    bool is_first = !translator_has_begun(t);
    int r;

    if (is_first || method_only_asks(request->method))
        s->profile = pool_session_profile(s, request);
    if (is_first)
        lazy_note_start(w, s->profile, &placement_of(s)->credentials,
                        request->method == METHOD_TOOL_CALL);
    if ((r = client_request_prepare(t, s->client, request)) < 0)
        return r;
    if (is_first && !translator_is_ready(t) && s->has_had_process)
        s->service->server.stats.revivals++;
    s->has_had_process |= !session_is_stateless(s->session);
    if (is_first)
        lazy_listen_release_all(client_group(s->client));
    process_note_use(w->process, use_of(request->method));
    return 0;
}

int pool_call_move(Call *call) {
    PoolSession *s = client_owner(call_client(call));
    Translator *t = translator_of_group(client_group(s->client));
    int r = prepare_for(s, t, call_request(call));

    if (r == 0)
        client_request_forward(t, call, call_request(call));
    return r;
}

/* The record and an approver want the app's name, which such a client gives with each request. */
static void note_stateless_client(PoolSession *s, const Message *request) {
    const Server *server = &s->service->server;
    char storage[256];

    if (client_info(s->client)->is_stateless &&
        (server_is_audited(server) || server->config.rules.has_asks))
        session_note_client(
            s->session,
            jtext_string_content(jtext_find(message_get(request, FIELD_META_CLIENT_INFO), "name"),
                                 storage, sizeof storage),
            true);
}

Call *pool_call_new(PoolSession *s, Post *post, const Message *request) {
    PendingRequest *pending = pending_new(post, request);
    Call *call =
        pending ? call_new(s->client, request, slice_of(session_info(s->session)->address), pending)
                : NULL;
    CallTrace trace = {.parent = {0}};

    if (!call) {
        if (pending)
            pending_free(pending);
        post_answer(post, request, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY);
        return NULL;
    }
    pending_set_owner(pending, call);
    call_trace_begin(s->service->server.pool, request, post->traceparent, &trace);
    call_set_trace(call, &trace);
    if (request->method != METHOD_LISTEN)
        pending_delay_restart(pending, s->service->server.pool->fronts);
    note_stateless_client(s, request);
    if (call_notes_keep_arguments(call, request))
        return call;
    call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
    return NULL;
}

void pool_call_forward(Call *call, Translator *t, const Message *request) {
    PoolSession *s = pool_call_session(call);

    if (request->method == METHOD_INITIALIZE)
        pool_session_note_initialize(s, request);
    if (prepare_for(s, t, request) < 0)
        call_refuse(call, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY);
    else
        client_request_forward(t, call, request);
}

void pool_call_refuse(Call *call, const Buffer *text, const char *cause) {
    AUTO_BUFFER Buffer reply = {.failed = text->failed};

    jwrite_to(&reply, J_RESULT(call_info(call)->id, J_TEXT_CONTENT(buffer_string(text)),
                               J_BOOL("isError", true),
                               J_IF(client_info(call_client(call))->is_stateless,
                                    J_STRING("resultType", "complete"))));
    call_conclude_with(call, &reply, 0, OUTCOME_REFUSED, cause);
}

void pool_call_retry(Call *parked, Call *retry, Post *post, const Message *request) {
    if (call_take_over(parked, request) < 0) {
        call_refuse(retry, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY);
        return;
    }
    pending_attach(call_owner(parked), post);
    pending_delay_restart(call_owner(parked),
                          pool_call_session(parked)->service->server.pool->fronts);
    call_conclude(retry, NULL, OUTCOME_OK, NULL);
    parked_call_resume(parked, request);
}

static bool on_answer(void *pool_session, Call *call, const CallReply *answer) {
    const PoolSession *s = pool_session;
    PendingRequest *pending = call_owner(call);
    /* Before 2026-07-28, an error has no HTTP status of its own. */
    int code = client_info(s->client)->is_stateless ? answer->code : 0;
    bool heard = answer->busy ? pending_answer_busy(pending, answer->reply, code, answer->busy)
                              : pending_answer(pending, answer->reply, code);

    if (answer->is_interim)
        pending_detach(pending);
    return heard;
}

/* mcp-relay-connect makes its own errors, and may answer a ping. Other results are the server's. */
static bool shows_that_it_works(const Server *server, Method method, Outcome outcome) {
    return use_of(method) == USE_WORK &&
           (server->config.origin ? outcome == OUTCOME_OK || outcome == OUTCOME_TOOL_ERROR
                                  : outcome != OUTCOME_CANCELLED);
}

/* Informs the health check, the watchdog and the layer lock. Returns the outcome to record. */
static Outcome note_end_at_worker(Worker *w, Call *call, Outcome outcome, const char *cause) {
    Service *service = service_of_worker(w);
    Method method = call_info(call)->method;

    if (outcome == OUTCOME_SERVER_ERROR && call_info(call)->is_proxy_error)
        outcome = OUTCOME_CLOSED;
    if (outcome == OUTCOME_TIMEOUT && call_state(call) == CALL_SENT) {
        watchdog_note_timeout(w, service);
    } else if (outcome == OUTCOME_SERVER_ERROR && method == METHOD_INITIALIZE) {
        worker_note_refusal(w);
    } else if (!cause && shows_that_it_works(w->server, method, outcome)) {
        service->health_check.answered = clock_now();
        process_note_answer(w->process);
    }
    /* A server need not announce that a call has changed its lists. */
    if (use_of(method) == USE_WORK)
        w->live.current = 0;
    layer_lock_end(w, call, outcome);
    return outcome;
}

static void send_record(Server *server, const CallLogEntry *entry, Outcome outcome,
                        const Call *call, const Worker *w) {
    const CallNotes *notes = call_notes_find(call);
    const CallInfo *info = call_info(call);
    bool is_sampled = info->trace.context.flags & TRACE_SAMPLED;
    /* A task's result comes in a request of its own. */
    bool is_of_tool =
        info->method == METHOD_TOOL_CALL || (notes && notes->bodies[RECORD_RESULT].size > 0);
    SessionIdText id;

    if (!is_sampled && !is_of_tool)
        return;

    CallRecord r = call_record_of(server->config.name, entry, outcome,
                                  is_of_tool && server_is_audited(server), &id);
    if (is_sampled)
        call_trace_end(&r, entry, info, w ? w->process : NULL, &id);
    for (size_t i = 0; notes && is_of_tool && i < RECORD_BODIES; i++)
        r.bodies[i] = buffer_slice(&notes->bodies[i]);
    r.facts.cut_bodies = notes ? notes->cut_bodies : 0;
    recorder_add(&server->pool->recorder, &r);
}

/* Records an ended call: counters, log, usage and span. `w` is NULL if it had no process. */
static void record(const PoolSession *s, const Call *call, const Worker *w, Outcome outcome,
                   const char *cause) {
    const CallInfo *info = call_info(call);
    const CallNotes *notes = call_notes_find(call);
    Server *server = &s->service->server;
    CallLogEntry entry = {.session = s->session,
                          .method = info->method_name,
                          .tool = info->tool,
                          .user = slice_of(client_info(s->client)->user),
                          .address = info->address,
                          .outcome = outcome_name(outcome),
                          .cause = cause,
                          .approval = notes && *notes->approval ? notes->approval : NULL,
                          .approver = notes ? notes->approver : NULL,
                          .duration =
                              info->method == METHOD_LISTEN ? 0 : clock_now() - info->began};

    if (cause && (outcome == OUTCOME_TIMEOUT || outcome == OUTCOME_BAD_REPLY))
        stats_note_error(&server->stats, cause);
    stats_count_call(&server->stats, outcome, entry.duration);
    server_log_call(server, &entry);
    send_record(server, &entry, outcome, call, w);
}

static void on_call_ended(void *pool_session, Call *call, Outcome outcome, const char *cause) {
    PoolSession *s = pool_session;
    Worker *w = call_backend(call) ? translator_owner(translator_of_call(call)) : NULL;

    if (w)
        outcome = note_end_at_worker(w, call, outcome, cause);
    if (outcome == OUTCOME_CANCELLED)
        pending_cancel(call_owner(call));
    if (w || outcome != OUTCOME_OK ||
        (call_notes_find(call) && call_notes_find(call)->is_for_relay))
        record(s, call, w, outcome, cause);
    call_notes_free(call);
    pending_free(call_owner(call));
    lazy_listen_forget(s);
}

static void on_notify(void *pool_session, Subject subject, Call *call, const Rope *notification) {
    Session *session = ((PoolSession *)pool_session)->session;

    if (subject >= SUBJECT_TOOLS)
        session_notify_once(session, subject - SUBJECT_TOOLS, notification);
    else if (subject != SUBJECT_CALL)
        session_notify(session, subject == SUBJECT_CLIENT ? AFFINITY_SESSION : AFFINITY_REQUEST,
                       notification);
    else if (call_state(call) == CALL_TASK)
        session_notify(session, AFFINITY_GET_ONLY, notification);
    else if (!lazy_listen_drops(pool_session))
        pending_notify(call_owner(call), notification);
}

static Delivery on_ask(void *pool_session, Call *call, const Rope *request) {
    Session *session = ((PoolSession *)pool_session)->session;

    if (session_send_request(session, call ? call_owner(call) : NULL, request))
        return DELIVERY_SENT;
    return session_has_stream(session) ? DELIVERY_AWAY : DELIVERY_NO_STREAM;
}

static bool may_write(void *pool_session, Call *call, const Message *request) {
    return ((PoolSession *)pool_session)->service->services->stages->may_write(call, request);
}

static Envelope *rewrite_reply(void *pool_session, Call *call, Message *reply) {
    return ((PoolSession *)pool_session)->service->services->stages->rewrite_reply(call, reply);
}

static void edit_reply(void *pool_session, const Call *call, Splice *reply) {
    const PoolSession *s = pool_session;
    const CallInfo *info = call_info(call);
    Caller caller = session_caller(s->session);

    s->service->services->stages->edit_result(
        &(StagedResult){
            s->service, translator_owner(translator_of_call(call)), &caller, info->method,
            method_lists(info->method) ? list_kind_named(info->method_name) : LIST_KINDS, call},
        reply);
}

static bool on_initialized(void *pool_session, Call *call, Slice version) {
    if (call && !pending_can_initialize(call_owner(call)))
        return false;
    if (!session_is_stateless(((PoolSession *)pool_session)->session))
        session_note_initialized(((PoolSession *)pool_session)->session, version);
    return true;
}

static void on_changed(void *pool_session, bool urgent) {
    session_note_change(((PoolSession *)pool_session)->session, urgent);
}

const ClientOps pool_client_ops = {
    .answer = on_answer,
    .notify = on_notify,
    .ask = on_ask,
    .call_ended = on_call_ended,
    .may_write = may_write,
    .rewrite_reply = rewrite_reply,
    .edit_reply = edit_reply,
    .initialized = on_initialized,
    .changed = on_changed,
};
