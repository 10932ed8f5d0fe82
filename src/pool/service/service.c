#include <errno.h>

#include "backend/server-request.h"
#include "pool/service/broadcast.h"
#include "pool/service/service-private.h"

static void service_free(Service **service) {
    Service *s = TAKE_PTR(*service);

    if (!s)
        return;
    list_remove(&s->node);
    broadcast_free(&s->broadcast);
    timer_queue_clear(&s->retired_workers);
    table_clear(&s->shared_placements);
    session_set_free(&s->session_set);
    upstream_free(&s->upstream);
    server_processes_free(&s->processes);
    server_clear(&s->server);
    free(s);
}

Services *services_new(Pool *pool, Launcher *launcher, SessionRegistry *sessions) {
    Services *services = malloc(sizeof *services);

    if (!services)
        return NULL;
    *services = (Services){.pool = pool, .launcher = launcher, .sessions = sessions};
    list_init(&services->all);
    slow_clients_init(&services->slow);
    return services;
}

void services_free(Services **services) {
    Services *all = TAKE_PTR(*services);

    if (!all)
        return;
    session_registry_collect(all->sessions);
    LIST_FOREACH(Service, s, &all->all, node)
        service_free(&(Service *){s});
    task_cancel(&all->slow.drop);
    free(all);
}

Service *services_find(const Services *services, Slice name) {
    LIST_FOREACH(Service, s, &services->all, node)
        if (!s->server.unlisted && slice_is(name, s->server.config.name))
            return s;
    return NULL;
}

Service *services_next(const Services *services, const Service *service) {
    return LIST_NEXT(&services->all, service, Service, node);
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
    configure_upstream(s);
}

int service_configure(Service *s, ServerConfig *wanted) {
    const ServerConfig *config = &s->server.config;

    server_configure(&s->server, wanted);
    server_processes_configure(s->processes);
    configure_upstream(s);
    session_set_configure(s->session_set, &(SessionSettings){
                                              .unused_timeout = config->session_timeout,
                                              .reconnect_timeout = config->reconnect_timeout,
                                              .replay_size = config->replay_size,
                                              .revives = config->revive != REVIVE_NEVER,
                                          });

    int r = server_is_broadcast(&s->server) && !s->broadcast
                ? broadcast_new(&s->server, s->processes, &s->broadcast)
                : 0;
    if (r < 0)
        service_unlist(s);
    return r;
}

int service_new(Services *services, ServerConfig *config, Service **service) {
    CLEANUP(service_free) Service *s = calloc(1, sizeof *s);
    int r;

    if (!s)
        return -ENOMEM;
    s->services = services;
    list_init(&s->node);
    list_init(&s->sessions[false].all);
    list_init(&s->sessions[true].all);
    list_init(&s->placements);

    LogSource *log = &s->server.log;
    if ((r = server_init(&s->server, services->pool)) < 0 ||
        (r = server_processes_new(services->launcher, &s->server, &s->processes)) < 0 ||
        (r = upstream_new(log, &services->pool->terms, &s->upstream)) < 0 ||
        (r = session_set_new(services->sessions, log, &pool_session_ops, &s->session_set)) < 0 ||
        (r = timer_queue_init(&s->retired_workers, 1, placement_on_worker_retired)) < 0 ||
        (r = service_configure(s, config)) < 0)
        return r;
    forget_eras(s);
    list_append(&services->all, &s->node);
    *service = TAKE_PTR(s);
    return 0;
}

static bool can_go_on(PoolSession *s) {
    const Server *server = &s->service->server;

    return !server->unlisted && !server_is_broadcast(server) &&
           (!client_info(s->client)->has_called || session_is_revivable(s->session)) &&
           (placement_of(s)->scope == server->config.scope || placement_join(s, NULL) == 0);
}

void service_retire(Service *service, const char *cause) {
    LIST_FOREACH(Placement, p, &service->placements, node)
        placement_retire(p, cause);
    LIST_FOREACH(PoolSession, s, &service->sessions[false].all, node)
        if (!can_go_on(s) && session_retire(s->session, cause) && service->server.unlisted)
            server_request_refuse_all(s->client, SERVER_REQUEST_REMOVED);
    if (service->broadcast)
        broadcast_stop(service->broadcast, cause);
    forget_eras(service);
    server_processes_renew(service->processes);
}

void service_stop(Service *service, const char *cause) {
    Ending ending = {.message = cause};

    if (service->broadcast)
        broadcast_stop(service->broadcast, cause);
    server_processes_stop(service->processes, &ending);
    LIST_FOREACH(PoolSession, s, &service->sessions[false].all, node)
        session_suspend(s->session, &ending);
}

static bool is_welcome(const PoolSession *s) {
    Caller caller = session_caller(s->session);

    return access_allows(&s->service->server.config.access, &caller);
}

void service_expel(Service *service) {
    const Ending ending = {.message =
                               "Connection closed: who may use the server has changed (allow)"};

    /* It does not know whose its streams are. */
    if (service->broadcast)
        broadcast_stop(service->broadcast, ending.message);
    LIST_FOREACH(PoolSession, s, &service->sessions[false].all, node)
        if ((session_count_pending(s->session) > 0 || session_is_listening(s->session)) &&
            !is_welcome(s))
            session_end(s->session, &ending);
    LIST_FOREACH(PoolSession, s, &service->sessions[true].all, node)
        if (call_first_of_client(s->client) && !is_welcome(s))
            call_abort(call_first_of_client(s->client), &ending, true);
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

unsigned service_count_sessions(const Service *s, bool stateless) {
    return s->sessions[stateless].count;
}

PoolSession *service_next_session(const Service *s, bool stateless, const PoolSession *session) {
    return LIST_NEXT(&s->sessions[stateless].all, session, PoolSession, node);
}

PoolSession *service_find_session(const Service *s, Slice id, Slice user) {
    return session_find(s->session_set, id, user);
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

bool service_forget_session(Service *service, const Account *account, bool own) {
    PoolSession *s =
        session_set_find_unused(service->session_set, own ? is_own : may_give_way, (void *)account);

    if (s)
        session_end(s->session, &(Ending){.message = "Connection closed: it was unused, and is "
                                                     "forgotten to make room (maxSessions)"});
    return s;
}
