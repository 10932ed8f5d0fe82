#include "portal/daemon/upkeep.h"

#include <time.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "control/control.h"
#include "job/db.h"
#include "job/jobs.h"
#include "portal/issuer/client.h"
#include "portal/publish/accounts.h"
#include "portal/publish/nodes.h"
#include "portal/publish/pools.h"
#include "portal/publish/publish.h"
#include "portal/store/credentials.h"
#include "portal/store/grants.h"
#include "portal/store/plan.h"
#include "portal/store/vault.h"

#define ROUND_SECONDS_MAX HOUR_SECONDS
#define JOB_SECONDS 120
#define RETRY_FIRST (100 * MSEC)
#define RETRY_MAX (10 * SECOND)
#define SHARED_RETRY_MAX (1500 * MSEC) /* other nodes may be revoking meanwhile */
#define ROUND "round of upkeep"
#define WATCH_TIME (3600 * SECOND)

static struct {
    Alarm next;
    usec_t due;
    Backoff backoff;
    bool is_anew, is_stopped;
    bool is_wanted; /* again, when the round that is under way has ended */
} upkeep;

static void schedule(usec_t delay) {
    if (upkeep.is_stopped || (upkeep.next.set && upkeep.due <= clock_now() + delay))
        return;
    upkeep.due = clock_now() + delay;
    alarm_set(&upkeep.next, delay);
}

void upkeep_leave_word(json_object *outcome) {
    json_put_bool(outcome, "isBehind", publish_is_behind());
    json_put_bool(outcome, "hasNews", accounts_have_changed());
}

void upkeep_take_word(json_object *outcome) {
    /* A database that comes back may be a replica or a dump, whose serials stand for other changes.
     */
    upkeep.is_anew |= !outcome && db_is_shared();
    /* One that has failed may have done so between a commit and publishing it. */
    if (!outcome || json_get_bool(outcome, "isBehind"))
        schedule(backoff_next(&upkeep.backoff, RETRY_FIRST,
                              db_is_shared() ? SHARED_RETRY_MAX : RETRY_MAX));
    else if (json_get_bool(outcome, "hasNews"))
        schedule(0);
}

static void on_job_done(void *argument, const char *name, json_object *outcome) {
    if (outcome && !json_get_bool(outcome, "isBehind"))
        json_put_bool(outcome, "hasNews", true);
    upkeep_take_word(outcome);
}

static void refresh(void *server, int fd, json_object *outcome) {
    accounts_refresh(server);
    upkeep_leave_word(outcome);
}

/* The pool answers when it needs something. That it has gone away says as much. */
static void watch(void *pool, int fd, json_object *outcome) {
    json_object *reply = NULL;

    if (control_ask(&(ControlTarget){plan.runtime, PORTAL_FOLDER, pool, .timeout = WATCH_TIME},
                    pool_request("watch"), &reply) < 0 ||
        *json_get_string(scratch_json(reply), "error"))
        json_put_bool(outcome, "isBehind", true);
    JSON_FOREACH(token, json_member(reply, "refused", json_type_array))
        if (strcmp(json_get_string(plan_find_server(json_get_string(token, "server")), "pool"),
                   pool) == 0)
            account_note_refusal(json_get_string(token, "user"), json_get_string(token, "server"));
}

static void watch_database(void *serial, int fd, json_object *outcome) {
    nodes_watch(*(int64_t *)serial);
}

static void start_once(const char *kind, const char *of, JobPlan job) {
    AUTO_BUFFER Buffer name = {0};

    buffer_printf(&name, "%s %s", kind, of);
    job.name = buffer_string(&name);
    job.done = on_job_done;
    job.fd = -1;
    if (jobs_count(job.name) == 0 && job_start(&job) < 0)
        upkeep_take_word(NULL);
}

static void expire(void) {
    db_begin();
    db_run("DELETE FROM tickets WHERE expires <= $1", scratch_number(time(NULL)));
    grants_expire();
    clients_expire();
    db_commit();
}

/* Its outcome has the pools that are "supplied", and so can be watched, and the accounts that are
 * "due". */
static void do_round(void *argument, int fd, json_object *outcome) {
    json_object *supplied = json_add_array(outcome, "supplied");

    expire();
    if (upkeep.is_anew) {
        credentials_bind();
        accounts_retry_stalled();
    }
    json_put_int(outcome, "lastChange", nodes_last_change());
    publish_logins_here(upkeep.is_anew);
    if (upkeep.is_anew && vault_problem())
        log_error("people's credentials are not served: %s", vault_problem());
    JSON_FOREACH(pool, publish_list_pools())
        if (publish_credentials_to(json_object_get_string(pool), upkeep.is_anew))
            json_append(supplied, json_object_get(pool));
    if (!vault_problem())
        json_share(outcome, "due", accounts_list_due());
    json_put_bool(outcome, "isBehind", publish_is_behind());
}

static void plan_refreshes(json_object *all) {
    JSON_FOREACH(row, all) {
        json_object *server = plan_find_server(json_get_string(row, "server"));
        struct timespec now;

        clock_gettime(CLOCK_REALTIME, &now);

        int64_t seconds = MIN(json_get_int(row, "due") - now.tv_sec, ROUND_SECONDS_MAX);
        if (!json_member(server, "oauth", json_type_object))
            continue;
        if (seconds <= 0)
            start_once("refresh for server", json_get_string(row, "server"),
                       (JobPlan){.run = refresh, .argument = server, .seconds = JOB_SECONDS});
        else
            schedule((usec_t)seconds * SECOND - (usec_t)now.tv_nsec / 1000 + 10 * MSEC);
    }
}

static void on_round_done(void *was_anew, const char *name, json_object *outcome) {
    if (upkeep.is_stopped)
        return;
    upkeep.is_anew |= was_anew && !outcome;
    if (outcome && !json_get_bool(outcome, "isBehind"))
        backoff_reset(&upkeep.backoff);
    upkeep_take_word(outcome);
    schedule(upkeep.is_wanted ? 0 : ROUND_SECONDS_MAX * SECOND);

    JSON_FOREACH(pool, json_member(outcome, "supplied", json_type_array))
        start_once("watch on pool", json_object_get_string(pool),
                   (JobPlan){.run = watch, .argument = (char *)json_object_get_string(pool)});
    plan_refreshes(json_member(outcome, "due", json_type_array));
    if (outcome && db_is_shared())
        start_once("watch on", "the database",
                   (JobPlan){.run = watch_database,
                             .argument = &(int64_t){json_get_int(outcome, "lastChange")}});
}

static void on_due(Alarm *alarm) {
    if ((upkeep.is_wanted = jobs_count(ROUND) > 0))
        return;
    if (job_start(&(JobPlan){ROUND, do_round, on_round_done, upkeep.is_anew ? &upkeep : NULL, -1,
                             JOB_SECONDS}) < 0)
        upkeep_take_word(NULL);
    else
        upkeep.is_anew = false;
}

int upkeep_init(void) {
    nodes_init();
    return alarm_init(&upkeep.next, on_due);
}

void upkeep_clear(void) {
    alarm_clear(&upkeep.next);
}

void upkeep_restart(void) {
    /* They go by the plan that they were started with. */
    jobs_kill(false);
    upkeep.is_anew = true;
    backoff_reset(&upkeep.backoff);
    schedule(0);
}

void upkeep_stop(void) {
    upkeep.is_stopped = true;
    alarm_cancel(&upkeep.next);
    jobs_kill(false);
}
