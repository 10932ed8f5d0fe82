/* Takes one server from its entry and its lock file to an installed package that it can run. */
#include <errno.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"
#include "pool/package/install-private.h"

#define RETRY_FIRST (5 * SECOND)
#define RETRY_MAX (30 * MINUTE_SECONDS * SECOND)
#define SWEEP_INTERVAL SECOND

static void fail(Installation *i, json_object *result) {
    Server *server = server_of(i);
    PackageState *package = &server->package;
    const char *cause = jtree_get_bytes(result, "error").data ?: strerror(ENOMEM);

    jtree_unref(&i->failure);
    i->failure = json_object_get(result);
    i->failed_at = clock_now();
    alarm_set(&i->retry, backoff_next(&i->backoff, RETRY_FIRST, RETRY_MAX));
    server_log(server, LOG_ERR, ": cannot be installed: %s", cause);
    stats_note_error(&server->stats, cause);
    if (package->is_ready)
        return;
    snprintf(package->failure, sizeof package->failure, "Server \"%s\" cannot be installed: %s",
             server->config.name, cause);
    stats_note_error(&server->stats, package->failure);
    stats_note_stderr_tail(&server->stats, jtree_get_bytes(result, "output"));
    health_note_fault(&server->health, FAULT_EXEC, "%s", package->failure);
    launcher_wake(i->all->jobs.launcher);
}

static void fail_at_lock(Installation *i, int error) {
    AUTO_JTREE json_object *result = json_object_new_object();
    AUTO_BUFFER Buffer cause = {0};

    buffer_printf(&cause, "its " DATA_LOCK ": %s",
                  error == -EBADMSG ? "it is damaged, or from a later release" : strerror(-error));
    jtree_put_bytes(result, "error", buffer_slice(&cause));
    fail(i, result);
}

static bool is_same_install(json_object *a, json_object *b) {
    return strcmp(jtree_get_string(a, "id"), jtree_get_string(b, "id")) == 0;
}

static int store(Installation *i, json_object *record, const char *rejected) {
    const ServerConfig *config = &server_of(i)->config;
    json_object *old = lock_record(i->lock, "current");
    json_object *previous = is_same_install(old, record) ? lock_record(i->lock, "previous") : old;
    AUTO_JTREE json_object *lock = json_object_new_object();
    Slice wanted = slice_of(config->package.version ?: "");

    if (old == record && slice_equal(jtree_get_bytes(record, "wanted"), wanted))
        return 0;
    jtree_put_bytes(lock, "rejected", slice_of(rejected));
    if (!jtree_put_bytes(record, "wanted", wanted) ||
        !jtree_put(lock, "current", json_object_get(record)) ||
        (previous && !jtree_put(lock, "previous", json_object_get(previous))))
        return -ENOMEM;

    int r = lock_file_write(i->all->pool, config->name, lock);
    if (r == 0) {
        jtree_unref(&i->lock);
        i->lock = TAKE_PTR(lock);
    }
    return r;
}

int installation_switch(Installation *i, json_object *record, const char *rejected) {
    Server *server = server_of(i);
    Package package = record_package(record);
    bool was_ready = server->package.is_ready, is_new = !is_same_install(i->current, record);
    int r = store(i, record, rejected);

    if (r < 0)
        return r;
    if (is_new && was_ready)
        server_log(server, LOG_NOTICE,
                   " goes from %s to %s: its processes stop as their calls finish",
                   installation_version(i), jtree_get_string(record, "version"));
    json_object_get(record);
    jtree_unref(&i->current);
    i->current = record;
    jtree_unref(&i->failure);
    alarm_cancel(&i->retry);
    backoff_reset(&i->backoff);
    if (!package_version_is_later(i->update_check.newer, installation_version(i)))
        *i->update_check.newer = '\0';
    server_set_package(server, &package);
    server->package.is_ready = true;
    if (!was_ready)
        service_reset_starts(i->service);
    else if (is_new)
        service_retire_package(i->service);
    if (is_new && was_ready)
        installation_sweep_soon(i);
    return 0;
}

static void on_installed(void *installation, json_object *result) {
    Installation *i = installation;
    json_object *record = lock_record(result, "record");
    int r;

    if (!record) {
        fail(i, result);
        return;
    }
    server_log(server_of(i), LOG_INFO, " is installed: %s %s", jtree_get_string(record, "name"),
               jtree_get_string(record, "version"));
    if (!is_same_install(lock_record(i->lock, "current"), record) &&
        (r = store(i, record, NULL)) < 0)
        fail_at_lock(i, r);
    else if (!record_is_built(i->all->pool, server_of(i)->config.name, record))
        fail_at_lock(i, -EBADMSG);
    else
        alarm_set(&i->retry, 0);
    installation_sweep_soon(i);
}

static void on_adopted(void *installation, json_object *result) {
    Installation *i = installation;

    if (!result || jtree_get_bytes(result, "error").data) {
        fail(i, result);
        return;
    }
    server_log(server_of(i), LOG_NOTICE,
               ": %d file(s) that it had stored in its package cache are now their user's own; the "
               "cache is kept as " DATA_PACKAGE_CACHE ".adopted-*",
               (int)jtree_get_int(result, "files"));
    alarm_set(&i->retry, 0);
}

static void add_move(const Installation *i, const char *below, json_object *moves) {
    const PoolDirs *roots = &i->all->pool->dirs;
    const char *name = server_of(i)->config.name;
    AUTO_FREE char *cache = data_path(roots->cache, name, below),
                   *data = data_path(roots->data, name, below);
    AUTO_FREE char *from = cache ? path_join(cache, DATA_PACKAGE_CACHE) : NULL,
                   *to = data ? path_join(data, DATA_LAYERS) : NULL;

    if (!to || !path_is_dir(from))
        return;

    json_object *move = jtree_add_object(moves, NULL);
    jtree_put_bytes(move, "from", slice_of(from));
    jtree_put_bytes(move, "to", slice_of(to));
}

/*
 * Returns an order to adopt each package cache that dates from when the entry's command ran as
 * written, and whose single user is known. Returns NULL if there is no such cache.
 */
static json_object *order_adoption(const Installation *i) {
    const ServerConfig *config = &server_of(i)->config;
    AUTO_JTREE json_object *order = install_order_new_bare(i->all->pool, config->name, "adopt");
    AUTO_FREE char *users = data_path(i->all->pool->dirs.cache, config->name, DATA_USERS);
    json_object *moves = jtree_add_array(order, "moves");
    AUTO_STRV char **ids = NULL;

    if (!config->has_auth || !server_config_is_per_user(config))
        add_move(i, NULL, moves);
    path_list_dir(users ?: "", "", &ids);
    for (char **id = ids; id && *id; id++) {
        AUTO_FREE char *below = path_join(DATA_USERS, *id);

        if (below)
            add_move(i, below, moves);
    }
    return jtree_length(moves) > 0 ? TAKE_PTR(order) : NULL;
}

/* Takes ownership of `order`. */
static void begin_job(Installation *i, json_object *order, InstallJobDone done) {
    bool is_install = done == on_installed;

    if (install_job_has_order(i->job, order)) {
        json_object_put(order);
        return;
    }
    install_job_cancel(&i->job);
    if (is_install)
        server_log(server_of(i), LOG_INFO, " is being installed");
    if (install_job_start(&i->all->jobs, order, done, i, &i->job) < 0)
        fail(i, NULL);
}

void installation_reconcile(Installation *i) {
    Server *server = server_of(i);
    const ServerConfig *config = &server->config;
    Pool *pool = i->all->pool;

    *server->package.failure = '\0';
    alarm_cancel(&i->retry);
    jtree_unref(&i->lock);

    /* A package that matches this entry stays in use while another version is built. */
    server->package.is_ready &=
        record_is_of_entry(i->current, config) &&
        strcmp(jtree_get_string(i->current, "wanted"), config->package.version ?: "") == 0 &&
        record_is_built(pool, config->name, i->current);

    int r = lock_file_read(pool, config->name, &i->lock);
    if (r < 0) {
        fail_at_lock(i, r);
        return;
    }

    AUTO_JTREE json_object *record = lock_choose_record(pool, config, i->lock);
    json_object *order;
    if (!server->package.is_ready)
        server_set_package(server, (Package[]){record_package(record)});
    if (!record_is_built(pool, config->name, record)) {
        order = install_order_new(pool, config, "install");
        jtree_put(order, "record", json_object_get(record));
        begin_job(i, order, on_installed);
    } else if (!server->package.is_ready && (order = order_adoption(i))) {
        begin_job(i, order, on_adopted);
    } else {
        bool has_changed = !is_same_install(lock_record(i->lock, "current"), record);

        install_job_cancel(&i->job);
        if ((r = installation_switch(i, record, NULL)) < 0)
            fail_at_lock(i, r);
        else if (has_changed && lock_record(i->lock, "previous"))
            installation_sweep_soon(i);
    }
}

static void on_retry(Alarm *alarm) {
    installation_reconcile(CONTAINER_OF(alarm, Installation, retry));
}

/* Only sets an alarm: this is called from the launcher's pass, which a switch would disturb. */
static void on_wanted(void *installation) {
    Installation *i = installation;

    if (clock_now() - i->failed_at < RETRY_FIRST)
        return;
    *server_of(i)->package.failure = '\0';
    alarm_set(&i->retry, 0);
}

int installations_list_in_use(const Installations *all, const char *server, char ***ids) {
    int r = 0;

    for (Service *s = NULL; (s = services_next(all->services, s));)
        for (Process *p = NULL; strcmp(service_server(s)->config.name, server) == 0 &&
                                (p = server_processes_next(service_processes(s), p));)
            if (process_package(p) && !strv_contains(*ids, process_package(p)->id.text))
                r = r ?: strv_push(ids, slice_of(process_package(p)->id.text));
    return r;
}

static void on_swept(void *installation, json_object *result) {
}

/* Deletes unused packages. Waits until no process runs an older version. */
static void on_sweep(Alarm *alarm) {
    Installation *i = CONTAINER_OF(alarm, Installation, sweep);
    const char *name = server_of(i)->config.name;
    char *keep[] = {(char *)jtree_get_string(lock_record(i->lock, "current"), "id"),
                    (char *)jtree_get_string(lock_record(i->lock, "previous"), "id"),
                    (char *)jtree_get_string(i->current, "id"), i->kept.id.text, NULL};
    AUTO_STRV char **in_use = NULL;
    bool must_wait = !i->lock || install_jobs_concern(&i->all->jobs, name) ||
                     (i->update && !update_result(i->update)) ||
                     installations_list_in_use(i->all, name, &in_use) < 0;

    for (char **id = in_use; id && *id; id++)
        must_wait |= !strv_contains(keep, *id);

    AUTO_JTREE json_object *order =
        must_wait ? NULL : install_order_new_bare(i->all->pool, name, "sweep");
    if (!jtree_put_strv(order, "keep", keep) ||
        install_job_start(&i->all->jobs, TAKE_PTR(order), on_swept, i, &i->sweep_job) < 0)
        alarm_set(alarm, SWEEP_INTERVAL);
}

void installation_sweep_soon(Installation *i) {
    alarm_set(&i->sweep, 0);
}

int installation_init(Installation *i) {
    server_of(i)->package = (PackageState){.wanted = on_wanted, .owner = i};
    return alarm_init(&i->retry, on_retry) ?: alarm_init(&i->sweep, on_sweep);
}

void installation_clear(Installation *i) {
    server_of(i)->package.wanted = NULL;
    if (!server_config_is_installed(&server_of(i)->config))
        server_set_package(server_of(i), &(Package){0});
    install_job_cancel(&i->job);
    install_job_cancel(&i->sweep_job);
    alarm_clear(&i->retry);
    alarm_clear(&i->sweep);
    jtree_unref(&i->lock);
    jtree_unref(&i->current);
    jtree_unref(&i->failure);
}
