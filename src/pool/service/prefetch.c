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
    char *user;       /* whose own those are, or NULL */
    bool is_borrowed; /* they are lent to a check, whose failure is not held against them */
    Group *group;
    Client *client;
    Worker *worker;
    Buffer tools;
    Buffer complaint; /* if the server has answered the list of tools with an error */
    bool is_greeted;
    bool lacks_tools; /* the server offers them, but has not listed them */
    List waiters;
    Task check;
    Alarm deadline;
};

static void prefetch_free(Prefetch *l) {
    if (l->worker)
        translator_fail(l->worker->translator,
                        &(CloseReason){.message = "Its lists have been learned"});
    worker_free(&l->worker);
    if (l->client && client_group(l->client))
        client_leave(l->client);
    client_free(&l->client);
    group_free(&l->group);
    task_cancel(&l->check);
    alarm_clear(&l->deadline);
    buffer_clear(&l->tools);
    buffer_clear(&l->complaint);
    list_remove(&l->node);
    credentials_clear(&l->credentials);
    free(l->user);
    l->service->services->n_prefetches--;
    free(l);
}

static void try_again_later(PrefetchSchedule *prefetches) {
    alarm_set(&prefetches->next_try, backoff_next(&prefetches->backoff, RETRY_FIRST, RETRY_MAX));
}

static void prefetch_finish(Prefetch *l, PrefetchResult fetched) {
    PrefetchSchedule *prefetches = &l->service->prefetches;
    bool is_for_all = !l->user;

    if (!fetched.failure && (l->lacks_tools || l->tools.failed)) {
        fetched.failure = l->complaint.data ?: NO_LIST;
        fetched.was_refused = !fetched.has_timed_out;
    }
    fetched.was_refused &= l->worker->remote_fault < REMOTE_FAULT_FAILURE;
    fetched.was_denied = fetched.was_refused && l->worker->remote_fault == REMOTE_FAULT_DENIAL;
    fetched.tools = fetched.failure     ? SLICE_NONE
                    : l->tools.size > 0 ? buffer_slice(&l->tools)
                                        : SLICE("[]");
    fetched.stderr_tail = process_stderr_tail(l->worker->process);
    fetched.had_own_credentials = l->user;
    list_remove(&l->node);
    if (l->user && !(l->is_borrowed && fetched.failure))
        personal_note_prefetch(l->service, slice_of(l->user), &l->credentials, &fetched);
    for (PrefetchWaiter *waiter; (waiter = LIST_FIRST(&l->waiters, PrefetchWaiter, node));) {
        list_remove(&waiter->node);
        waiter->done(waiter, &fetched);
    }
    prefetch_free(l);
    if (is_for_all && fetched.failure)
        try_again_later(prefetches);
    else if (is_for_all)
        backoff_reset(&prefetches->backoff);
}

static void on_check(Task *task) {
    Prefetch *l = CONTAINER_OF(task, Prefetch, check);

    if (translator_is_ready(l->worker->translator) &&
        !translator_awaits_list(l->worker->translator))
        prefetch_finish(l, (PrefetchResult){0});
}

static void on_deadline(Alarm *alarm) {
    Prefetch *l = CONTAINER_OF(alarm, Prefetch, deadline);

    prefetch_finish(l, (PrefetchResult){.failure = l->is_greeted ? NULL : "It does not answer",
                                        .has_timed_out = true});
}

static void keep_complaint(Prefetch *l, Slice error) {
    AUTO_FREE char *words = jtext_string_dup(jtext_find(error, "message"));

    if (!words)
        return;
    process_mask_secrets(l->worker->process, words, strlen(words));
    buffer_reset(&l->complaint);
    buffer_printf(&l->complaint, NO_LIST ": ");
    text_write_escaped(&l->complaint, slice_head(slice_of(words), 300));
}

static void on_list_received(void *prefetch, Worker *w, const ListResult *list) {
    Prefetch *l = prefetch;

    lazy_take_list(w, w->profile, &l->credentials, list);
    if (list->kind == PART_INIT_RESULT) {
        l->is_greeted = true;
        l->lacks_tools =
            lists_offered(jtext_find(list->result, "capabilities")) & LIST_BIT(LIST_TOOLS);
        alarm_set(&l->deadline, LISTING_TIME);
        /* From now on it is idle, and so gives way to a client. */
        backend_touch(translator_backend(w->translator));
    } else if (list->kind == LIST_TOOLS && !list->has_failed) {
        l->lacks_tools = false;
        buffer_reset(&l->tools);
        buffer_append(&l->tools, jtext_find(list->result, "tools"));
    } else if (list->kind == LIST_TOOLS && list->error.data) {
        keep_complaint(l, list->error);
    }
    task_run_this_turn(&l->check);
}

static void on_lost(void *prefetch, Worker *w, const CloseReason *reason) {
    Prefetch *l = prefetch;

    lazy_note_end(w, &l->credentials, reason);
    prefetch_finish(l, (PrefetchResult){.failure = reason->message,
                                        .was_refused = reason->crashed && !reason->has_not_run});
}

static void on_notify(void *prefetch, Subject subject, Call *call, const Rope *notification) {
}

static Delivery on_ask(void *prefetch, Call *call, const Rope *request) {
    return DELIVERY_NO_STREAM;
}

static int prefetch_start(Prefetch *l) {
    static const ClientOps client_ops = {.notify = on_notify, .ask = on_ask};
    static const WorkerOps worker_ops = {.lost = on_lost, .list_received = on_list_received};
    Service *service = l->service;
    Sharing sharing =
        service->server.config.scope == SCOPE_SESSION ? SHARING_NONE : SHARING_ONE_USER;
    AUTO_BUFFER Buffer handshake = {0};
    int r = alarm_init(&l->deadline, on_deadline);

    jwrite_to(&handshake, J_RELAY_HANDSHAKE(NULL, REVISION_LATEST));
    if (r < 0 || handshake.failed ||
        !(l->group = group_new(upstream_context(service->upstream), sharing, false, l)) ||
        !(l->client = client_new(SLICE(PACKAGE_NAME), false, &client_ops, l)) ||
        client_restore(l->client, buffer_slice(&handshake), LOG_LEVEL_NONE, &(char **){NULL},
                       false) < 0)
        return r < 0 ? r : -ENOMEM;
    client_join(l->group, l->client);
    if ((r = worker_new(service, service->upstream, l->group,
                        &(Tenant){.env = l->credentials.env, .is_trial = true}, &worker_ops, l,
                        &l->worker)) < 0)
        return r;
    if (service->server.config.origin)
        alarm_set(&l->deadline, REMOTE_TIME);
    lazy_note_start(l->worker, profile_of_nobody(service), &l->credentials);
    return translator_prefetch(l->worker->translator, l->client);
}

/* For learning that nobody waits for. Those that are still queued have no slot yet. */
static bool has_room(const Service *service) {
    const Slots *own = server_processes_slots(service->processes),
                *pool = launcher_slots(service->services->launcher);

    return own->load.used - own->load.stopping < own->max &&
           pool->load.used - pool->load.stopping + service->services->n_prefetches < pool->max;
}

/* With no `user`, the one that is for all. */
static Prefetch *prefetch_find(const Service *service, Slice user) {
    LIST_FOREACH(Prefetch, l, &service->prefetches.running, node)
        if (slice_equal(slice_of(l->user), user))
            return l;
    return NULL;
}

/* Takes the credentials. */
static const char *prefetch_begin(Service *service, Slice user, Credentials *credentials) {
    Prefetch *l;

    if (!slots_admit_trial(server_processes_slots(service->processes)) ||
        !slots_admit_trial(launcher_slots(service->services->launcher)))
        return "there is no room for another process (maxProcesses)";
    if (!(l = calloc(1, sizeof *l)))
        return strerror(ENOMEM);

    l->service = service;
    l->credentials = *credentials;
    credentials->env = NULL;
    service->services->n_prefetches++;
    list_init(&l->node);
    list_append(&service->prefetches.running, &l->node);
    list_init(&l->waiters);
    task_init(&l->check, on_check);

    int r = user.data && !(l->user = slice_dup(user)) ? -ENOMEM : prefetch_start(l);
    if (r < 0)
        prefetch_free(l);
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
                         .profile = profile_of_nobody(service),
                         .shares_handshake = service->server.config.scope != SCOPE_SESSION};
    const ServerConfig *config = &service->server.config;

    if (!service->server.pool->prefetches_lists || !config->lazy || config->awaits_allow ||
        why_it_cannot_start(service) || access_has_credentials(&config->access) ||
        health_is_failing(&service->server.health) ||
        (lazy_find(service, &nobody, NULL) && (!config->pin || pinning_has_begun(service))))
        return;
    if (!has_room(service) || begin_for_all(service))
        try_again_later(&service->prefetches);
}

int prefetch_schedule_init(PrefetchSchedule *prefetches) {
    list_init(&prefetches->running);
    return alarm_init(&prefetches->next_try, on_next_try);
}

void prefetch_stop_all(Service *service, const char *cause) {
    LIST_FOREACH(Prefetch, l, &service->prefetches.running, node)
        prefetch_finish(l, (PrefetchResult){.failure = cause});
    alarm_cancel(&service->prefetches.next_try);
    backoff_reset(&service->prefetches.backoff);
}

void prefetch_if_new(Service *service) {
    if (service->server.pool->prefetches_lists)
        alarm_set(&service->prefetches.next_try, 0);
}

static const char *survey_for_all(Service *service, PrefetchWaiter *waiter) {
    const char *why = begin_for_all(service);

    list_init(&waiter->node);
    if (!why)
        list_append(&prefetch_find(service, SLICE_NONE)->waiters, &waiter->node);
    return why;
}

const char *prefetch_now(Service *service, PrefetchWaiter *waiter) {
    return access_needs_caller(&service->server.config.access)
               ? "it is started only with a caller's own credentials"
               : survey_for_all(service, waiter);
}

/* One person's after another, so that no bad key holds up the verdict. False if there are none. */
static bool prefetch_with_borrowed(Service *service, PrefetchWaiter *waiter) {
    CLEANUP(credentials_clear) Credentials c = {0};
    const UserCredentials *b =
        why_it_cannot_start(service) ? NULL : borrowed_credentials_next(&service->server, NULL);

    if (!b || !borrowed_credentials_of(&service->server, slice_of(b->user), &c))
        return false;

    Slice user = slice_of(b->user);
    user_credentials_put_last(&service->server.user_credentials, &b->owner);
    if (!prefetch_find(service, user) && !prefetch_begin(service, user, &c))
        prefetch_find(service, user)->is_borrowed = true;
    service_await_credentials(service, user, waiter);
    return true;
}

void prefetch_for_health_check(Service *service, PrefetchWaiter *waiter) {
    const Server *server = &service->server;

    list_init(&waiter->node);
    if (!access_is_personal(&server->config.access) ||
        (server->pool->has_user_credentials && !prefetch_with_borrowed(service, waiter)))
        survey_for_all(service, waiter);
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
    if (c.is_lacking)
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
    Prefetch *l = user.size > 0 ? prefetch_find(service, user) : NULL;

    list_init(&waiter->node);
    if (l)
        list_append(&l->waiters, &waiter->node);
    return l;
}
