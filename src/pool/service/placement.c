/* Which sessions share a process, and what happens to them when it ends. */
#include <errno.h>

#include "lib/base/strv.h"
#include "lib/era/client-message.h"
#include "lib/json/json-digest.h"
#include "lib/mcp/jsonrpc.h"
#include "pool/service/service-private.h"

static Sharing sharing_of(Scope scope) {
    return scope == SCOPE_SESSION ? SHARING_NONE
           : scope == SCOPE_USER  ? SHARING_ONE_USER
                                  : SHARING_ALL_USERS;
}

static void placement_free(Placement **placement) {
    Placement *p = TAKE_PTR(*placement);

    if (!p)
        return;
    table_remove(&p->service->shared_placements, &p->entry);
    list_remove(&p->node);
    timer_stop(&p->change_timer);
    group_free(&p->group);
    credentials_clear(&p->credentials);
    tool_hints_clear(&p->tool_hints);
    mask_free(&p->mask);
    free(p);
}

static void placement_free_if_empty(Placement *p) {
    if (group_count_clients(p->group) == 0 && list_empty(&p->workers))
        placement_free(&p);
}

static Placement *placement_new(Service *service, Scope scope, bool stateless,
                                const Credentials *credentials) {
    CLEANUP(placement_free) Placement *p = malloc(sizeof *p);

    if (!p)
        return NULL;
    *p = (Placement){.service = service, .scope = scope, .credentials = *credentials};
    p->credentials.env = NULL;
    list_init(&p->node);
    list_init(&p->workers);
    timer_init(&p->change_timer);
    if ((credentials->env && strv_extend(&p->credentials.env, credentials->env) < 0) ||
        !(p->group =
              group_new(upstream_context(service->upstream), sharing_of(scope), stateless, p)))
        return NULL;
    list_append(&service->placements, &p->node);
    return TAKE_PTR(p);
}

static Placement *placement_find(Service *service, const Digest *key) {
    Placement *p = TABLE_FIND(&service->shared_placements, digest_key(key), Placement, entry);

    return p && digest_equal(&p->key, key) ? p : NULL;
}

static void placement_file_under(Placement *p, const Digest *key) {
    table_remove(&p->service->shared_placements, &p->entry);
    p->key = *key;
    table_insert(&p->service->shared_placements, &p->entry, digest_key(key));
}

static Digest key_of(Scope scope, bool is_stateless, Slice user, const Credentials *credentials) {
    char kind[] = {(char)scope, (char)is_stateless};

    return digest_of_list((Slice[]){{kind, sizeof kind},
                                    scope == SCOPE_USER ? user : SLICE_NONE,
                                    digest_slice(&credentials->digest)},
                          3);
}

static Digest key_for(const PoolSession *s, Scope scope, bool is_stateless,
                      const Credentials *credentials) {
    return key_of(scope, is_stateless, slice_of(client_info(s->client)->user), credentials);
}

bool placement_has_scope_of_server(const Placement *p) {
    const ServerConfig *config = &p->service->server.config;

    return p->scope == config->scope || (p->is_for_files && config->scope == SCOPE_SESSION &&
                                         server_config_is_installed(config));
}

/* A legacy server gets a stateless client's capabilities only once, so each set needs a process. */
static Digest narrow_key(const Service *service, const Digest *wider, Slice capabilities) {
    if (upstream_eras(service->upstream).modern == ERA_SPOKEN)
        return *wider;

    Digest key = jtext_digest(capabilities, service->server.config.client_roots ? NULL : "roots");
    return digest_of_list((Slice[]){digest_slice(wider), digest_slice(&key)}, 2);
}

Worker *placement_find_worker(Service *service, const CacheQuery *query, Slice capabilities) {
    Scope own = service->server.config.scope, scope = own == SCOPE_SHARED ? own : SCOPE_USER;
    const Placement *p = NULL;

    if (service->shared_placements.count == 0)
        return NULL;

    Digest key = key_of(scope, capabilities.data, query->caller->user, query->credentials);
    if (capabilities.data) {
        key = narrow_key(service, &key, capabilities);
        p = placement_find(service, &key);
        key = key_of(scope, false, query->caller->user, query->credentials);
    }
    if (!p && (p = placement_find(service, &key)) && !p->is_for_files &&
        (capabilities.data || (own == SCOPE_SESSION && query->handshake.data)))
        return NULL;
    return p ? placement_worker(p) : NULL;
}

static Placement *placement_for(const PoolSession *s, const Credentials *known) {
    const Credentials *credentials = known ?: &(Credentials){0};
    const ServerConfig *config = &s->service->server.config;
    bool is_for_files = known && server_keeps_files_of(&s->service->server, &known->person);
    Scope scope =
        config->scope == SCOPE_SESSION && (is_for_files || session_is_stateless(s->session))
            ? SCOPE_USER
            : config->scope;

    if (scope == SCOPE_SESSION || (!known && (access_has_credentials(&config->access) ||
                                              server_config_has_user_dirs(config))))
        return placement_new(s->service, SCOPE_SESSION, false, credentials);

    Digest key = key_for(s, scope, false, credentials);
    Placement *p = placement_find(s->service, &key);
    if (!p && (p = placement_new(s->service, scope, false, credentials)))
        placement_file_under(p, &key);
    if (p)
        p->is_for_files |= is_for_files;
    return p;
}

int placement_join(PoolSession *s, const Credentials *credentials) {
    Placement *p = placement_for(s, credentials);

    if (!p)
        return -ENOMEM;
    if (client_group(s->client) == p->group)
        return 0;
    placement_leave(s);
    client_join(p->group, s->client);
    return 0;
}

int placement_join_stateless(PoolSession *s, const Credentials *credentials, Slice capabilities) {
    Service *service = s->service;
    const ServerConfig *config = &service->server.config;
    Scope scope = config->scope == SCOPE_SHARED ? SCOPE_SHARED : SCOPE_USER;
    Digest wider = key_for(s, scope, true, credentials);

    /* The single process that may use this user's data serves both eras. */
    if (server_keeps_files_of(&service->server, &credentials->person))
        return placement_join(s, credentials);

    Digest key = narrow_key(service, &wider, capabilities);
    Placement *p = placement_find(service, &key);
    if (!p) {
        if (!(p = placement_new(service, scope, true, credentials)))
            return -ENOMEM;
        p->wider_key = wider;
        placement_file_under(p, &key);
    }
    client_join(p->group, s->client);
    return 0;
}

void placement_pause(Placement *p, bool paused) {
    LIST_FOREACH(Worker, w, &p->workers, node)
        process_pause(w->process, PAUSE_FOR_CLIENT, paused);
}

void placement_leave(PoolSession *s) {
    if (!client_group(s->client))
        return;

    Placement *p = placement_of(s);
    Worker *w = placement_worker(p);
    bool is_shared = group_is_shared(p->group);
    client_leave(s->client);
    /* A shared process stays, unless it is still queued and nobody waits for it. */
    if (w && (!is_shared || (group_count_clients(p->group) == 0 && process_is_queued(w->process))))
        worker_free(&w);
    /* A retiring process may be paused for this client, which can no longer resume it. */
    if (!is_shared)
        placement_pause(p, false);
    placement_free_if_empty(p);
}

void placement_warn_subscriber(PoolSession *s) {
    s->has_missed_warning = !session_is_listening(s->session);
    if (!s->has_missed_warning && session_is_revivable(s->session))
        session_warn(
            s->session,
            "The server's process has ended. Resource updates will resume after your next request");
}

static void warn_subscribers(const Placement *p) {
    for (Client *client = NULL; (client = group_next_subscriber(p->group, client));)
        placement_warn_subscriber(client_owner(client));
}

static void end_sessions_that_cannot_go_on(const Placement *p, const CloseReason *reason) {
    for (Client *client = group_next_client(p->group, NULL), *next; client; client = next) {
        const PoolSession *s = client_owner(client);

        next = group_next_client(p->group, client);
        if (client_info(client)->has_called && !session_is_revivable(s->session) &&
            !session_is_stateless(s->session))
            session_end(s->session, reason);
    }
}

static void on_worker_lost(void *placement, Worker *w, const CloseReason *reason) {
    Placement *p = placement;
    bool was_current = w == placement_worker(p);

    if (was_current)
        lazy_note_end(w, &p->credentials, reason);
    p->was_evicted_for_data = reason->is_eviction_for_data;
    if (reason->crashed && !reason->has_not_run &&
        !backend_has_worked(translator_backend(w->translator)) &&
        access_has_portal_credentials(&w->server->config.access) && process_account(w->process))
        service_try_credentials(p->service, slice_of(process_account(w->process)->user));
    translator_fail(w->translator, reason);
    if (was_current && translator_is_ready(w->translator) && !w->server->pool->stopping)
        warn_subscribers(p);
    /* The worker keeps the placement alive meanwhile. */
    if (was_current && !group_is_stateless(p->group))
        end_sessions_that_cannot_go_on(p, reason);
    worker_free(&w);
    placement_free_if_empty(p);
}

void placement_stop_worker(Worker *w, const CloseReason *reason) {
    on_worker_lost(w->owner, w, reason);
}

/* A modern server takes capabilities with each request, so one process will do for all. */
static void on_worker_works(void *placement, Worker *w) {
    Placement *p = placement;

    prefetch_forget_failed_starts(p->service);
    if (backend_is_current(translator_backend(w->translator)))
        user_credentials_note_start(&p->service->server.user_credentials, &p->credentials.owner);
    if (group_is_stateless(p->group) && translator_is_modern(w->translator) &&
        !placement_find(p->service, &p->wider_key))
        placement_file_under(p, &p->wider_key);
}

static void on_call_sent(void *placement, Worker *w, const Call *call) {
    const PoolSession *s = client_owner(call_client(call));

    if (call_info(call)->method != METHOD_PING)
        process_note_user(w->process, s->account);
}

static void on_worker_finishing(void *placement, Worker *w) {
    if (backend_count_calls(translator_backend(w->translator)) == 0)
        timer_start(&w->retirement, &((Placement *)placement)->service->retired_workers);
    else
        timer_stop(&w->retirement);
}

static void on_list_received(void *placement, Worker *w, const ListResult *list) {
    const PoolSession *s = list->client ? client_owner(list->client) : NULL;

    if (!list->client && group_is_shared(((Placement *)placement)->group) &&
        live_lists_take(w, list))
        list_change_note(placement, LIST_BIT(list->kind));
    if (worker_is_outdated(w))
        return;
    if (list->kind == LIST_TOOLS && !list->client && w == placement_worker(placement))
        tool_hints_note(&((Placement *)placement)->tool_hints, list->result);
    lazy_take_list(w, s ? s->profile : w->profile, &((Placement *)placement)->credentials, list);
}

static void on_lists_changed(void *placement, unsigned lists) {
    list_change_note(placement, lists);
}

void placement_on_worker_retired(Timer *timer) {
    Worker *w = CONTAINER_OF(timer, Worker, retirement);
    Placement *p = w->owner;

    worker_free(&w);
    placement_free_if_empty(p);
}

static void on_refused(void *placement, Worker *w) {
    const Account *account = process_account(w->process);
    Placement *p = placement;

    if (!access_needs_caller(&w->server->config.access))
        health_request_check(p->service);
    else if (account &&
             user_credentials_note_rejection(&w->server->user_credentials, &p->credentials.owner))
        service_try_credentials(p->service, slice_of(account->user));
}

int placement_start(PoolSession *s) {
    static const WorkerOps ops = {on_worker_lost,      on_worker_works,  on_call_sent,
                                  on_worker_finishing, on_list_received, on_lists_changed,
                                  on_refused};
    Placement *p = placement_of(s);
    Worker *w;

    if (placement_worker(p))
        return 0;

    /* Other processes are charged to their first caller, who could cause any number of them. */
    bool is_everyones = p->scope == SCOPE_SHARED && !p->credentials.env &&
                        (!group_is_stateless(p->group) || digest_equal(&p->key, &p->wider_key));
    Tenant tenant = {is_everyones ? NULL : s->account, p->credentials.env, p->credentials.person};
    int r = worker_new(p->service, p->service->upstream, p->group, &tenant, &ops, p, &w);
    if (r < 0)
        return r;
    w->key_owner = p->credentials.owner;
    list_append(&p->workers, &w->node);
    return 0;
}

void placement_retire(Placement *p, const char *cause) {
    Worker *w = placement_worker(p);

    if (!w)
        return;
    /* A process that is still starting is stopped at once, since it would delay the next start. */
    if (!worker_is_ready(w)) {
        on_worker_lost(p, w, &(CloseReason){.message = cause, .at_limit = true});
        return;
    }
    translator_retire(w->translator, cause);
    warn_subscribers(p);
}

void placement_retire_gently(Placement *p, const char *cause) {
    Worker *w = placement_worker(p);

    if (!w || worker_is_ready(w) || backend_count_calls(translator_backend(w->translator)) == 0) {
        placement_retire(p, cause);
        return;
    }
    timer_start(&w->last_chance, &p->service->retired_starts);
    translator_retire(w->translator, cause);
}

void placement_on_start_too_late(Timer *timer) {
    Worker *w = CONTAINER_OF(timer, Worker, last_chance);

    timer_stop(timer);
    if (!worker_is_ready(w))
        on_worker_lost(w->owner, w,
                       &(CloseReason){.message = "Connection closed: the server was replaced "
                                                 "while its process was starting",
                                      .at_limit = true});
}
