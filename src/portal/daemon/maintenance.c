#include "portal/daemon/maintenance.h"

#include <time.h>

#include "lib/base/backoff.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/timer.h"
#include "lib/control/control.h"
#include "lib/db/db.h"
#include "lib/job/job.h"
#include "portal/issuer/client.h"
#include "portal/publish/accounts.h"
#include "portal/publish/nodes.h"
#include "portal/publish/pools.h"
#include "portal/publish/publish.h"
#include "portal/publish/uses.h"
#include "portal/sign-in/recheck.h"
#include "portal/store/credentials.h"
#include "portal/store/grants.h"
#include "portal/store/provider-people.h"
#include "portal/store/settings.h"
#include "portal/store/stash.h"
#include "portal/store/vault.h"

#define ROUND_SECONDS_MAX HOUR_SECONDS
#define JOB_SECONDS 120
#define RETRY_FIRST (100 * MSEC)
#define RETRY_MAX (10 * SECOND)
#define SHARED_RETRY_MAX (1500 * MSEC) /* other nodes may be revoking meanwhile */
#define RECHECK_JOBS_MAX 4
#define PEOPLE_PER_RECHECK_JOB 25
#define ROUND "round of upkeep"
#define WATCH_TIME (3600 * SECOND)

static struct {
    Alarm next;
    usec_t due;
    Backoff backoff;
    bool is_anew, is_stopped;
    bool is_wanted; /* run another round when the current one ends */
} maintenance;

static void schedule(usec_t delay) {
    if (maintenance.is_stopped || (maintenance.next.set && maintenance.due <= clock_now() + delay))
        return;
    maintenance.due = clock_now() + delay;
    alarm_set(&maintenance.next, delay);
}

void maintenance_put_outcome(json_object *outcome) {
    jtree_put_bool(outcome, "isBehind", publish_is_behind());
    jtree_put_bool(outcome, "hasNews", accounts_have_changed());
    jtree_put_bool(outcome, "isOutdated", job_is_outdated());
}

void maintenance_take_outcome(json_object *outcome) {
    /* A database may come back as a replica or from a dump, whose serials mean other changes. */
    maintenance.is_anew |= !outcome && db_is_shared();
    /* What a job has published by the old settings may have come after the reload's own lines. */
    if (jtree_get_bool(outcome, "isOutdated")) {
        maintenance.is_anew = true;
        schedule(0);
    }
    /* A job may have failed between committing a change and publishing it. */
    if (!outcome || jtree_get_bool(outcome, "isBehind"))
        schedule(backoff_next(&maintenance.backoff, RETRY_FIRST,
                              db_is_shared() ? SHARED_RETRY_MAX : RETRY_MAX));
    else if (jtree_get_bool(outcome, "hasNews"))
        schedule(0);
}

static void on_job_done(void *argument, const char *name, json_object *outcome) {
    if (outcome && !jtree_get_bool(outcome, "isBehind"))
        jtree_put_bool(outcome, "hasNews", true);
    maintenance_take_outcome(outcome);
}

static void refresh(void *server, int fd, json_object *outcome) {
    accounts_refresh(server);
    maintenance_put_outcome(outcome);
}

static void recheck(void *argument, int fd, json_object *outcome) {
    rechecks_run();
    maintenance_put_outcome(outcome);
}

/* A long poll: the pool answers when it needs something. A lost connection means the same. */
static void watch(void *pool, int fd, json_object *outcome) {
    json_object *reply = NULL;

    if (control_ask(
            &(ControlTarget){portal_settings.runtime, PORTAL_DIR, pool, .timeout = WATCH_TIME},
            pool_request("watch"), &reply) < 0 ||
        *jtree_get_string(scratch_json(reply), "error"))
        jtree_put_bool(outcome, "isBehind", true);
    JTREE_FOREACH(token, jtree_member(reply, "refused", json_type_array))
        if (strcmp(jtree_get_string(portal_settings_find_server(jtree_get_string(token, "server")),
                                    "pool"),
                   pool) == 0)
            account_note_refusal(jtree_get_string(token, "user"),
                                 jtree_get_string(token, "server"));
}

static void watch_database(void *serial, int fd, json_object *outcome) {
    db_set_queueing(DB_QUEUES_FOR_FILE);
    nodes_watch(*(int64_t *)serial);
}

static void store_uses(void *argument, int fd, json_object *outcome) {
    uses_keep_storing();
}

static void start_once(const char *kind, const char *of, JobSpec job) {
    AUTO_BUFFER Buffer name = {0};

    buffer_printf(&name, "%s %s", kind, of);
    job.name = buffer_string(&name);
    job.done = on_job_done;
    job.fd = -1;
    if (jobs_count(job.name) == 0 && job_start(&job) < 0)
        maintenance_take_outcome(NULL);
}

static void expire(void) {
    db_begin();
    db_run("DELETE FROM tickets WHERE expires <= $1", scratch_number(time(NULL)));
    stash_expire();
    grants_expire();
    clients_expire();
    db_commit();
}

/* The outcome lists the "supplied" pools, which can then be watched, and the accounts "due". */
static void do_round(void *argument, int fd, json_object *outcome) {
    json_object *supplied = jtree_add_array(outcome, "supplied");

    /* Requests on other nodes hold their connections while they wait for this. */
    db_set_queueing(DB_QUEUES_FOR_FILE);
    expire();
    if (maintenance.is_anew) {
        credentials_bind();
        accounts_retry_stalled();
    }
    jtree_put_int(outcome, "lastChange", nodes_last_change());
    jtree_put_bool(outcome, "isPublished", publish_logins_here(maintenance.is_anew));
    if (maintenance.is_anew && vault_problem())
        log_error("people's credentials are not served: %s", vault_problem());
    JTREE_FOREACH(pool, publish_list_pools())
        if (publish_credentials_to(json_object_get_string(pool), maintenance.is_anew))
            jtree_append(supplied, json_object_get(pool));
    if (!vault_problem())
        jtree_share(outcome, "due", accounts_list_due());
    if (recheck_is_on() && !vault_problem())
        jtree_share(outcome, "rechecks", rechecks_survey());
    jtree_put_bool(outcome, "isBehind", publish_is_behind());
}

/* Returns true if the time has come. Otherwise schedules a round for then. */
static bool is_due(int64_t due) {
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    int64_t seconds = MIN(due - now.tv_sec, ROUND_SECONDS_MAX);
    if (seconds > 0)
        schedule((usec_t)seconds * SECOND - (usec_t)now.tv_nsec / 1000 + 10 * MSEC);
    return seconds <= 0;
}

static void schedule_rechecks(json_object *survey) {
    int64_t n_jobs =
        MIN(1 + jtree_get_int(survey, "waiting") / PEOPLE_PER_RECHECK_JOB, RECHECK_JOBS_MAX);

    if (!survey || !is_due(jtree_get_int(survey, "due")))
        return;
    for (int64_t i = 0; i < n_jobs; i++)
        start_once("recheck", (char[]){(char)('1' + i), '\0'},
                   (JobSpec){.run = recheck, .seconds = JOB_SECONDS});
}

static void schedule_refreshes(json_object *all) {
    JTREE_FOREACH(row, all) {
        json_object *server = portal_settings_find_server(jtree_get_string(row, "server"));

        if (jtree_member(server, "oauth", json_type_object) && is_due(jtree_get_int(row, "due")))
            start_once("refresh for server", jtree_get_string(row, "server"),
                       (JobSpec){.run = refresh, .argument = server, .seconds = JOB_SECONDS});
    }
}

static void on_round_done(void *was_anew, const char *name, json_object *outcome) {
    if (maintenance.is_stopped)
        return;
    maintenance.is_anew |= was_anew && !jtree_get_bool(outcome, "isPublished");
    if (outcome && !jtree_get_bool(outcome, "isBehind"))
        backoff_reset(&maintenance.backoff);
    maintenance_take_outcome(outcome);
    schedule(maintenance.is_wanted ? 0 : ROUND_SECONDS_MAX * SECOND);

    JTREE_FOREACH(pool, jtree_member(outcome, "supplied", json_type_array))
        start_once("watch on pool", json_object_get_string(pool),
                   (JobSpec){.run = watch, .argument = (char *)json_object_get_string(pool)});
    schedule_refreshes(jtree_member(outcome, "due", json_type_array));
    schedule_rechecks(jtree_member(outcome, "rechecks", json_type_object));
    if (jtree_get_bool(outcome, "isPublished"))
        start_once("watch on", "the front", (JobSpec){.run = store_uses});
    /* The watch tells the other nodes that this one has published all. */
    if (jtree_get_bool(outcome, "isPublished") && db_is_shared())
        start_once("watch on", "the database",
                   (JobSpec){.run = watch_database,
                             .argument = &(int64_t){jtree_get_int(outcome, "lastChange")}});
}

static void on_due(Alarm *alarm) {
    if ((maintenance.is_wanted = jobs_count(ROUND) > 0))
        return;
    if (job_start(&(JobSpec){ROUND, do_round, on_round_done,
                             maintenance.is_anew ? &maintenance : NULL, -1, JOB_SECONDS}) < 0)
        maintenance_take_outcome(NULL);
    else
        maintenance.is_anew = false;
}

int maintenance_init(void) {
    nodes_init();
    return alarm_init(&maintenance.next, on_due);
}

void maintenance_clear(void) {
    alarm_clear(&maintenance.next);
}

void maintenance_restart(void) {
    /* The watch jobs still use the settings that they were started with. */
    jobs_kill(false);
    jobs_outdate();
    maintenance.is_anew = true;
    backoff_reset(&maintenance.backoff);
    schedule(0);
}

void maintenance_stop(void) {
    maintenance.is_stopped = true;
    alarm_cancel(&maintenance.next);
    jobs_kill(false);
    jobs_outdate();
}
