/*
 * Checks a failing server, with back-off, until it works, and keeps its status across restarts. A
 * server that is well is left alone, unless it begins to refuse a person's credentials.
 */
#include <errno.h>

#include "pool/service/learner.h"
#include "pool/service/service-private.h"
#include "pool/stores/status-store.h"
#include "protocol/json/json-text.h"

#define CHECK_FIRST (5 * SECOND)
#define CHECK_MAX (60 * SECOND)

static void check_later(Service *s) {
    Checking *c = &s->checking;

    if ((health_is_failing(&s->server.health) || c->is_in_doubt) && !c->next.set)
        alarm_set(&c->next, backoff_next(&c->backoff, CHECK_FIRST, CHECK_MAX));
}

/* A server that is started with nobody's credentials can be expected to refuse. */
static Fault disproved_by(const Survey *survey, const ServerConfig *config) {
    if (!survey->failure)
        return FAULT_ANY;
    if (!survey->was_refused || survey->had_own_credentials ||
        !access_needs_caller(&config->access))
        return FAULT_NONE;
    return config->origin ? FAULT_ANY : FAULT_EXEC;
}

static void note_passed(Service *s, Fault disproved) {
    if (server_processes_keep_crashing(s->processes))
        disproved &= ~FAULT_CALLS;
    if (s->n_unresponsive == 0)
        health_note_success(&s->server.health, disproved);
}

static void note_failed(Service *s, const Survey *survey) {
    const ServerConfig *config = &s->server.config;
    Health *health = &s->server.health;

    if (survey->has_timed_out) {
        health_note_fault(health, FAULT_CALLS, "Server \"%s\" does not answer", config->name);
    } else if (survey->was_refused && survey->had_own_credentials) {
        health_note_fault(health, FAULT_START | FAULT_CALLS, HEALTH_REFUSES_CREDENTIALS,
                          config->name);
    } else if (survey->was_refused && !access_needs_caller(&config->access) &&
               !health_is_failing(health)) {
        health_note_fault(health, FAULT_CALLS,
                          "Server \"%s\" refuses to begin a session, or to list its tools",
                          config->name);
        stats_note_error(&s->server.stats, survey->failure);
    }
}

static void on_checked(LearnerWaiter *waiter, const Survey *survey) {
    Service *s = CONTAINER_OF(waiter, Service, checking.waiter);
    Checking *c = &s->checking;

    c->is_in_doubt = false;
    note_passed(s, disproved_by(survey, &s->server.config));
    if (survey->failure)
        note_failed(s, survey);
    if (!health_is_failing(&s->server.health))
        backoff_reset(&c->backoff);

    /* The key that worked last is the likeliest to work again, but it may have been revoked. */
    c->takes_next_key = !c->takes_next_key && survey->was_refused && survey->had_own_credentials &&
                        service_has_credentials_to_borrow(s, &s->server.belongings.last_worked);
    if (c->takes_next_key)
        health_check_now(s);
    check_later(s);
}

static void on_next(Alarm *alarm) {
    Service *s = CONTAINER_OF(alarm, Service, checking.next);
    BelongingsSet *keys = &s->server.belongings;
    Checking *c = &s->checking;

    /* Another process says nothing of one that is stuck. */
    if (!list_linked(&c->waiter.node) && s->n_unresponsive == 0) {
        if (health_is_failing(&s->server.health) && !c->takes_next_key)
            belongings_put_first(keys, &keys->last_worked);
        c->began = clock_now();
        service_survey(s, &c->waiter);
    }
    if (!list_linked(&c->waiter.node))
        check_later(s);
}

/* No client gets to start more processes this way than a failing server does. */
void health_doubt(Service *s) {
    Checking *c = &s->checking;

    if (c->is_in_doubt || health_is_failing(&s->server.health))
        return;
    c->is_in_doubt = true;
    alarm_set(&c->next, CHECK_FIRST - MIN(clock_now() - c->began, CHECK_FIRST));
}

bool health_excuses_fault(Service *s, const Digest *owner) {
    static const Digest nobody;
    Digest last = s->checking.last_excused;

    if (!access_is_personal(&s->server.config.access) || digest_equal(owner, &nobody))
        return false;
    s->checking.last_excused = *owner;
    if (health_is_failing(&s->server.health) ||
        (!digest_equal(&last, &nobody) && !digest_equal(&last, owner)) ||
        !service_has_credentials_to_borrow(s, owner))
        return false;
    belongings_put_last(&s->server.belongings, owner);
    health_doubt(s);
    return true;
}

/*
 * A process that exits does not say whether its key is the cause, so another person's is tried.
 * With none left, the server works for nobody, and that is so whichever it is.
 */
void health_note_trial(Service *s, const Survey *survey) {
    if (!survey->failure)
        note_passed(s, FAULT_ANY);
    else if (service_has_credentials_to_borrow(s, NULL))
        health_doubt(s);
    else if (!survey->was_denied)
        note_failed(s, survey);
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

    for (Slice rest = json_items(stored.withheld), tool;
         s->server.config.pin && (tool = json_take_token(&rest)).data;)
        pinning_restore_withheld(s, tool);
    if (failure) {
        s->server.belongings.last_worked = stored.last_worked;
        health_note_fault(&s->server.health, FAULT_START, "%s", failure);
        health_check_now(s);
    }
}
