/* Checks a server's registry for a later version now and then, and applies it under autoUpdate. */
#include <time.h>

#include "pool/package/install-private.h"

#define FIRST_LOOK (10 * SECOND)
#define USUAL_INTERVAL (6 * HOUR_SECONDS * SECOND)
#define AUTO_INTERVAL_MIN (2 * SECOND)
#define AUTO_INTERVAL_MAX (HOUR_SECONDS * SECOND)
#define RELOAD_INTERVAL (5 * MINUTE_SECONDS * SECOND)

static usec_t waiting_time(const Installation *i) {
    return server_of(i)->config.auto_update;
}

static usec_t interval(const Installation *i) {
    usec_t wait = waiting_time(i);

    return wait == 0     ? USUAL_INTERVAL
           : wait < MSEC ? AUTO_INTERVAL_MAX
                         : MIN(MAX(wait / 4, AUTO_INTERVAL_MIN), AUTO_INTERVAL_MAX);
}

static int64_t cutoff(const Installation *i) {
    return time(NULL) - (int64_t)(waiting_time(i) / SECOND);
}

static void skip_version(Installation *i, const char *version, const char *why) {
    UpdateCheck *check = &i->update_check;
    char remark[sizeof check->remark];

    snprintf(remark, sizeof remark, "%s", why);
    if (strcmp(remark, check->remark) != 0)
        server_warn(server_of(i), "autoUpdate does not take %s: %s", version, why);
    memcpy(check->remark, remark, sizeof remark);
}

static void on_updated(Installation *i) {
    AUTO_JTREE json_object *result = json_object_get(update_result(i->update));
    const char *version = jtree_get_string(result, "to"),
               *failure = jtree_get_bytes(result, "failure").data;
    bool is_final = jtree_get_bool(result, "doesNotStart");

    if (!failure && (is_final = jtree_get_int(result, "vanishing") > 0))
        failure = "tools have changed, and would be withheld (pin); 'mcp-relay update' shows how";
    if (!failure && !(failure = update_switch(i, false)))
        return;
    if (is_final)
        snprintf(i->update_check.refused, sizeof i->update_check.refused, "%s", version);
    skip_version(i, version, failure);
}

static void begin_auto_update(Installation *i, const char *version, int64_t before) {
    const char *failure;

    if (strcmp(version, jtree_get_string(i->lock, "rejected")) == 0)
        skip_version(i, version, "it has been rolled back");
    else if (strcmp(version, i->update_check.refused) != 0 && !update_is_awaited(i->update) &&
             (!i->update || update_result(i->update)) &&
             (failure = update_begin(
                  i, &(UpdateSpec){.version = version, .before = before, .done = on_updated})))
        skip_version(i, version, failure);
}

static void ask(Installation *i, int64_t before, InstallJobDone done) {
    json_object *order = install_order_new(i->all->pool, &server_of(i)->config, "newest");

    jtree_put_bool(order, "isRoutine", true);
    jtree_put_int(order, "before", before);
    install_job_start(&i->all->jobs, order, done, i, &i->update_check.job);
}

/* If a registry gives no dates, a version's age counts from when this pool first saw it. */
static void on_newest_of_age(void *installation, json_object *result) {
    Installation *i = installation;
    UpdateCheck *check = &i->update_check;
    const char *version = jtree_get_string(result, "version");

    if (strcmp(version, check->newer) != 0 && clock_now() - check->newer_since >= waiting_time(i))
        begin_auto_update(i, check->newer, 0);
    else if (package_version_is_later(version, installation_version(i)))
        begin_auto_update(i, version, cutoff(i));
}

static void on_newest(void *installation, json_object *result) {
    Installation *i = installation;
    UpdateCheck *check = &i->update_check;
    const char *version = jtree_get_string(result, "version");

    if (!*version) {
        server_log(server_of(i), LOG_INFO, ": whether there is a newer version is not known: %s",
                   jtree_get_string(result, "error"));
        return;
    }
    if (strcmp(version, check->newer) != 0 &&
        package_version_is_later(version, installation_version(i)))
        server_log(server_of(i), LOG_INFO, " has %s, and %s is out", installation_version(i),
                   version);
    update_check_note_version(i, version);
    if (!*check->newer || waiting_time(i) == 0)
        return;
    if (installation_is_unprobed(i))
        skip_version(i, version, "the server has not been probed with a real key");
    else
        ask(i, cutoff(i), on_newest_of_age);
}

static void on_next(Alarm *alarm) {
    Installation *i = CONTAINER_OF(alarm, Installation, update_check.next);
    const Server *server = server_of(i);

    alarm_set(alarm, interval(i));
    if (!server->package.is_ready || !server->config.package.is_named || i->update_check.job)
        return;
    i->update_check.looked = clock_now();
    ask(i, 0, on_newest);
}

void update_check_configure(Installation *i) {
    UpdateCheck *check = &i->update_check;
    usec_t pause = MIN(interval(i), RELOAD_INTERVAL), now = clock_now();

    if (!check->next.set)
        alarm_set(&check->next, MIN(interval(i), FIRST_LOOK));
    else
        alarm_set(&check->next, check->looked > 0 && now - check->looked < pause
                                    ? check->looked + pause - now
                                    : 0);
}

int update_check_init(Installation *i) {
    return alarm_init(&i->update_check.next, on_next);
}

void update_check_clear(Installation *i) {
    install_job_cancel(&i->update_check.job);
    alarm_clear(&i->update_check.next);
}
