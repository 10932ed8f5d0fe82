#include <errno.h>

#include "lib/backend/server-request.h"
#include "lib/era/client-message.h"
#include "pool/service/broadcast.h"
#include "pool/service/service-private.h"

/* A start under the old settings may hold up the first one under the new. */
#define RETIRED_START_TIME (5 * SECOND)

static void service_free(Service **service) {
    Service *s = TAKE_PTR(*service);

    if (!s)
        return;
    list_remove(&s->node);
    table_remove(&s->services->by_name, &s->entry);
    if (s->prefetches.next_try.source)
        prefetch_stop_all(s, RELAY_STOPPING);
    health_check_clear(s);
    host_store_clear(&s->host_store);
    broadcast_free(&s->broadcast);
    timer_queue_clear(&s->silent_workers);
    timer_queue_clear(&s->retired_workers);
    timer_queue_clear(&s->retired_starts);
    timer_queue_clear(&s->suspects);
    timer_queue_clear(&s->changed_lists);
    alarm_clear(&s->prefetches.next_try);
    layer_lock_clear(&s->layer_lock);
    pinning_clear(s);
    table_clear(&s->shared_placements);
    session_set_free(&s->session_set);
    upstream_free(&s->upstream);
    server_processes_free(&s->processes);
    server_clear(&s->server);
    free(s);
}

Services *services_new(Pool *pool, Launcher *launcher, SessionRegistry *sessions,
                       ListCache *list_cache, PinStore *pins, const StageOps *stages) {
    Services *services = malloc(sizeof *services);

    if (!services)
        return NULL;
    *services = (Services){.pool = pool,
                           .launcher = launcher,
                           .sessions = sessions,
                           .list_cache = list_cache,
                           .pins = pins,
                           .stages = stages};
    list_init(&services->all);
    list_init(&services->pool_sessions);
    if (slow_clients_init(&services->slow) < 0 || prefetches_init(&services->prefetch_queue) < 0 ||
        list_waits_init(&services->list_waits) < 0)
        services_free(&services);
    return services;
}

void services_free(Services **services) {
    Services *all = TAKE_PTR(*services);

    if (!all)
        return;
    session_registry_collect(all->sessions);
    LIST_FOREACH(Service, s, &all->all, node)
        service_free(&(Service *){s});
    slow_clients_clear(&all->slow);
    prefetch_queue_clear(&all->prefetch_queue);
    list_waits_clear(&all->list_waits);
    table_clear(&all->by_name);
    free(all);
}

static uint64_t key_of_name(Slice name) {
    Digest digest = digest_of(name);

    return digest_key(&digest);
}

Service *services_find(Services *services, Slice name) {
    Service *s = TABLE_FIND(&services->by_name, key_of_name(name), Service, entry);

    return s && slice_is(name, s->server.config.name) ? s : NULL;
}

Service *services_next(const Services *services, const Service *service) {
    return LIST_NEXT(&services->all, service, Service, node);
}

/* The bookmark keeps a walk over all sessions linear, although sessions come and go meanwhile. */
PoolSession *services_session_after(Services *services, uint64_t serial) {
    PoolSession *s = services->bookmark;

    if (!s || s->serial > serial)
        s = LIST_FIRST(&services->pool_sessions, PoolSession, pool_node);
    for (; s && s->serial <= serial;
         s = LIST_NEXT(&services->pool_sessions, s, PoolSession, pool_node))
        services->bookmark = s;
    return s;
}

static SessionSet *find_session_set(void *services, Slice name) {
    Service *s = services_find(services, name);

    return s && !server_is_broadcast(&s->server) ? s->session_set : NULL;
}

static int adopt_session(void *services, Session *session, SessionRecord *record) {
    return pool_session_restore(services_find(services, record->server), session, record);
}

void services_load_sessions(Services *services) {
    static const SessionLoader loader = {find_session_set, adopt_session};

    session_registry_load(services->sessions, &loader, services);
}

void services_collect(Services *services) {
    LIST_FOREACH(Service, s, &services->all, node)
        if (s->server.unlisted && list_empty(&s->placements) &&
            server_processes_is_empty(s->processes))
            service_free(&(Service *){s});
}

static void configure_upstream(Service *s) {
    const ServerConfig *config = &s->server.config;

    upstream_configure(s->upstream, &(BackendSettings){
                                        .request_timeout = config->request_timeout,
                                        .reconnect_timeout = config->reconnect_timeout,
                                        .start_has_deadline = config->start_timeout > 0,
                                        .task_timeout = config->session_timeout,
                                        .max_calls = config->max_calls,
                                        .client_roots = config->client_roots,
                                        .keeps_lists = config->lazy,
                                        .tracks_tools = config->pin,
                                        .is_removed = s->server.unlisted,
                                    });
}

static void forget_eras(Service *s) {
    static const Eras given[] = {
        [ERA_SETTING_AUTO] = {ERA_UNKNOWN, ERA_UNKNOWN},
        [ERA_SETTING_LEGACY] = {ERA_SPOKEN, ERA_NOT_SPOKEN},
        [ERA_SETTING_MODERN] = {ERA_NOT_SPOKEN, ERA_SPOKEN},
        [ERA_SETTING_BOTH] = {ERA_SPOKEN, ERA_SPOKEN},
    };

    upstream_set_eras(s->upstream, given[s->server.config.era]);
}

void service_unlist(Service *s) {
    s->server.unlisted = true;
    table_remove(&s->services->by_name, &s->entry);
    configure_upstream(s);
}

int service_configure(Service *s, ServerConfig *wanted) {
    const ServerConfig *config = &s->server.config;

    int r = server_configure(&s->server, wanted);
    if (!config->pin && s->withheld.count > 0) {
        pinning_clear(s);
        status_note_change(s);
    }
    server_processes_configure(s->processes);
    configure_upstream(s);
    session_set_configure(s->session_set, &(SessionSettings){
                                              .unused_timeout = config->session_timeout,
                                              .reconnect_timeout = config->reconnect_timeout,
                                              .replay_size = config->replay_size,
                                              .revives = config->revive != REVIVE_NEVER,
                                          });

    if (r == 0 && server_is_broadcast(&s->server) && !s->broadcast)
        r = broadcast_new(&s->server, s->processes, &s->broadcast);
    if (r < 0)
        service_unlist(s);
    return r;
}

static void on_hosts_changed(HostLog *hosts) {
    host_store_note_change(&CONTAINER_OF(hosts, Service, server.hosts)->host_store);
}

int service_new(Services *services, ServerConfig *config, bool is_listed, Service **service) {
    CLEANUP(service_free) Service *s = calloc(1, sizeof *s);
    int r;

    if (!s)
        return -ENOMEM;
    s->services = services;
    list_init(&s->node);
    list_init(&s->sessions[false].all);
    list_init(&s->sessions[true].all);
    list_init(&s->placements);
    list_init(&s->withheld.all);

    LogSource *log = &s->server.log;
    if ((r = server_init(&s->server, services->pool)) < 0 ||
        (r = server_processes_new(services->launcher, &s->server, &s->processes)) < 0 ||
        (r = upstream_new(log, &services->pool->shared, &s->upstream)) < 0 ||
        (r = session_set_new(services->sessions, log, &pool_session_ops, &s->session_set)) < 0 ||
        (r = timer_queue_init(&s->retired_workers, 1, placement_on_worker_retired)) < 0 ||
        (r = timer_queue_init(&s->retired_starts, RETIRED_START_TIME,
                              placement_on_start_too_late)) < 0 ||
        (r = timer_queue_init(&s->suspects, WATCHDOG_TIME, watchdog_on_timeout)) < 0 ||
        (r = timer_queue_init(&s->changed_lists, LIST_CHANGE_DELAY, list_change_on_timer)) < 0 ||
        (r = timer_queue_init(&s->silent_workers, SILENCE_TIME, watchdog_on_silence)) < 0 ||
        (r = health_check_init(s)) < 0 || (r = host_store_init(&s->host_store, &s->server)) < 0 ||
        (r = prefetch_schedule_init(&s->prefetches)) < 0 ||
        (r = layer_lock_init(&s->layer_lock, layer_sharing_leave_stale)) < 0 ||
        (r = service_configure(s, config)) < 0)
        return r;
    forget_eras(s);
    s->server.hosts.changed = on_hosts_changed;
    list_append(&services->all, &s->node);
    if (is_listed)
        table_insert(&services->by_name, &s->entry, key_of_name(slice_of(s->server.config.name)));
    else
        service_unlist(s);
    *service = TAKE_PTR(s);
    return 0;
}

static bool can_go_on(PoolSession *s) {
    const Server *server = &s->service->server;

    return !server->unlisted && !server_is_broadcast(server) &&
           (!client_info(s->client)->has_called || session_is_revivable(s->session)) &&
           (placement_has_scope_of_server(placement_of(s)) || placement_join(s, NULL) == 0);
}

static void end_lazy_listens(Service *service, const CloseReason *reason) {
    LIST_FOREACH(PoolSession, s, &service->sessions[true].all, node)
        lazy_listen_end(s, reason);
}

static void retire(Service *service, const char *cause, bool lets_starts_finish) {
    prefetch_stop_all(service, cause);
    layer_lock_forget_tools(&service->layer_lock);
    service->server.is_stateless = false;
    list_cache_forget(service->services->list_cache, service->server.config.name, NULL);
    if (service->server.unlisted || server_is_broadcast(&service->server))
        end_lazy_listens(service, &(CloseReason){.message = cause});
    else
        list_change_notify_restart(service);

    LIST_FOREACH(Placement, p, &service->placements, node)
        if (!lets_starts_finish || (placement_worker(p) && worker_is_ready(placement_worker(p))))
            placement_retire_gently(p, cause);
    LIST_FOREACH(PoolSession, s, &service->sessions[false].all, node)
        if (!can_go_on(s) && session_retire(s->session, cause) && service->server.unlisted)
            server_request_refuse_all(s->client, SERVER_REQUEST_REMOVED);
    if (service->broadcast)
        broadcast_stop(service->broadcast, cause);
    forget_eras(service);
    service_reset_starts(service);
}

void service_reset_starts(Service *service) {
    server_processes_renew(service->processes);
    launcher_wake(service->services->launcher);
    if (health_is_failing(&service->server.health))
        health_check_now(service);
    prefetch_if_new(service);
}

void service_renew_keys(Service *service) {
    for (Process *p = NULL; (p = server_processes_next(service->processes, p));)
        process_renew_keys(p, NULL);
}

void service_retire(Service *service, const char *cause) {
    retire(service, cause, false);
}

/* Another program, or one with other options, may write with a tool that was read-only. */
static void forget_tool_hints(Service *service) {
    LIST_FOREACH(Placement, p, &service->placements, node)
        tool_hints_clear(&p->tool_hints);
}

void service_retire_settings(Service *service) {
    forget_tool_hints(service);
    retire(service, "Connection closed: the server's settings have changed", false);
}

void service_retire_package(Service *service) {
    forget_tool_hints(service);
    retire(service, SERVICE_UPDATED, true);
}

void service_retire_person(Service *service, const Digest *person) {
    LIST_FOREACH(Placement, p, &service->placements, node)
        if (digest_equal(&p->credentials.person, person))
            placement_retire(p, "Connection closed: the user's files have changed");
}

void service_stop(Service *service, const char *cause) {
    CloseReason reason = {.message = cause};

    if (service->broadcast)
        broadcast_stop(service->broadcast, cause);
    prefetch_stop_all(service, cause);
    end_lazy_listens(service, &reason);
    server_processes_stop(service->processes, &reason);
    LIST_FOREACH(PoolSession, s, &service->sessions[false].all, node)
        session_suspend(s->session, &reason);
    /* What these still have is held by a stage. */
    LIST_FOREACH(PoolSession, s, &service->sessions[true].all, node)
        call_abort_all_of_client(s->client, &reason);
}

static bool is_allowed(const PoolSession *s) {
    Caller caller = session_caller(s->session);

    return access_allows(&s->service->server.config.access, &caller);
}

void service_end_disallowed(Service *service) {
    const CloseReason reason = {
        .message = "Connection closed: who may use the server has changed (allow)"};

    /* A broadcast does not know who owns its streams, so all are closed. */
    if (service->broadcast)
        broadcast_stop(service->broadcast, reason.message);
    LIST_FOREACH(PoolSession, s, &service->sessions[false].all, node)
        if ((session_count_pending(s->session) > 0 || session_is_listening(s->session)) &&
            !is_allowed(s))
            session_end(s->session, &reason);
    LIST_FOREACH(PoolSession, s, &service->sessions[true].all, node)
        if (session_count_pending(s->session) > 0 && !is_allowed(s))
            pool_session_end(s, &reason);
}

static void describe_worker(const Placement *p, const Worker *w, Buffer *table, json_object *out) {
    const Account *account = process_account(w->process);

    jtree_put_text(out, "server", slice_of(p->service->server.config.name));
    jtree_put_int(out, "pid", process_pid(w->process));
    jtree_put_text(out, "user", account ? slice_of(account->user) : SLICE(""));
    jtree_put_text(out, "scope", slice_of(scope_names[p->scope]));
    jtree_put_bool(out, "stateless", group_is_stateless(p->group));
    jtree_put_int(out, "clients", (int64_t)group_count_clients(p->group));
    jtree_put_int(out, "callsInFlight",
                  (int64_t)backend_count_calls(translator_backend(w->translator)));
    jtree_put_seconds(out, "ageSeconds", process_age(w->process));
    if (!table)
        return;
    jtree_put_int(out, "memoryBytes", (int64_t)process_memory(w->process, table));
    for (Client *c = NULL; group_is_stateless(p->group) && (c = group_next_client(p->group, c));)
        pool_session_describe_work(client_owner(c), out);
}

void service_describe_processes(const Service *service, Buffer *table, json_object *processes) {
    for (Process *p = NULL; (p = server_processes_next(service->processes, p));) {
        const Worker *w = worker_of_process(p);

        /* A probe's or a prefetch's worker is in no placement. */
        if (w && list_linked(&w->node))
            describe_worker(w->owner, w, table, jtree_add_object(processes, NULL));
    }
}

Server *service_server(Service *s) {
    return &s->server;
}

ServerProcesses *service_processes(const Service *s) {
    return s->processes;
}

Upstream *service_upstream(const Service *s) {
    return s->upstream;
}

Broadcast *service_broadcast(const Service *s) {
    return s->broadcast;
}

size_t service_count_unread(const Service *s) {
    return s->unread + server_processes_count_unwritten(s->processes);
}

unsigned service_count_sessions(const Service *s, bool stateless) {
    return s->sessions[stateless].count;
}

PoolSession *service_next_session(const Service *s, bool stateless, const PoolSession *session) {
    return LIST_NEXT(&s->sessions[stateless].all, session, PoolSession, node);
}

SessionSet *service_session_set(const Service *s) {
    return s->session_set;
}

static bool is_own(void *pool_session, void *account) {
    return ((PoolSession *)pool_session)->account == account;
}

static bool may_give_way(void *pool_session, void *account) {
    const PoolSession *s = pool_session;
    const Placement *p = placement_of(s);

    return (group_is_shared(p->group) || !placement_worker(p)) &&
           (s->account == account || s->account->n_sessions > ((Account *)account)->n_sessions);
}

bool service_evict_session(Service *service, const Account *account, bool own) {
    PoolSession *s =
        session_set_find_unused(service->session_set, own ? is_own : may_give_way, (void *)account);

    if (s)
        session_end(s->session,
                    &(CloseReason){.message = "Connection closed: it was unused, and is "
                                              "forgotten to make room (maxSessions)"});
    return s;
}
