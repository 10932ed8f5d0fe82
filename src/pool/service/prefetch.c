/* Who gets a prefetch, and when: a new server, a health check, a saved key, a hub's client. */
#include "pool/service/prefetch.h"

#include <errno.h>

#include "lib/base/strv.h"
#include "lib/json/json-writer.h"
#include "pool/service/borrowed-credentials.h"
#include "pool/service/service-private.h"

/* Clients can invent any number of profiles. */
#define FOR_ONE_USER_MAX 16

static const Credentials none;

/* For a prefetch that nobody waits for. Counts other prefetches, as some may have no slot yet. */
static bool has_room(const Service *service) {
    const Slots *own = server_processes_slots(service->processes),
                *pool = launcher_slots(service->services->launcher);

    return own->load.used - own->load.stopping < own->max &&
           pool->load.used - pool->load.stopping + service->services->prefetch_queue.n_running <
               pool->max;
}

static const char *why_it_cannot_start(const Service *service) {
    const Server *server = &service->server;

    return server->pool->stopping || server->unlisted ? "it is stopping"
           : server_is_broadcast(server)              ? "it is not spoken to under broadcast"
                                                      : NULL;
}

static Prefetch *find_or_make_for_all(Service *service) {
    CLEANUP(credentials_clear) Credentials c = {0};
    Prefetch *p = prefetch_find(service, SLICE_NONE);

    if (p || access_trial_credentials(&service->server.config.access, 0, &c) < 0)
        return p;
    c.common = c.digest;
    return prefetch_new_for_user(service, SLICE_NONE, &c);
}

/* For a check or a command, which passes the queue. Returns an error message, or NULL. */
static const char *start_now(Prefetch *p, PrefetchWaiter *waiter) {
    if (!p)
        return strerror(ENOMEM);

    const char *why = p->state == PREFETCH_QUEUED ? prefetch_start(p) : NULL;
    if (!why)
        list_append(&p->waiters, &waiter->node);
    else if (!list_linked(&p->node))
        prefetch_free(p);
    return why;
}

/* Whoever adds a server in the portal is shown its tools. */
static bool is_wanted(const Service *service) {
    return service->server.pool->prefetches_lists || service->server.config.added_by;
}

static void on_next_try(Alarm *alarm) {
    Service *service = CONTAINER_OF(alarm, Service, prefetches.next_try);
    CacheQuery nobody = {.credentials = &none,
                         .profile = profile_default(service),
                         .shares_handshake = service->server.config.scope != SCOPE_SESSION};
    const ServerConfig *config = &service->server.config;

    if (!is_wanted(service) || !config->lazy || config->awaits_allow ||
        why_it_cannot_start(service) || access_has_credentials(&config->access) ||
        health_is_failing(&service->server.health) ||
        (lazy_find(service, &nobody, NULL) && (!config->pin || pinning_has_baseline(service))))
        return;

    Prefetch *p = has_room(service) ? find_or_make_for_all(service) : NULL;
    if (!p)
        prefetch_retry_later(&service->prefetches);
    else if (p->state == PREFETCH_QUEUED)
        prefetch_queue_add(p, RANK_BACKGROUND);
}

int prefetch_schedule_init(PrefetchSchedule *prefetches) {
    for (int i = 0; i < RANKS; i++) {
        list_init(&prefetches->queued[i]);
        list_init(&prefetches->queue_nodes[i]);
    }
    list_init(&prefetches->running);
    list_init(&prefetches->over);
    return alarm_init(&prefetches->next_try, on_next_try);
}

void prefetch_if_new(Service *service) {
    if (is_wanted(service))
        alarm_set(&service->prefetches.next_try, 0);
}

static const char *await_for_all(Service *service, PrefetchWaiter *waiter) {
    list_init(&waiter->node);
    return why_it_cannot_start(service) ?: start_now(find_or_make_for_all(service), waiter);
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

    Prefetch *p = prefetch_find(service, slice_of(uc->user));
    user_credentials_put_last(&service->server.user_credentials, &uc->owner);
    if (!p && (p = prefetch_new_for_user(service, slice_of(uc->user), &c)))
        p->is_borrowed = true;
    start_now(p, waiter);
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
    Prefetch *p = prefetch_find(service, user);

    if (why_it_cannot_start(service) || !borrowed_credentials_of(&service->server, user, &c))
        return;
    if (p && digest_equal(&p->credentials.digest, &c.digest) &&
        strv_equal(p->credentials.env, c.env)) {
        p->is_borrowed = false;
        return;
    }
    if (p)
        prefetch_finish(p, (PrefetchResult){.failure = "The credentials have changed"});
    if (c.is_missing)
        return;
    if ((p = prefetch_new_for_user(service, user, &c)))
        prefetch_queue_add(p, RANK_BACKGROUND);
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
    if (p && p->state == PREFETCH_QUEUED)
        prefetch_queue_add(p, RANK_AWAITED);
    return p;
}

/* Returns a trial or the prefetch for everyone, if that fetches just what the query wants. */
static Prefetch *find_equivalent(Service *service, const CacheQuery *query,
                                 bool is_for_any_profile) {
    const Credentials *c = query->credentials;
    Prefetch *p =
        prefetch_find(service, digest_is_zero(&c->owner) ? SLICE_NONE : query->caller->user);

    return p && digest_equal(&p->credentials.digest, &c->common) &&
                   (is_for_any_profile || digest_equal(&p->profile.digest, &query->profile.digest))
               ? p
               : NULL;
}

static bool set_profile(Prefetch *p, const CacheQuery *query, Slice capabilities) {
    AUTO_BUFFER Buffer handshake = {0};

    if (capabilities.data)
        jwrite_to(&handshake, J_OBJECT(NULL, J_RAW("capabilities", capabilities)));
    else
        buffer_append(&handshake,
                      query->handshake.data ? query->handshake : slice_of(p->handshake));
    free(p->handshake);
    p->profile = query->profile;
    p->is_stateless = capabilities.data;
    return (p->handshake = buffer_take(&handshake));
}

Prefetch *prefetch_for_hub(Service *service, const CacheQuery *query, Slice capabilities,
                           const char **why) {
    bool is_for_any_profile =
        query->shares_handshake && upstream_eras(service->upstream).legacy != ERA_NOT_SPOKEN;
    Digest key = prefetch_key(service, digest_slice(&query->credentials->common),
                              is_for_any_profile ? &(ClientProfile){0} : &query->profile);

    prefetch_make_way(service);

    Prefetch *p =
        prefetch_find_by_key(service, &key) ?: find_equivalent(service, query, is_for_any_profile);
    if (!p) {
        CLEANUP(account_unref)
        Account *account = account_get(&service->server.accounts, query->caller->user);

        *why = account && account->n_prefetches >= FOR_ONE_USER_MAX
                   ? "too many kinds of client of this user's wait for their lists"
                   : why_it_cannot_start(service);
        if (*why)
            return NULL;
        *why = CALL_NO_MEMORY;
        if (!account || !(p = prefetch_new(service, &key, query->credentials)))
            return NULL;
        p->account = TAKE_PTR(account);
        p->account->n_prefetches++;
        if (!set_profile(p, query, capabilities))
            prefetch_free(TAKE_PTR(p));
    }
    if (p && p->state == PREFETCH_QUEUED)
        prefetch_queue_add(p, RANK_AWAITED);
    return p;
}
