/* One prefetch from its making to its end. prefetch.c decides when there is one. */
#include <errno.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/contract/connect.h"
#include "lib/era/client-message.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"
#include "pool/service/service-private.h"

#define LISTING_TIME (30 * SECOND)
#define RETRY_FIRST (30 * SECOND)
#define RETRY_MAX (3600 * SECOND)

/* A remote server has nothing to download or to load. */
#define REMOTE_TIME (15 * SECOND)
#define OVER_TIME (2 * SECOND)

#define NO_LIST "It did not list its tools"

static void stop_process(Prefetch *p) {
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
}

void prefetch_free(Prefetch *p) {
    table_remove(&p->service->services->prefetch_queue.by_key, &p->entry);
    list_remove(&p->node);
    timer_stop(&p->expiry);
    credentials_clear(&p->credentials);
    if (p->account)
        p->account->n_prefetches--;
    account_unref(&p->account);
    for (ListKind part = 0; part < PARTS; part++)
        free(p->errors[part]);
    free(p->failure);
    free(p->handshake);
    free(p->user);
    free(p);
}

static void on_expired(Timer *timer) {
    prefetch_free(CONTAINER_OF(timer, Prefetch, expiry));
}

void prefetch_retry_later(PrefetchSchedule *prefetches) {
    alarm_set(&prefetches->next_try, backoff_next(&prefetches->backoff, RETRY_FIRST, RETRY_MAX));
}

static void tell_hub_if_missed(const Prefetch *p) {
    const char *user = p->account ? p->account->user : p->user;

    if (p->was_missed)
        list_change_tell_hub(p->service, LISTS_ALL,
                             user && !digest_is_zero(&p->credentials.owner) ? slice_of(user)
                                                                            : SLICE_NONE);
}

static const ListCacheEntry *find_cached(const Prefetch *p) {
    CacheQuery query = {.credentials = &p->credentials,
                        .profile = p->profile,
                        .shares_handshake =
                            !p->is_stateless && p->service->server.config.scope != SCOPE_SESSION};

    return lazy_find(p->service, &query, NULL) ?: lazy_find_alike(p->service, &query);
}

static bool has_all_cached(const Prefetch *p) {
    const ListCacheEntry *entry = find_cached(p);
    Slice init_result = entry ? list_cache_entry_part(entry, PART_INIT_RESULT) : SLICE_NONE;

    LISTS_FOREACH(kind, lists_offered(jtext_find(init_result, "capabilities")))
        if (!list_cache_entry_result(entry, kind))
            return false;
    return entry && (!p->service->server.config.pin || pinning_has_baseline(p->service));
}

static void complete_result(const Prefetch *p, PrefetchResult *fetched, Buffer *storage) {
    if (!fetched->failure && (p->lacks_tools || p->tools.failed)) {
        const char *error = p->errors[LIST_TOOLS];

        buffer_printf(storage, NO_LIST "%s%s", error ? ": " : "", error ?: "");
        fetched->failure = storage->data ?: NO_LIST;
        fetched->was_refused = !fetched->has_timed_out;
    }
    if (!fetched->failure)
        fetched->tools = p->tools.size > 0 ? buffer_slice(&p->tools) : SLICE("[]");
    fetched->had_own_credentials = p->user;
    if (!p->worker)
        return;
    fetched->was_refused &= p->worker->remote_fault < REMOTE_FAULT_FAILURE;
    fetched->was_denied = fetched->was_refused && p->worker->remote_fault == REMOTE_FAULT_AUTH;
    fetched->stderr_tail = process_stderr_tail(p->worker->process);
}

/* It is out of the table while its waiters run, since they may begin the next. */
void prefetch_finish(Prefetch *p, PrefetchResult fetched) {
    Service *service = p->service;
    PrefetchQueue *q = &service->services->prefetch_queue;
    AUTO_BUFFER Buffer failure = {0};

    complete_result(p, &fetched, &failure);
    if (p->state == PREFETCH_RUNNING) {
        prefetch_queue_note_end(p);
        service->prefetches.n_failures =
            fetched.failure ? service->prefetches.n_failures + !p->is_cancelled : 0;
    }
    list_remove(&p->node);
    table_remove(&q->by_key, &p->entry);
    p->state = PREFETCH_OVER;
    if (fetched.failure || fetched.has_timed_out)
        p->failure = strdup(fetched.failure ?: "It has not answered in time");
    else
        lazy_compare_profiles(service, &p->credentials, p->profile);

    if (p->user && !(p->is_borrowed && fetched.failure))
        personal_note_prefetch(service, slice_of(p->user), &p->credentials, &fetched);
    for (PrefetchWaiter *waiter; (waiter = LIST_FIRST(&p->waiters, PrefetchWaiter, node));) {
        list_remove(&waiter->node);
        waiter->done(waiter, &fetched);
    }
    list_waiters_wake(&p->list_waiters, ALL_PARTS);
    stop_process(p);

    if (!p->user && !p->account && fetched.failure)
        prefetch_retry_later(&service->prefetches);
    else if (!p->user && !p->account)
        backoff_reset(&service->prefetches.backoff);
    /* A server may refuse one kind of client, so only a trial can find the credentials at fault. */
    else if (!p->user && fetched.was_refused && !digest_is_zero(&p->credentials.owner))
        service_try_credentials(service, slice_of(p->account->user));

    if (!p->account || p->is_cancelled || has_all_cached(p) ||
        TABLE_FIND(&q->by_key, digest_key(&p->key), Prefetch, entry)) {
        prefetch_free(p);
        return;
    }
    table_insert(&q->by_key, &p->entry, digest_key(&p->key));
    list_append(&service->prefetches.over, &p->node);
    timer_start(&p->expiry, &q->over);
}

static void on_check(Task *task) {
    Prefetch *p = CONTAINER_OF(task, Prefetch, check);

    if (translator_is_ready(p->worker->translator) &&
        !translator_awaits_list(p->worker->translator))
        prefetch_finish(p, (PrefetchResult){0});
}

static bool is_initialized(const Prefetch *p) {
    return p->received & LIST_BIT(PART_INIT_RESULT);
}

static void on_deadline(Alarm *alarm) {
    Prefetch *p = CONTAINER_OF(alarm, Prefetch, deadline);

    prefetch_finish(p, (PrefetchResult){.failure = is_initialized(p) ? NULL : "It does not answer",
                                        .has_timed_out = true});
}

static void keep_error(Prefetch *p, const ListResult *list) {
    AUTO_FREE char *words = jtext_string_dup(jtext_find(list->error, "message"));
    AUTO_BUFFER Buffer escaped = {0};

    if (!words)
        return;
    process_mask_secrets(p->worker->process, words, strlen(words));
    text_write_escaped(&escaped, slice_head(slice_of(words), 300));
    free(p->errors[list->kind]);
    p->errors[list->kind] = buffer_take(&escaped);
}

static void on_list_received(void *prefetch, Worker *w, const ListResult *list) {
    Prefetch *p = prefetch;

    lazy_take_list(w, w->profile, &p->credentials, list);
    if (list->kind == PART_INIT_RESULT) {
        p->lacks_tools =
            lists_offered(jtext_find(list->result, "capabilities")) & LIST_BIT(LIST_TOOLS);
        alarm_set(&p->deadline, LISTING_TIME);
        /* From now on the process is idle, and so can be evicted for a client. */
        backend_touch(translator_backend(w->translator));
    } else if (list->has_failed) {
        keep_error(p, list);
    } else if (list->kind == LIST_TOOLS) {
        p->lacks_tools = false;
        buffer_reset(&p->tools);
        buffer_append(&p->tools, jtext_find(list->result, "tools"));
    }

    p->received |= LIST_BIT(list->kind);
    if (p->service->slow_parts != 0 && !process_has_overrun(w->process, MEMBER_LIST_TIME))
        p->service->slow_parts &= ~LIST_BIT(list->kind);
    list_waiters_wake(&p->list_waiters, LIST_BIT(list->kind));
    tell_hub_if_missed(p);
    task_run_this_turn(&p->check);
}

static void on_lost(void *prefetch, Worker *w, const CloseReason *reason) {
    Prefetch *p = prefetch;

    lazy_note_end(w, &p->credentials, reason);
    p->had_no_room = (reason->at_limit && !process_waits_for_server(w->process)) ||
                     (reason->evicted && !process_has_overrun(w->process, MEMBER_LIST_TIME));
    prefetch_finish(p, (PrefetchResult){.failure = reason->message,
                                        .was_refused = reason->crashed && !reason->has_not_run});
}

static void on_notify(void *prefetch, Subject subject, Call *call, const Rope *notification) {
}

static Delivery on_ask(void *prefetch, Call *call, const Rope *request) {
    return DELIVERY_NO_STREAM;
}

static int start_process(Prefetch *p) {
    static const ClientOps client_ops = {.notify = on_notify, .ask = on_ask};
    static const WorkerOps worker_ops = {.lost = on_lost, .list_received = on_list_received};
    Service *service = p->service;
    Sharing sharing = service->server.config.scope == SCOPE_SESSION && !p->is_stateless
                          ? SHARING_NONE
                          : SHARING_ONE_USER;
    Tenant tenant = {p->credentials.env && !p->user ? p->account : NULL, p->credentials.env,
                     .is_trial = true, .has_own_keys = prefetch_has_own_keys(p)};
    int r = alarm_init(&p->deadline, on_deadline);

    if (r < 0 ||
        !(p->group = group_new(upstream_context(service->upstream), sharing, p->is_stateless, p)) ||
        !(p->client = client_new(SLICE(PACKAGE_NAME), false, &client_ops, p)) ||
        client_restore(p->client, slice_of(p->handshake), LOG_LEVEL_NONE, &(char **){NULL},
                       SERVER_STATE_NONE) < 0)
        return r < 0 ? r : -ENOMEM;
    client_join(p->group, p->client);
    if ((r = worker_new(service, service->upstream, p->group, &tenant, &worker_ops, p,
                        &p->worker)) < 0)
        return r;
    if (!p->is_borrowed)
        p->worker->key_owner = p->credentials.owner;
    if (service->server.config.origin)
        alarm_set(&p->deadline, REMOTE_TIME);
    lazy_note_start(p->worker, p->profile, &p->credentials, false);
    return translator_prefetch(p->worker->translator, p->client);
}

const char *prefetch_start(Prefetch *p) {
    const Service *service = p->service;

    /* Nobody is kept from listing by a low cap, as nobody is from calling. */
    if (!p->account && (!slots_admit_trial(server_processes_slots(service->processes)) ||
                        !slots_admit_trial(launcher_slots(service->services->launcher))))
        return "there is no room for another process (maxProcesses)";

    int r = start_process(p);
    if (r < 0) {
        stop_process(p);
        return process_explain(r);
    }
    p->state = PREFETCH_RUNNING;
    prefetch_queue_note_start(p);
    return NULL;
}

static void on_turn(Prefetch *p) {
    const char *why;

    if (!p->user && list_empty(&p->waiters) && has_all_cached(p)) {
        tell_hub_if_missed(p);
        prefetch_finish(p, (PrefetchResult){0});
    } else if ((why = prefetch_start(p))) {
        if (p->user)
            user_credentials_note_untried(&p->service->server.user_credentials,
                                          &p->credentials.owner);
        p->had_no_room = true;
        prefetch_finish(p, (PrefetchResult){.failure = why});
    }
}

static void on_preempted(Prefetch *p) {
    stop_process(p);
    p->state = PREFETCH_QUEUED;
    p->received = 0;
    p->lacks_tools = false;
}

Digest prefetch_key(const Service *service, Slice whose, const ClientProfile *profile) {
    return digest_of_list((Slice[]){{(const char *)&service, sizeof(void *)},
                                    whose,
                                    profile ? digest_slice(&profile->digest) : SLICE_NONE},
                          3);
}

Prefetch *prefetch_find_by_key(const Service *service, const Digest *key) {
    Prefetch *p =
        TABLE_FIND(&service->services->prefetch_queue.by_key, digest_key(key), Prefetch, entry);

    return p && digest_equal(&p->key, key) ? p : NULL;
}

Prefetch *prefetch_find(const Service *service, Slice user) {
    Digest key = prefetch_key(service, user, NULL);
    Prefetch *p = prefetch_find_by_key(service, &key);

    return p && p->state != PREFETCH_OVER ? p : NULL;
}

Prefetch *prefetch_new(Service *service, const Digest *key, const Credentials *credentials) {
    Prefetch *p = malloc(sizeof *p), *over = prefetch_find_by_key(service, key);
    AUTO_BUFFER Buffer handshake = {0};

    if (!p)
        return NULL;
    if (over)
        prefetch_free(over);
    *p = (Prefetch){.service = service,
                    .key = *key,
                    .made = clock_now(),
                    .credentials = {NULL, credentials->common, credentials->common,
                                    .owner = credentials->owner},
                    .profile = profile_default(service)};
    list_init(&p->node);
    list_init(&p->waiters);
    list_init(&p->list_waiters);
    timer_init(&p->youth);
    timer_init(&p->expiry);
    task_init(&p->check, on_check);
    table_insert(&service->services->prefetch_queue.by_key, &p->entry, digest_key(key));
    jwrite_to(&handshake, J_RELAY_HANDSHAKE(NULL, REVISION_LATEST));
    if (!(p->handshake = buffer_take(&handshake)) ||
        (credentials->env && strv_extend(&p->credentials.env, credentials->env) < 0))
        prefetch_free(TAKE_PTR(p));
    return p;
}

Prefetch *prefetch_new_for_user(Service *service, Slice user, const Credentials *credentials) {
    Digest key = prefetch_key(service, user, NULL);
    Prefetch *p = prefetch_new(service, &key, credentials);

    if (p && user.data && !(p->user = slice_dup(user)))
        prefetch_free(TAKE_PTR(p));
    return p;
}

int prefetches_init(PrefetchQueue *q) {
    return prefetch_queue_init(q, on_turn, on_preempted)
               ?: timer_queue_init(&q->over, OVER_TIME, on_expired);
}

/* Returns the queue of a rank, or for RANKS those that run. */
static List *unfinished(PrefetchSchedule *all, int number) {
    return number < RANKS ? &all->queued[number] : &all->running;
}

void prefetch_stop_all(Service *service, const char *cause) {
    PrefetchSchedule *all = &service->prefetches;

    for (int i = 0; i <= RANKS; i++)
        for (Prefetch *p; (p = LIST_FIRST(unfinished(all, i), Prefetch, node));)
            prefetch_finish(p, (PrefetchResult){.failure = cause});
    LIST_FOREACH(Prefetch, p, &all->over, node)
        prefetch_free(p);
    for (int i = 0; i < RANKS; i++)
        list_remove(&all->queue_nodes[i]);
    alarm_cancel(&all->next_try);
    backoff_reset(&all->backoff);
    all->n_failures = 0;
    service->slow_parts = 0;
}

void prefetch_forget_failed_starts(Service *service) {
    LIST_FOREACH(Prefetch, p, &service->prefetches.over, node)
        if (!is_initialized(p))
            prefetch_free(p);
}

/* The server's other lists must not keep the next people from their tools. */
void prefetch_make_way(Service *service) {
    Prefetch *p = prefetch_queue_find_blocker(service);

    if (p && is_initialized(p) && !p->lacks_tools &&
        process_has_overrun(p->worker->process, MEMBER_LIST_TIME))
        on_deadline(&p->deadline);
}

static Prefetch *find_of_user(Service *service, Slice user) {
    Digest owner = digest_of(user);

    for (int i = 0; i <= RANKS; i++)
        LIST_FOREACH(Prefetch, p, unfinished(&service->prefetches, i), node)
            if (digest_equal(&p->credentials.owner, &owner) ||
                (p->account && p->credentials.env && slice_is(user, p->account->user)))
                return p;
    return NULL;
}

void prefetch_cancel_for(Service *service, Slice user, const char *cause) {
    for (Prefetch *p; (p = find_of_user(service, user));) {
        p->is_cancelled = true;
        prefetch_finish(p, (PrefetchResult){.failure = cause});
    }
}

void prefetch_pass_on_token(Service *service, const UserCredentials *uc) {
    PrefetchSchedule *all = &service->prefetches;
    AUTO_BUFFER Buffer assignment = {0};

    LIST_FOREACH(Prefetch, p, &all->running, node)
        if (digest_equal(&p->credentials.owner, &uc->owner))
            process_send_token(p->worker->process, uc->token);
    buffer_printf(&assignment, CONNECT_TOKEN "=%s", uc->token ?: "");
    for (size_t i = 0; !assignment.failed && i < ELEMENTSOF(all->queued); i++)
        LIST_FOREACH(Prefetch, p, &all->queued[i], node)
            if (digest_equal(&p->credentials.owner, &uc->owner))
                strv_env_put(&p->credentials.env, assignment.data);
}
