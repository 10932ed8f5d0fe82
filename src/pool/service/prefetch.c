#include "pool/service/prefetch.h"

#include <errno.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/era/client-message.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"
#include "pool/service/borrowed-credentials.h"
#include "pool/service/service-private.h"

#define LISTING_TIME (30 * SECOND)
#define RETRY_FIRST (30 * SECOND)
#define RETRY_MAX (3600 * SECOND)

/* A remote server has nothing to download or to load. */
#define REMOTE_TIME (15 * SECOND)
#define TRIES_AT_ONCE_MAX 8

#define NO_LIST "It did not list its tools"

static const Credentials none;

struct Prefetch {
    Service *service;
    List node;
    Credentials credentials;
    char *user;       /* the owner of `credentials`, or NULL */
    bool is_borrowed; /* borrowed for a health check, whose failure is not held against the user */
    Group *group;
    Client *client;
    Worker *worker;
    Buffer tools;
    Buffer list_error; /* if the server has answered the list of tools with an error */
    bool is_initialized;
    bool lacks_tools; /* the server offers tools, but has not listed them */
    List waiters;
    Task check;
    Alarm deadline;
};

static void prefetch_free(Prefetch *p) {
    if (p->worker)
        translator_fail(p->worker->translator,
                        &(CloseReason){.message = "Its lists have been learned"});
    worker_free(&p->worker);
    if (p->client && client_group(p->client))
        client_leave(p->client);
    client_free(&p->client);
    group_free(&p->group);
    task_cancel(&p->check);
    alarm_clear(&p->deadline);
    buffer_clear(&p->tools);
    buffer_clear(&p->list_error);
    list_remove(&p->node);
    credentials_clear(&p->credentials);
    free(p->user);
    p->service->services->n_prefetches--;
    free(p);
}

static void try_again_later(PrefetchSchedule *prefetches) {
    alarm_set(&prefetches->next_try, backoff_next(&prefetches->backoff, RETRY_FIRST, RETRY_MAX));
}

static void prefetch_finish(Prefetch *p, PrefetchResult fetched) {
    PrefetchSchedule *prefetches = &p->service->prefetches;
    bool is_for_all = !p->user;

    if (!fetched.failure && (p->lacks_tools || p->tools.failed)) {
        fetched.failure = p->list_error.data ?: NO_LIST;
        fetched.was_refused = !fetched.has_timed_out;
    }
    fetched.was_refused &= p->worker->remote_fault < REMOTE_FAULT_FAILURE;
    fetched.was_denied = fetched.was_refused && p->worker->remote_fault == REMOTE_FAULT_AUTH;
    fetched.tools = fetched.failure     ? SLICE_NONE
                    : p->tools.size > 0 ? buffer_slice(&p->tools)
                                        : SLICE("[]");
    fetched.stderr_tail = process_stderr_tail(p->worker->process);
    fetched.had_own_credentials = p->user;
    list_remove(&p->node);
    if (p->user && !(p->is_borrowed && fetched.failure))
        personal_note_prefetch(p->service, slice_of(p->user), &p->credentials, &fetched);
    for (PrefetchWaiter *waiter; (waiter = LIST_FIRST(&p->waiters, PrefetchWaiter, node));) {
        list_remove(&waiter->node);
        waiter->done(waiter, &fetched);
    }
    prefetch_free(p);
    if (is_for_all && fetched.failure)
        try_again_later(prefetches);
    else if (is_for_all)
        backoff_reset(&prefetches->backoff);
}

static void on_check(Task *task) {
    Prefetch *p = CONTAINER_OF(task, Prefetch, check);

    if (translator_is_ready(p->worker->translator) &&
        !translator_awaits_list(p->worker->translator))
        prefetch_finish(p, (PrefetchResult){0});
}

static void on_deadline(Alarm *alarm) {
    Prefetch *p = CONTAINER_OF(alarm, Prefetch, deadline);

    prefetch_finish(p, (PrefetchResult){.failure = p->is_initialized ? NULL : "It does not answer",
                                        .has_timed_out = true});
}

static void keep_complaint(Prefetch *p, Slice error) {
    AUTO_FREE char *words = jtext_string_dup(jtext_find(error, "message"));

    if (!words)
        return;
    process_mask_secrets(p->worker->process, words, strlen(words));
    buffer_reset(&p->list_error);
    buffer_printf(&p->list_error, NO_LIST ": ");
    text_write_escaped(&p->list_error, slice_head(slice_of(words), 300));
}

static void on_list_received(void *prefetch, Worker *w, const ListResult *list) {
    Prefetch *p = prefetch;

    lazy_take_list(w, w->profile, &p->credentials, list);
    if (list->kind == PART_INIT_RESULT) {
        p->is_initialized = true;
        p->lacks_tools =
            lists_offered(jtext_find(list->result, "capabilities")) & LIST_BIT(LIST_TOOLS);
        alarm_set(&p->deadline, LISTING_TIME);
        /* From now on the process is idle, and so can be evicted for a client. */
        backend_touch(translator_backend(w->translator));
    } else if (list->kind == LIST_TOOLS && !list->has_failed) {
        p->lacks_tools = false;
        buffer_reset(&p->tools);
        buffer_append(&p->tools, jtext_find(list->result, "tools"));
    } else if (list->kind == LIST_TOOLS && list->error.data) {
        keep_complaint(p, list->error);
    }
    task_run_this_turn(&p->check);
}

static void on_lost(void *prefetch, Worker *w, const CloseReason *reason) {
    Prefetch *p = prefetch;

    lazy_note_end(w, &p->credentials, reason);
    prefetch_finish(p, (PrefetchResult){.failure = reason->message,
                                        .was_refused = reason->crashed && !reason->has_not_run});
}

static void on_notify(void *prefetch, Subject subject, Call *call, const Rope *notification) {
}

static Delivery on_ask(void *prefetch, Call *call, const Rope *request) {
    return DELIVERY_NO_STREAM;
}

static int prefetch_start(Prefetch *p) {
    static const ClientOps client_ops = {.notify = on_notify, .ask = on_ask};
    static const WorkerOps worker_ops = {.lost = on_lost, .list_received = on_list_received};
    Service *service = p->service;
    Sharing sharing =
        service->server.config.scope == SCOPE_SESSION ? SHARING_NONE : SHARING_ONE_USER;
    AUTO_BUFFER Buffer handshake = {0};
    int r = alarm_init(&p->deadline, on_deadline);

    jwrite_to(&handshake, J_RELAY_HANDSHAKE(NULL, REVISION_LATEST));
    if (r < 0 || handshake.failed ||
        !(p->group = group_new(upstream_context(service->upstream), sharing, false, p)) ||
        !(p->client = client_new(SLICE(PACKAGE_NAME), false, &client_ops, p)) ||
        client_restore(p->client, buffer_slice(&handshake), LOG_LEVEL_NONE, &(char **){NULL},
                       SERVER_STATE_NONE) < 0)
        return r < 0 ? r : -ENOMEM;
    client_join(p->group, p->client);
    if ((r = worker_new(service, service->upstream, p->group,
                        &(Tenant){.env = p->credentials.env, .is_trial = true}, &worker_ops, p,
                        &p->worker)) < 0)
        return r;
    if (service->server.config.origin)
        alarm_set(&p->deadline, REMOTE_TIME);
    lazy_note_start(p->worker, profile_default(service), &p->credentials);
    return translator_prefetch(p->worker->translator, p->client);
}

/* For a prefetch that nobody waits for. Counts other prefetches, as queued ones have no slot. */
static bool has_room(const Service *service) {
    const Slots *own = server_processes_slots(service->processes),
                *pool = launcher_slots(service->services->launcher);

    return own->load.used - own->load.stopping < own->max &&
           pool->load.used - pool->load.stopping + service->services->n_prefetches < pool->max;
}

/* With no `user`, returns the prefetch that runs for everyone. */
static Prefetch *prefetch_find(const Service *service, Slice user) {
    LIST_FOREACH(Prefetch, p, &service->prefetches.running, node)
        if (slice_equal(slice_of(p->user), user))
            return p;
    return NULL;
}

/* Takes ownership of `credentials->env` once the prefetch is allocated. */
static const char *prefetch_begin(Service *service, Slice user, Credentials *credentials) {
    Prefetch *p;

    if (!slots_admit_trial(server_processes_slots(service->processes)) ||
        !slots_admit_trial(launcher_slots(service->services->launcher)))
        return "there is no room for another process (maxProcesses)";
    if (!(p = calloc(1, sizeof *p)))
        return strerror(ENOMEM);

    p->service = service;
    p->credentials = *credentials;
    credentials->env = NULL;
    service->services->n_prefetches++;
    list_init(&p->node);
    list_append(&service->prefetches.running, &p->node);
    list_init(&p->waiters);
    task_init(&p->check, on_check);

    int r = user.data && !(p->user = slice_dup(user)) ? -ENOMEM : prefetch_start(p);
    if (r < 0)
        prefetch_free(p);
    return r < 0 ? process_explain(r) : NULL;
}

static const char *why_it_cannot_start(const Service *service) {
    const Server *server = &service->server;

    return server->pool->stopping || server->unlisted ? "it is stopping"
           : server_is_broadcast(server)              ? "it is not spoken to under broadcast"
                                                      : NULL;
}

static const char *begin_for_all(Service *service) {
    CLEANUP(credentials_clear) Credentials c = {0};

    if (prefetch_find(service, SLICE_NONE))
        return NULL;
    return why_it_cannot_start(service)
               ?: access_trial_credentials(&service->server.config.access, 0, &c) < 0
                  ? strerror(ENOMEM)
                  : prefetch_begin(service, SLICE_NONE, &c);
}

static void on_next_try(Alarm *alarm) {
    Service *service = CONTAINER_OF(alarm, Service, prefetches.next_try);
    CacheQuery nobody = {.credentials = &none,
                         .profile = profile_default(service),
                         .shares_handshake = service->server.config.scope != SCOPE_SESSION};
    const ServerConfig *config = &service->server.config;

    if (!service->server.pool->prefetches_lists || !config->lazy || config->awaits_allow ||
        why_it_cannot_start(service) || access_has_credentials(&config->access) ||
        health_is_failing(&service->server.health) ||
        (lazy_find(service, &nobody, NULL) && (!config->pin || pinning_has_baseline(service))))
        return;
    if (!has_room(service) || begin_for_all(service))
        try_again_later(&service->prefetches);
}

int prefetch_schedule_init(PrefetchSchedule *prefetches) {
    list_init(&prefetches->running);
    return alarm_init(&prefetches->next_try, on_next_try);
}

void prefetch_stop_all(Service *service, const char *cause) {
    LIST_FOREACH(Prefetch, p, &service->prefetches.running, node)
        prefetch_finish(p, (PrefetchResult){.failure = cause});
    alarm_cancel(&service->prefetches.next_try);
    backoff_reset(&service->prefetches.backoff);
}

void prefetch_if_new(Service *service) {
    if (service->server.pool->prefetches_lists)
        alarm_set(&service->prefetches.next_try, 0);
}

static const char *await_for_all(Service *service, PrefetchWaiter *waiter) {
    const char *why = begin_for_all(service);

    list_init(&waiter->node);
    if (!why)
        list_append(&prefetch_find(service, SLICE_NONE)->waiters, &waiter->node);
    return why;
}

const char *prefetch_now(Service *service, PrefetchWaiter *waiter) {
    return access_needs_caller(&service->server.config.access)
               ? "it is started only with a caller's own credentials"
               : await_for_all(service, waiter);
}

/* Rotates through the users, so no bad key delays the verdict. False if none can be borrowed. */
static bool prefetch_with_borrowed(Service *service, PrefetchWaiter *waiter) {
    CLEANUP(credentials_clear) Credentials c = {0};
    const UserCredentials *uc =
        why_it_cannot_start(service) ? NULL : borrowed_credentials_next(&service->server, NULL);

    if (!uc || !borrowed_credentials_of(&service->server, slice_of(uc->user), &c))
        return false;

    Slice user = slice_of(uc->user);
    user_credentials_put_last(&service->server.user_credentials, &uc->owner);
    if (!prefetch_find(service, user) && !prefetch_begin(service, user, &c))
        prefetch_find(service, user)->is_borrowed = true;
    service_await_credentials(service, user, waiter);
    return true;
}

void prefetch_for_health_check(Service *service, PrefetchWaiter *waiter) {
    const Server *server = &service->server;

    list_init(&waiter->node);
    if (!access_has_portal_credentials(&server->config.access) ||
        (server->pool->has_user_credentials && !prefetch_with_borrowed(service, waiter)))
        await_for_all(service, waiter);
}

void service_try_credentials(Service *service, Slice user) {
    CLEANUP(credentials_clear) Credentials c = {0};
    Prefetch *old = prefetch_find(service, user);

    if (why_it_cannot_start(service) || !borrowed_credentials_of(&service->server, user, &c))
        return;
    if (old && digest_equal(&old->credentials.digest, &c.digest) &&
        strv_equal(old->credentials.env, c.env)) {
        old->is_borrowed = false;
        return;
    }
    if (old)
        prefetch_finish(old, (PrefetchResult){.failure = "The credentials have changed"});
    if (c.is_missing)
        return;
    if (service->services->n_prefetches < TRIES_AT_ONCE_MAX && !prefetch_begin(service, user, &c))
        prefetch_find(service, user)->worker->key_owner = c.owner;
    else
        user_credentials_note_untried(&service->server.user_credentials, &c.owner);
}

bool service_is_trying_credentials(const Service *service, Slice user) {
    return user.size > 0 && prefetch_find(service, user);
}

bool service_await_credentials(Service *service, Slice user, PrefetchWaiter *waiter) {
    Prefetch *p = user.size > 0 ? prefetch_find(service, user) : NULL;

    list_init(&waiter->node);
    if (p)
        list_append(&p->waiters, &waiter->node);
    return p;
}
