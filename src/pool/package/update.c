/* Prepares another version beside the current one: finds it, installs it, and probes both. */
#include <errno.h>

#include "lib/base/strv.h"
#include "lib/config/data-layout.h"
#include "pool/package/install-private.h"
#include "pool/service/pinning.h"
#include "pool/service/probe.h"

/* An operator's command polls more often than this, unless it has been interrupted. */
#define AWAITED_TIME (3 * SECOND)

struct Update {
    Installation *installation;
    bool is_rollback, is_finished, has_real_values, may_be_the_same;
    int64_t before;
    char **env;
    void (*done)(Installation *i);
    usec_t asked;

    InstallJob *job;
    Probe *probe;
    json_object *record, *report, *result;
    const char *doing;
};

void update_free(Update **update) {
    Update *u = TAKE_PTR(*update);

    if (!u)
        return;
    install_job_cancel(&u->job);
    probe_cancel(&u->probe);
    strv_clear(&u->env);
    jtree_unref(&u->record);
    jtree_unref(&u->report);
    jtree_unref(&u->result);
    free(u);
}

/* May free the update. */
static void finish(Update *u) {
    Installation *i = u->installation;

    u->is_finished = true;
    if (u->record && !u->is_rollback) {
        i->kept = jtree_get_bytes(u->result, "id").data ? record_package(u->record) : (Package){0};
        installation_sweep_soon(i);
    }
    if (u->done)
        u->done(i);
}

static void fail(Update *u, const char *cause) {
    jtree_put_bytes(u->result, "failure", slice_of(cause));
    finish(u);
}

static void succeed(Update *u) {
    jtree_put_bytes(u->result, "id", jtree_get_bytes(u->record, "id"));
    finish(u);
}

static void begin_probe(Update *u, json_object *record, void (*done)(void *, Slice)) {
    jtree_unref(&u->report);
    u->report = json_object_new_object();

    const char *failure = probe_begin(&(ProbeSpec){.service = u->installation->service,
                                                   .env = u->env,
                                                   .candidate = record_package(record),
                                                   .report = u->report,
                                                   .done = done,
                                                   .owner = u},
                                      &u->probe);
    if (failure)
        fail(u, failure);
}

static void on_new_probed(void *update, Slice tools) {
    Update *u = update;
    const Installation *i = u->installation;
    bool has_placeholders =
        access_needs_caller(&server_of(i)->config.access) && !u->has_real_values;
    AUTO_BUFFER Buffer cause = {0};

    u->probe = NULL;
    if (!jtree_get_bool(u->report, "ok")) {
        buffer_printf(&cause, "%s does not start: %s", jtree_get_string(u->record, "version"),
                      jtree_get_string(u->report, "failure"));
        jtree_put(u->result, "output",
                  json_object_get(jtree_member(u->report, "stderr", json_type_array)));
        if (has_placeholders)
            jtree_put_strv(u->result, "needs", server_of(i)->config.access.user_values);
        jtree_put_bool(u->result, "doesNotStart", true);
        fail(u, buffer_string(&cause));
        return;
    }

    UnapprovedCounts n = pinning_count_unapproved(i->service, tools);
    jtree_put_bytes(u->result, "newTools", tools);
    jtree_put_int(u->result, "withheld", n.n_new + n.n_changed);
    jtree_put_int(u->result, "vanishing", n.n_changed);
    if (u->has_real_values || jtree_get_bool(i->current, "probed"))
        jtree_put_bool(u->record, "probed", true);
    succeed(u);
}

static void on_old_probed(void *update, Slice tools) {
    Update *u = update;

    u->probe = NULL;
    if (jtree_get_bool(u->report, "ok"))
        jtree_put_bytes(u->result, "oldTools", tools);
    u->doing = "probing the new version";
    begin_probe(u, u->record, on_new_probed);
}

static void on_key_probed(void *update, Slice tools) {
    Update *u = update;
    Installation *i = u->installation;
    int r = 0;

    u->probe = NULL;
    if (jtree_get_bool(u->report, "ok") && jtree_put_bool(i->current, "probed", true) &&
        jtree_put_bool(lock_record(i->lock, "current"), "probed", true))
        r = lock_file_write(i->all->pool, server_of(i)->config.name, i->lock);
    jtree_put(u->result, "output",
              json_object_get(jtree_member(u->report, "stderr", json_type_array)));
    jtree_put_bytes(u->result, "failure",
                    r < 0 ? slice_of(strerror(-r)) : jtree_get_bytes(u->report, "failure"));
    finish(u);
}

/* Given credentials are still used, to probe a server that has never been probed with real ones. */
static void end_as_up_to_date(Update *u) {
    jtree_put_bytes(u->result, "to", jtree_get_bytes(u->result, "from"));
    jtree_put_bool(u->result, "upToDate", true);
    u->doing = "probing the present version";
    if (u->has_real_values && installation_is_unprobed(u->installation))
        begin_probe(u, u->installation->current, on_key_probed);
    else
        finish(u);
}

static void take_record(Update *u, json_object *record) {
    const Installation *i = u->installation;

    u->record = json_object_get(record);
    jtree_put_bytes(u->result, "to", jtree_get_bytes(record, "version"));
    /* A rollback is not probed: the version has run before, and is needed even if probes fail. */
    if (u->is_rollback) {
        succeed(u);
    } else if (u->may_be_the_same &&
               json_object_equal(lock_record(record, "locks"), lock_record(i->current, "locks"))) {
        end_as_up_to_date(u);
    } else {
        u->doing = "probing the present version";
        begin_probe(u, i->current, on_old_probed);
    }
}

static bool has_failed(Update *u, json_object *result) {
    if (!reply_failure(u->result, result))
        return false;
    finish(u);
    return true;
}

static void on_installed(void *update, json_object *result) {
    if (!has_failed(update, result))
        take_record(update, lock_record(result, "record"));
}

static int begin_install(Update *u, const char *version, json_object *record) {
    Installations *all = u->installation->all;
    json_object *order =
        install_order_new(all->pool, &server_of(u->installation)->config, "install");

    jtree_put_bool(order, "isUpdate", true);
    jtree_put_bytes(order, "version", slice_of(version));
    jtree_put_int(order, "before", u->before);
    jtree_put(order, "record", json_object_get(record));
    return install_job_start(&all->jobs, order, on_installed, u, &u->job);
}

/* Reuses the package of a dry run, so that the switch goes to exactly what was shown. */
static json_object *find_kept(const Installation *i, const char *version) {
    json_object *record =
        *i->kept.id.text
            ? record_read_built(i->all->pool, server_of(i)->config.name, i->kept.id.text)
            : NULL;

    if (record_is_of_entry(record, &server_of(i)->config) &&
        strcmp(jtree_get_string(record, "version"), version) == 0)
        return record;
    json_object_put(record);
    return NULL;
}

static void go_to_version(Update *u, const char *version) {
    AUTO_JTREE json_object *kept = find_kept(u->installation, version);

    jtree_put_bytes(u->result, "to", slice_of(version));
    if (kept)
        take_record(u, kept);
    else if (begin_install(u, version, NULL) < 0)
        fail(u, strerror(ENOMEM));
}

static void on_newest(void *update, json_object *result) {
    Update *u = update;
    Installation *i = u->installation;

    if (has_failed(u, result))
        return;
    update_check_note_version(i, jtree_get_string(result, "version"));
    if (*i->update_check.newer)
        go_to_version(u, i->update_check.newer);
    else
        end_as_up_to_date(u);
}

static const char *find_obstacle(const Installation *i, const UpdateSpec *spec) {
    const Server *server = server_of(i);

    if (spec->is_rollback)
        return record_is_of_entry(lock_record(i->lock, "previous"), &server->config)
                   ? NULL
                   : "it has no earlier version to go back to";
    if (!server->package.is_ready)
        return "it is not installed yet; see 'mcp-relay status'. If its locked version cannot be "
               "had, delete the " DATA_LOCK " in its folder, and reload";
    if (spec->version && !server->config.package.is_named)
        return "its package is not from a registry, so its entry says which version it is";
    return !spec->version || package_version_is_valid(spec->version) ? NULL : "that is no version";
}

const char *update_begin(Installation *i, const UpdateSpec *spec) {
    const ServerConfig *config = &server_of(i)->config;
    json_object *previous = lock_record(i->lock, "previous");
    CLEANUP(credentials_clear) Credentials credentials = {0};
    const char *obstacle = find_obstacle(i, spec);
    int r = 0;

    if (obstacle)
        return obstacle;
    update_free(&i->update);

    Update *u = i->update = calloc(1, sizeof *u);
    if (!u || !(u->result = json_object_new_object()) ||
        access_trial_credentials(&config->access, 0, &credentials) < 0) {
        update_free(&i->update);
        return strerror(ENOMEM);
    }
    u->installation = i;
    u->is_rollback = spec->is_rollback;
    u->before = spec->before;
    u->done = spec->done;
    u->env = TAKE_PTR(credentials.env);
    u->has_real_values = probe_add_values(config, spec->values, &u->env) && spec->values;
    u->may_be_the_same = !config->package.is_named;
    jtree_put_bytes(u->result, "name", jtree_get_bytes(lock_record(i->lock, "current"), "name"));
    jtree_put_bytes(u->result, "from", jtree_get_bytes(lock_record(i->lock, "current"), "version"));

    if (spec->is_rollback && record_is_built(i->all->pool, config->name, previous))
        take_record(u, previous);
    else if (spec->is_rollback || !config->package.is_named)
        r = begin_install(u, NULL, spec->is_rollback ? previous : NULL);
    else if (spec->version)
        go_to_version(u, spec->version);
    else
        r = install_job_start(&i->all->jobs, install_order_new(i->all->pool, config, "newest"),
                              on_newest, u, &u->job);
    if (r < 0)
        fail(u, strerror(-r));
    return NULL;
}

const char *update_switch(Installation *i, bool approves) {
    CLEANUP(update_free) Update *u = TAKE_PTR(i->update);
    Slice tools = jtree_get_bytes(u->result, "newTools");
    int r = approves ? pinning_approve_all(i->service, tools) : 0;

    if (r < 0)
        return "the approval cannot be stored, so nothing is changed";
    if (!record_is_built(i->all->pool, server_of(i)->config.name, u->record))
        return "that version's files are gone";
    install_job_cancel(&i->job);
    if ((r = installation_switch(i, u->record,
                                 u->is_rollback ? jtree_get_string(u->result, "from") : NULL)) < 0)
        return strerror(-r);
    i->kept = (Package){0};
    *i->update_check.remark = '\0';
    pinning_note_switch(i->service, tools);
    return NULL;
}

json_object *update_result(const Update *u) {
    return u->is_finished ? u->result : NULL;
}

bool update_is_awaited(const Update *u) {
    return u && !u->done && clock_now() - u->asked < (u->is_finished ? 200 : 1) * AWAITED_TIME;
}

static const char NOT_INSTALLED[] = "that is no server whose package the relay installs";

const char *installations_update(Installations *all, json_object *request, json_object *reply) {
    Installation *i = installation_find(all, jtree_get_string(request, "server"));
    AUTO_STRV char **values = NULL;
    const char *failure;

    if (!i)
        return NOT_INSTALLED;
    if (jtree_get_bool(request, "begins")) {
        if (update_is_awaited(i->update) && !i->update->is_finished)
            return "another command is updating it";
        jtree_get_strv(request, "values", &values);
        install_job_cancel(&i->update_check.job);
        if ((failure = update_begin(i, &(UpdateSpec){jtree_get_bytes(request, "version").data,
                                                     jtree_get_bool(request, "rollback"),
                                                     .values = values})))
            return failure;
    }

    Update *u = i->update;
    if (!u || u->done)
        return "its settings have changed meanwhile";
    u->asked = clock_now();
    if (!u->is_finished)
        return reply_pending(reply, u->job ? install_job_progress(u->job) : u->doing);
    json_object_object_foreach(u->result, key, value) jtree_put(reply, key, json_object_get(value));
    return jtree_get_bytes(reply, "failure").data;
}

const char *installations_switch(Installations *all, json_object *request) {
    Installation *i = installation_find(all, jtree_get_string(request, "server"));
    Slice id = jtree_get_bytes(i && i->update ? update_result(i->update) : NULL, "id");

    if (!i)
        return NOT_INSTALLED;
    if (!id.data || !slice_equal(id, jtree_get_bytes(request, "id")))
        return "it has been updated or reloaded meanwhile, so nothing is changed";
    return update_switch(i, jtree_get_bool(request, "approve"));
}
