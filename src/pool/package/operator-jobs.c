/* Jobs that an operator's command waits for, rather than a running server. */
#include <errno.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"
#include "pool/package/install-private.h"

typedef struct OperatorJob {
    List node;
    char *key; /* its action and its server */
    InstallJob *job;
    json_object *result;
} OperatorJob;

static void operator_job_free(OperatorJob *o) {
    install_job_cancel(&o->job);
    jtree_unref(&o->result);
    list_remove(&o->node);
    free(o->key);
    free(o);
}

void operator_jobs_clear(Installations *all) {
    LIST_FOREACH(OperatorJob, o, &all->requests, node)
        operator_job_free(o);
}

static void on_done(void *operator_job, json_object *result) {
    ((OperatorJob *)operator_job)->result = json_object_get(result);
}

static OperatorJob *find(const Installations *all, const char *key) {
    LIST_FOREACH(OperatorJob, o, &all->requests, node)
        if (strcmp(o->key, key) == 0)
            return o;
    return NULL;
}

/*
 * Takes ownership of `order`, and starts its job unless that is under way or done. `result` stays
 * NULL until the job has succeeded.
 */
static const char *follow(Installations *all, json_object *order, json_object *request,
                          json_object *reply, json_object **result) {
    AUTO_JTREE json_object *owned = order;
    AUTO_BUFFER Buffer key = {0};

    buffer_printf(&key, "%s %s", jtree_get_string(order, "action"),
                  jtree_get_string(order, "server"));

    OperatorJob *o = find(all, buffer_string(&key));
    if (o && jtree_get_bool(request, "begins") && !install_job_has_order(o->job, order))
        operator_job_free(TAKE_PTR(o));
    if (!o) {
        if (!(o = calloc(1, sizeof *o)))
            return strerror(ENOMEM);
        list_init(&o->node);
        list_append(&all->requests, &o->node);
        if (!(o->key = buffer_take(&key)) ||
            install_job_start(&all->jobs, TAKE_PTR(owned), on_done, o, &o->job) < 0) {
            operator_job_free(o);
            return strerror(ENOMEM);
        }
    }
    if (o->job)
        return reply_pending(reply, install_job_progress(o->job));

    const char *failure = reply_failure(reply, o->result);
    *result = failure ? NULL : TAKE_PTR(o->result);
    operator_job_free(o);
    return failure;
}

static json_object *choose_record(const Installations *all, const ServerConfig *config,
                                  int *error) {
    AUTO_JTREE json_object *lock = NULL;

    *error = lock_file_read(all->pool, config->name, &lock);
    return *error < 0 ? NULL : lock_choose_record(all->pool, config, lock);
}

void installations_find_prepared(const Installations *all, const ServerConfig *config,
                                 Package *package) {
    AUTO_JTREE json_object *record = choose_record(all, config, &(int){0});

    if (record_is_built(all->pool, config->name, record))
        *package = record_package(record);
}

static const char *await_installation(Installation *i, json_object *request, json_object *reply) {
    if (jtree_get_bool(request, "begins") && !i->job)
        installation_reconcile(i);
    if (*server_of(i)->package.failure)
        return reply_failure(reply, i->failure);
    return reply_pending(reply, i->job ? install_job_progress(i->job) : "finishing");
}

const char *installations_prepare(Installations *all, const ServerConfig *config,
                                  json_object *request, json_object *reply) {
    Installation *i = installation_find(all, config->name);
    int r;

    if (i && !server_of(i)->package.is_ready &&
        server_config_same_process(&server_of(i)->config, config))
        return await_installation(i, request, reply);

    AUTO_JTREE json_object *record = choose_record(all, config, &r), *result = NULL;
    if (r < 0)
        return r == -EBADMSG ? "its " DATA_LOCK " is damaged, or from a later release"
                             : strerror(-r);
    if (!record_is_built(all->pool, config->name, record)) {
        json_object *order = install_order_new(all->pool, config, "install");

        jtree_put(order, "record", json_object_get(record));

        const char *failure = follow(all, order, request, reply, &result);
        if (!result)
            return failure;
    }

    json_object *package = jtree_add_object(reply, "package"),
                *built = lock_record(result, "record") ?: record;
    jtree_put_bytes(package, "name", jtree_get_bytes(built, "name"));
    jtree_put_bytes(package, "version", jtree_get_bytes(built, "version"));
    if (jtree_get_bool(request, "probed") && jtree_put_bool(built, "probed", true))
        r = record_write_built(all->pool, config->name, built);
    return r < 0 ? strerror(-r) : NULL;
}

/* The server's command runs as written, so the whole cache becomes this user's. */
static const char *hand_cache_over(const Pool *pool, const char *server, const char *cache,
                                   const Digest *person) {
    AUTO_FREE char *above = data_path_of_person(pool->dirs.cache, server, person, NULL),
                   *own = above ? path_join(above, DATA_PACKAGE_CACHE) : NULL;
    AUTO_BUFFER Buffer aside = {0};
    int r = own ? path_make_dirs(above) : -ENOMEM;

    buffer_printf(&aside, "%s.replaced-%.8s", own ?: "", secret_make_id().text);
    if (r == 0 &&
        ((rename(own, buffer_string(&aside)) < 0 && errno != ENOENT) || rename(cache, own) < 0))
        r = -errno;
    return r < 0 ? strerror(-r) : NULL;
}

const char *installations_adopt(Installations *all, json_object *request, json_object *reply) {
    Service *service = services_find(all->services, jtree_get_bytes(request, "server"));
    const ServerConfig *config = service ? &service_server(service)->config : NULL;
    const PoolDirs *roots = &all->pool->dirs;
    AUTO_JTREE json_object *result = NULL;
    Credentials of_user = {0};
    const char *failure;

    if (!config || !config->has_auth || !server_config_has_user_dirs(config))
        return "its users have no folders of their own";
    credentials_finish(&of_user,
                       &(Caller){.user = jtree_get_bytes(request, "user"),
                                 .claims = jtree_get_bytes(request, "claims")},
                       true);

    AUTO_FREE char *from = data_path(roots->cache, config->name, DATA_PACKAGE_CACHE),
                   *to =
                       data_path_of_person(roots->data, config->name, &of_user.person, DATA_LAYERS);
    if (!from || !to)
        return strerror(ENOMEM);
    if (jtree_get_bool(request, "begins") && !path_is_dir(from))
        return "it has no cache that its users have shared";
    if (server_config_is_installed(config)) {
        json_object *order = install_order_new_bare(all->pool, config->name, "adopt"),
                    *move = jtree_add_object(jtree_add_array(order, "moves"), NULL);

        jtree_put_bytes(move, "from", slice_of(from));
        jtree_put_bytes(move, "to", slice_of(to));
        jtree_put_bool(order, "needsFiles", true);
        if ((failure = follow(all, order, request, reply, &result)) || !result)
            return failure;
        jtree_put_int(reply, "files", jtree_get_int(result, "files"));
        jtree_put_bool(reply, "hadFiles", jtree_get_bool(result, "hadFiles"));
    } else if ((failure = hand_cache_over(all->pool, config->name, from, &of_user.person)))
        return failure;
    service_retire_person(service, &of_user.person);
    return NULL;
}

const char *installations_uninstall(Installations *all, json_object *request, json_object *reply) {
    const char *name = jtree_get_string(request, "server");
    AUTO_JTREE json_object *result = NULL, *lock = NULL;
    AUTO_STRV char **in_use = NULL;

    if (installation_find(all, name))
        return "it still has that server";
    if (jtree_get_bool(request, "unlessLocked") &&
        (lock_file_read(all->pool, name, &lock) < 0 || lock_record(lock, "current")))
        return NULL;
    if (installations_list_in_use(all, name, &in_use) < 0 || in_use)
        return reply_pending(reply, "waiting for its last calls");
    lock_file_remove(all->pool, name);

    json_object *order = install_order_new_bare(all->pool, name, "sweep");
    jtree_add_array(order, "keep");
    return follow(all, order, request, reply, &result);
}
