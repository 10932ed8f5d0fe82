/*
 * Checks a failing server, with back-off, until it works, and keeps its status across restarts. A
 * server that is well is left alone, unless it is in doubt.
 */
#include <errno.h>

#include "pool/service/learner.h"
#include "pool/service/lender.h"
#include "pool/service/service-private.h"
#include "pool/stores/status-store.h"
#include "protocol/json/json-text.h"

#define KEYS_PER_ROUND 8

static void check_later(Service *s) {
    Checking *c = &s->checking;

    if ((health_is_failing(&s->server.health) || c->is_in_doubt) && !c->next.set)
        alarm_set(&c->next, backoff_next(&c->backoff, CHECK_FIRST, CHECK_MAX));
}

/* The key that worked last begins each round, but it may have been revoked. */
static bool round_goes_on(Service *s) {
    const Belongings *next = lender_find(&s->server, NULL);

    return next && !digest_equal(&next->owner, &s->checking.first_lender) &&
           ++s->checking.n_keys_refused < KEYS_PER_ROUND;
}

static void begin_round(Service *s) {
    BelongingsSet *keys = &s->server.belongings;

    if (health_is_failing(&s->server.health))
        belongings_put_first(keys, &keys->last_worked);

    const Belongings *first = lender_find(&s->server, NULL);
    if (first)
        s->checking.first_lender = first->owner;
}

static void on_checked(LearnerWaiter *waiter, const Survey *survey) {
    Service *s = CONTAINER_OF(waiter, Service, checking.waiter);
    Checking *c = &s->checking;

    c->is_in_doubt = false;
    health_note_check(s, survey);
    if (!health_is_failing(&s->server.health))
        backoff_reset(&c->backoff);

    if (survey->was_refused && survey->had_own_credentials && round_goes_on(s))
        health_check_now(s);
    else
        c->n_keys_refused = 0;
    check_later(s);
}

static void on_next(Alarm *alarm) {
    Service *s = CONTAINER_OF(alarm, Service, checking.next);
    Checking *c = &s->checking;

    /* Another process says nothing of one that is stuck. */
    if (!list_linked(&c->waiter.node) && s->n_unresponsive == 0) {
        if (c->n_keys_refused == 0)
            begin_round(s);
        c->began = clock_now();
        service_survey(s, &c->waiter);
    }
    if (!list_linked(&c->waiter.node))
        check_later(s);
}

static void on_recovered(Task *task) {
    personal_note_recovery(CONTAINER_OF(task, Service, checking.recovered));
}

static void on_save(Alarm *alarm) {
    Service *s = CONTAINER_OF(alarm, Service, checking.save);
    AUTO_BUFFER Buffer failure = {0}, withheld = {0};

    if (!s->server.pool->state_folder || s->server.unlisted)
        return;
    if (health_is_failing(&s->server.health))
        json_write_string(&failure, s->server.health.cause);
    pinning_write_withheld(s, &withheld);

    int r =
        failure.failed || withheld.failed
            ? -ENOMEM
            : status_store_write(s->server.pool->state_folder, s->server.config.name,
                                 &(StoredStatus){buffer_slice(&failure), buffer_slice(&withheld),
                                                 s->server.belongings.last_worked});
    if (r < 0)
        server_warn(&s->server, "its status cannot be stored: %s", strerror(-r));
}

static void on_health_changed(Health *health) {
    Service *s = CONTAINER_OF(health, Service, server.health);

    if (s->server.unlisted)
        return;
    if (health_is_failing(health)) {
        server_warn(&s->server, "it is failing, and is checked until it works");
    } else {
        server_log(&s->server, LOG_INFO, " works again");
        alarm_cancel(&s->checking.next);
        backoff_reset(&s->checking.backoff);
        backoff_reset(&s->checking.doubts);
        s->checking.is_in_doubt = false;
        s->checking.n_keys_refused = 0;
        task_run_this_turn(&s->checking.recovered);
    }
    check_later(s);
    status_note_change(s);
}

int checking_init(Service *s) {
    s->checking.waiter.done = on_checked;
    list_init(&s->checking.waiter.node);
    task_init(&s->checking.recovered, on_recovered);
    s->server.health.changed = on_health_changed;
    return alarm_init(&s->checking.next, on_next) ?: alarm_init(&s->checking.save, on_save);
}

void checking_clear(Service *s) {
    if (s->checking.save.set)
        on_save(&s->checking.save);
    if (s->checking.recovered.run)
        task_cancel(&s->checking.recovered);
    alarm_clear(&s->checking.next);
    alarm_clear(&s->checking.save);
}

void service_restore_status(Service *s) {
    const char *folder = s->server.pool->state_folder;
    AUTO_BUFFER Buffer text = {0};
    StoredStatus stored =
        folder ? status_store_read(folder, s->server.config.name, &text) : (StoredStatus){0};
    AUTO_FREE char *failure = json_string_dup(stored.failure);

    host_store_load(&s->host_store);
    for (Slice rest = json_items(stored.withheld), tool;
         s->server.config.pin && (tool = json_take_token(&rest)).data;)
        pinning_restore_withheld(s, tool);
    if (failure) {
        s->server.belongings.last_worked = stored.last_worked;
        /* A connect starts, and answers with errors, while its remote server is down. */
        health_note_fault(&s->server.health, s->server.config.origin ? FAULT_CALLS : FAULT_START,
                          "%s", failure);
        health_check_now(s);
    }
}
