#include <errno.h>

#include "lib/backend/server-request.h"
#include "lib/era/client-message.h"
#include "pool/service/service-private.h"

static SessionList *list_of(const PoolSession *s) {
    return &s->service->sessions[session_is_stateless(s->session)];
}

static unsigned *account_count_of(const PoolSession *s) {
    return session_is_stateless(s->session) ? &s->account->n_stateless : &s->account->n_sessions;
}

/* Does not free the Session, which is left to the caller. */
static void pool_session_free(void *pool_session) {
    PoolSession *s = pool_session;
    Services *services = s->service->services;

    if (s->client)
        placement_leave(s);
    client_free(&s->client);
    if (services->bookmark == s)
        services->bookmark = list_item(&services->pool_sessions, s->pool_node.prev,
                                       offsetof(PoolSession, pool_node));
    list_remove(&s->pool_node);
    list_remove(&s->node);
    list_of(s)->count--;
    --*account_count_of(s);
    account_unref(&s->account);
    free(s);
}

/* The new session has no placement yet. Returns NULL if out of memory. */
static PoolSession *pool_session_make(Service *service, Session *session, Account *account,
                                      bool is_modern) {
    PoolSession *s = malloc(sizeof *s);

    if (!s)
        return NULL;
    *s = (PoolSession){.service = service, .session = session, .account = account_ref(account)};
    list_init(&s->node);
    list_init(&s->slow_node);
    list_init(&s->pool_node);
    list_append(&service->services->pool_sessions, &s->pool_node);
    s->serial = ++service->services->last_serial;
    list_append(&list_of(s)->all, &s->node);
    list_of(s)->count++;
    ++*account_count_of(s);
    session_set_owner(session, s);

    s->client = client_new(session_caller(session).user, is_modern, &pool_client_ops, s);
    if (!s->client)
        pool_session_free(TAKE_PTR(s));
    return s;
}

static int place_stateless(PoolSession *s, const StatelessStart *start) {
    const Message *m = start->message;

    s->takes_any_profile = start->takes_any_profile;
    client_note_sessionless(s->client);
    if (!m)
        return placement_join(s, start->credentials);

    int r = client_keep_param_headers(s->client, start->param_headers);

    client_set_log_level(s->client, log_level_read(message_get(m, FIELD_META_LOG_LEVEL)));
    if (r < 0 || !start->issuer)
        return r
                   ?: placement_join_stateless(s, start->credentials,
                                               message_get(m, FIELD_META_CAPABILITIES));
    client_join(backend_group(translator_backend(start->issuer)), s->client);
    return 0;
}

/* Takes ownership of `session`, even on failure. */
static int begin(Service *service, Session *session, Account *account, const StatelessStart *start,
                 PoolSession **result) {

    PoolSession *s = pool_session_make(service, session, account, start && start->message);
    int r = !s ? -ENOMEM : start ? place_stateless(s, start) : placement_join(s, NULL);
    if (r == 0) {
        *result = s;
        return 0;
    }
    if (s)
        pool_session_free(s);
    session_discard(session);
    return r;
}

int pool_session_new(Service *service, Transport transport, const Caller *caller, Account *account,
                     PoolSession **session) {
    Session *http;

    return session_new(service->session_set, transport, caller, &http)
               ?: begin(service, http, account, NULL, session);
}

int pool_session_new_with_id(Service *service, Slice id, const Caller *caller, Account *account,
                             PoolSession **session) {
    Session *old = session_find(service->session_set, id, caller);
    Session *http;

    if (old)
        session_end(old, &(CloseReason){.message = "Connection closed: the hub has begun it anew"});
    return session_new_with_id(service->session_set, id, caller, &http)
               ?: begin(service, http, account, NULL, session);
}

int pool_session_new_stateless(Service *service, const Caller *caller, Account *account,
                               const StatelessStart *start, PoolSession **session) {
    Session *http;

    return session_new(service->session_set, TRANSPORT_STATELESS, caller, &http)
               ?: begin(service, http, account, start, session);
}

int pool_session_restore(Service *service, Session *session, SessionRecord *r) {
    CLEANUP(account_unref) Account *account = account_get(&service->server.accounts, r->user);
    PoolSession *s = account ? pool_session_make(service, session, account, false) : NULL;

    if (!s)
        return -ENOMEM;

    /* Neither is stored in the record, so assume that it has had a process and all cached lists. */
    s->has_had_process = true;
    s->cached_lists = LISTS_ALL;

    ServerStateKind lost = r->has_only_read ? SERVER_STATE_READ_LOST : SERVER_STATE_LOST;
    int error = client_restore(s->client, r->handshake, r->log_level, &r->subscriptions,
                               r->has_state ? lost : SERVER_STATE_NONE)
                    ?: placement_join(s, NULL);
    if (error < 0)
        pool_session_free(s);
    return error;
}

uint64_t pool_session_serial(const PoolSession *s) {
    return s->serial;
}

bool pool_session_lacks_credentials(const PoolSession *s) {
    return placement_of(s)->credentials.is_missing;
}

Service *pool_session_service(const PoolSession *s) {
    return s->service;
}

Server *pool_session_server(const PoolSession *s) {
    return &s->service->server;
}

void pool_session_end(PoolSession *s, const CloseReason *reason) {
    lazy_listen_end(s, &(CloseReason){.message = reason->message, .at_limit = true});
    if (session_is_stateless(s->session))
        call_abort_all_of_client(s->client, reason);
    else
        session_end(s->session, reason);
}

Session *pool_session_http(const PoolSession *s) {
    return s->session;
}

Client *pool_session_client(const PoolSession *s) {
    return s->client;
}

Translator *pool_session_translator(const PoolSession *s) {
    const Worker *w = placement_worker(placement_of(s));

    return w ? w->translator : NULL;
}

bool pool_session_is_listen(const PoolSession *s) {
    const Call *call = call_first_of_client(s->client);

    return s->listen || (call && call_info(call)->method == METHOD_LISTEN);
}

pid_t pool_session_pid(const PoolSession *s) {
    const Worker *w = placement_worker(placement_of(s));

    return w ? process_pid(w->process) : 0;
}

void pool_session_describe_work(const PoolSession *s, json_object *out) {
    for (const Call *call = NULL; (call = call_next_of_client(s->client, call));)
        if (call_info(call)->method == METHOD_TOOL_CALL && !jtree_get_bytes(out, "tool").data) {
            jtree_put_text(out, "tool", call_info(call)->tool);
            jtree_put_seconds(out, "toolSeconds", clock_now() - call_info(call)->began);
        }
}

int pool_session_start_process(PoolSession *s) {
    return placement_start(s);
}

bool translator_has_credentials(const Translator *t, const Credentials *credentials) {
    const Placement *p = group_owner(backend_group(translator_backend(t)));

    return digest_equal(&p->credentials.digest, &credentials->digest);
}

bool pool_session_is_placed_for(const PoolSession *s, const Credentials *credentials) {
    const Placement *p = placement_of(s);

    return placement_has_scope_of_server(p) &&
           digest_equal(&p->credentials.digest, &credentials->digest);
}

int pool_session_move(PoolSession *s, const Credentials *credentials, const char *cause) {
    if (group_is_shared(client_group(s->client)))
        client_step_server_state(s->client, STATE_ON_LOSS);
    else
        placement_retire(placement_of(s), cause);

    int r = placement_join(s, credentials);
    s->has_moved |= call_first_of_client(s->client) != NULL;
    slow_client_note_backlog(s);
    return r;
}

void pool_session_resume(PoolSession *s, Exchange *x, const EventCursor *cursor) {
    if (!session_resume(s->session, x, cursor))
        return;
    server_request_send_held(s->client);
    if (s->has_missed_warning && session_is_listening(s->session) && !pool_session_translator(s))
        placement_warn_subscriber(s);
}

static void on_listening_changed(void *pool_session) {
    const PoolSession *s = pool_session;

    group_set_listening(s->client, session_is_listening(s->session));
}

static void describe(void *pool_session, SessionRecord *record) {
    const ClientInfo *client = client_info(((PoolSession *)pool_session)->client);

    record->handshake = slice_of(client->handshake);
    record->log_level = client->log_level;
    record->subscriptions = client->subscriptions;
    record->has_state = client->server_state.kind != SERVER_STATE_NONE;
    record->has_only_read = record->has_state && !server_state_has_writes(&client->server_state);
}

static void on_hung_up(void *pool_session) {
    PoolSession *s = pool_session;
    const Worker *w = placement_worker(placement_of(s));

    if (session_is_stateless(s->session)) {
        call_cancel_all_of_client(s->client);
    } else if (w && process_is_queued(w->process)) {
        /* A start that is under way goes on, since it may be a download that the next try needs. */
        session_end(s->session,
                    &(CloseReason){.message = "Connection closed: the client has gone"});
    }
}

static void on_request_lost(void *call, const CloseReason *reason) {
    call_abort(call, reason, true);
}

static void on_closing(void *pool_session, const CloseReason *reason) {
    Client *client = ((PoolSession *)pool_session)->client;

    if (!reason) {
        server_request_refuse_all(client, "its call has ended");
        call_forget_tasks_of_client(client);
        return;
    }
    call_abort_all_of_client(client, reason);
    server_request_refuse_all(
        client, group_is_shared(client_group(client)) ? "its session has ended" : NULL);
}

const SessionOps pool_session_ops = {
    .describe = describe,
    .backlog_changed = slow_client_note_backlog,
    .listening_changed = on_listening_changed,
    .hung_up = on_hung_up,
    .request_lost = on_request_lost,
    .closing = on_closing,
    .freed = pool_session_free,
};
