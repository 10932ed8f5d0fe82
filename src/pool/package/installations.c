#include <errno.h>

#include "lib/http/url.h"
#include "pool/package/install-private.h"

static void installation_free(Installation *i) {
    update_free(&i->update);
    update_check_clear(i);
    installation_clear(i);
    list_remove(&i->node);
    free(i);
}

static int installation_new(Installations *all, Service *service, Installation **result) {
    Installation *i = malloc(sizeof *i);

    if (!i)
        return -ENOMEM;
    *i = (Installation){.all = all, .service = service};
    list_init(&i->node);
    list_append(&all->all, &i->node);

    int r = installation_init(i) ?: update_check_init(i);
    if (r < 0)
        installation_free(i);
    else
        *result = i;
    return r;
}

Installations *installations_new(Pool *pool, Launcher *launcher, Services *services) {
    Installations *all = malloc(sizeof *all);

    if (!all)
        return NULL;
    *all = (Installations){pool, services};
    install_jobs_init(&all->jobs, pool, launcher);
    list_init(&all->all);
    list_init(&all->requests);
    return all;
}

void installations_free(Installations **installations) {
    Installations *all = TAKE_PTR(*installations);

    if (!all)
        return;
    LIST_FOREACH(Installation, i, &all->all, node)
        installation_free(i);
    operator_jobs_clear(all);
    install_jobs_clear(&all->jobs);
    free(all);
}

static bool is_wanted(const Server *server) {
    const PoolDirs *roots = &server->pool->dirs;

    return !server->unlisted && server_config_is_installed(&server->config) && roots->data &&
           roots->cache;
}

int installations_configure(Installations *all) {
    int r = 0;

    LIST_FOREACH(Installation, i, &all->all, node)
        if (!is_wanted(server_of(i)))
            installation_free(i);
    for (Service *s = NULL; r == 0 && (s = services_next(all->services, s));) {
        const Server *server = service_server(s);
        Installation *i = installation_find(all, server->config.name);

        if (!is_wanted(server) || (!i && (r = installation_new(all, s, &i)) < 0))
            continue;

        InstallId before = server->package.current.id;
        backoff_reset(&i->backoff);
        installation_reconcile(i);
        /* What is known of other versions was relative to the previous package. */
        if (!server->package.is_ready ||
            strcmp(before.text, server->package.current.id.text) != 0) {
            update_free(&i->update);
            install_job_cancel(&i->update_check.job);
            *i->update_check.newer = *i->update_check.remark = '\0';
        }
        update_check_configure(i);
    }
    return r;
}

void installations_describe(const Installations *all, const Service *service, json_object *out) {
    const Server *server = service_server((Service *)service);
    const Installation *i = all ? installation_find(all, server->config.name) : NULL;
    json_object *package = i ? jtree_add_object(out, "package") : NULL;
    AUTO_BUFFER Buffer name = {0};

    if (!package)
        return;
    if (i->job || (i->retry.set && !i->failure))
        jtree_put_text(package, "installing",
                       slice_of(i->job ? install_job_progress(i->job) : "finishing"));
    if (!server->package.is_ready) {
        const char *written = server->config.package.package;

        /* A URL's query may hold a token. */
        url_write_without_userinfo(&name, (Slice){written, strcspn(written, "?")});
        jtree_put_text(package, "name", buffer_slice(&name));
        return;
    }
    jtree_put_text(package, "name", jtree_get_bytes(i->current, "name"));
    jtree_put_text(package, "version", jtree_get_bytes(i->current, "version"));
    if (record_is_of_entry(lock_record(i->lock, "previous"), &server->config))
        jtree_put_text(package, "previous",
                       jtree_get_bytes(lock_record(i->lock, "previous"), "version"));
    if (*i->update_check.newer)
        jtree_put_text(package, "newer", slice_of(i->update_check.newer));
    if (*i->update_check.newer && *i->update_check.remark)
        jtree_put_text(package, "notTaken", slice_of(i->update_check.remark));
    if (access_needs_caller(&server->config.access))
        jtree_put_bool(package, "probed", !installation_is_unprobed(i));
    if (!server->config.auto_update && server->config.package.is_named)
        jtree_put_bytes(package, "fixedAt",
                        slice_of(package_spec_exact_version(&server->config.package)));
}
