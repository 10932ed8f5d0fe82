/*
 * Checks a failing server, with back-off, until it works, and stores its status across restarts. A
 * healthy server is checked only when something has put it in doubt.
 */
#include <errno.h>

#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "pool/service/borrowed-credentials.h"
#include "pool/service/prefetch.h"
#include "pool/service/service-private.h"
#include "pool/store/status-store.h"

#define KEYS_PER_ROUND 8

static void check_later(Service *s) {
    HealthCheck *c = &s->health_check;

    if ((health_is_failing(&s->server.health) || c->is_check_requested) && !c->next.set)
        alarm_set(&c->next, backoff_next(&c->backoff, CHECK_FIRST, CHECK_MAX));
}

/* Each round begins with the credentials that worked last, but they may have been revoked. */
static bool round_goes_on(Service *s) {
    const UserCredentials *next = borrowed_credentials_next(&s->server, NULL);

    return next && !digest_equal(&next->owner, &s->health_check.first_borrowed) &&
           ++s->health_check.n_keys_refused < KEYS_PER_ROUND;
}

static void begin_round(Service *s) {
    UserCredentialsTable *keys = &s->server.user_credentials;

    if (health_is_failing(&s->server.health))
        user_credentials_put_first(keys, &keys->last_worked);

    const UserCredentials *first = borrowed_credentials_next(&s->server, NULL);
    if (first)
        s->health_check.first_borrowed = first->owner;
}

static void on_checked(PrefetchWaiter *waiter, const PrefetchResult *fetched) {
    Service *s = CONTAINER_OF(waiter, Service, health_check.waiter);
    HealthCheck *c = &s->health_check;

    c->is_check_requested = false;
    health_note_check(s, fetched);
    if (!health_is_failing(&s->server.health))
        backoff_reset(&c->backoff);

    if (fetched->was_refused && fetched->had_own_credentials && round_goes_on(s))
        health_check_now(s);
    else
        c->n_keys_refused = 0;
    check_later(s);
}

static void on_next(Alarm *alarm) {
    Service *s = CONTAINER_OF(alarm, Service, health_check.next);
    HealthCheck *c = &s->health_check;

    /* Checking with another process says nothing about one that is stuck. */
    if (!list_linked(&c->waiter.node) && s->n_unresponsive == 0) {
        if (c->n_keys_refused == 0)
            begin_round(s);
        c->began = clock_now();
        prefetch_for_health_check(s, &c->waiter);
    }
    if (!list_linked(&c->waiter.node))
        check_later(s);
}

static void on_recovered(Task *task) {
    personal_note_recovery(CONTAINER_OF(task, Service, health_check.recovered));
}

static void on_save(Alarm *alarm) {
    Service *s = CONTAINER_OF(alarm, Service, health_check.save);
    AUTO_BUFFER Buffer failure = {0}, withheld = {0};

    if (!s->server.pool->state_dir || s->server.unlisted)
        return;
    if (health_is_failing(&s->server.health))
        jwrite_string(&failure, s->server.health.cause);
    pinning_write_withheld(s, &withheld);

    int r =
        failure.failed || withheld.failed
            ? -ENOMEM
            : status_store_write(s->server.pool->state_dir, s->server.config.name,
                                 &(StoredStatus){buffer_slice(&failure), buffer_slice(&withheld),
                                                 s->server.user_credentials.last_worked});
    if (r < 0)
        server_warn(&s->server, "its status cannot be stored: %s", strerror(-r));
}

static void on_health_changed(Health *health) {
    Service *s = CONTAINER_OF(health, Service, server.health);

    if (s->server.unlisted)
        return;
    if (!s->is_restoring_status)
        server_notify(&s->server,
                      health_is_failing(health) ? RECORD_OF_SERVER_DOWN : RECORD_OF_SERVER_UP,
                      SLICE_NONE);
    if (health_is_failing(health)) {
        server_warn(&s->server, "it is failing, and is checked until it works");
    } else {
        server_log(&s->server, LOG_INFO, " works again");
        alarm_cancel(&s->health_check.next);
        backoff_reset(&s->health_check.backoff);
        backoff_reset(&s->health_check.request_backoff);
        s->health_check.is_check_requested = false;
        s->health_check.n_keys_refused = 0;
        task_run_this_turn(&s->health_check.recovered);
    }
    check_later(s);
    status_note_change(s);
}

int health_check_init(Service *s) {
    s->health_check.waiter.done = on_checked;
    list_init(&s->health_check.waiter.node);
    task_init(&s->health_check.recovered, on_recovered);
    s->server.health.changed = on_health_changed;
    return alarm_init(&s->health_check.next, on_next) ?: alarm_init(&s->health_check.save, on_save);
}

void health_check_clear(Service *s) {
    if (s->health_check.save.set)
        on_save(&s->health_check.save);
    if (s->health_check.recovered.run)
        task_cancel(&s->health_check.recovered);
    alarm_clear(&s->health_check.next);
    alarm_clear(&s->health_check.save);
}

void service_restore_status(Service *s) {
    const char *dir = s->server.pool->state_dir;
    AUTO_BUFFER Buffer text = {0};
    StoredStatus stored =
        dir ? status_store_read(dir, s->server.config.name, &text) : (StoredStatus){0};
    AUTO_FREE char *failure = jtext_string_dup(stored.failure);

    s->is_restoring_status = true;
    host_store_load(&s->host_store);
    for (Slice rest = jtext_items(stored.withheld), tool;
         s->server.config.pin && (tool = jtext_take_token(&rest)).data;)
        pinning_restore_withheld(s, tool);
    if (failure) {
        s->server.user_credentials.last_worked = stored.last_worked;
        /* mcp-relay-connect starts, and answers with errors, while its remote server is down. */
        health_note_fault(&s->server.health, s->server.config.origin ? FAULT_CALLS : FAULT_START,
                          "%s", failure);
        health_check_now(s);
    }
    s->is_restoring_status = false;
}
