#include "pool/daemon/configure.h"

#include "lib/base/strv.h"
#include "lib/config/pool-source.h"
#include "lib/config/settings.h"
#include "pool/daemon/portal-commands.h"
#include "pool/service/prefetch.h"
#include <errno.h>
#include <fcntl.h>

bool pool_read_request(const PoolDaemon *d, json_object *request, MissingPolicy missing,
                       PoolConfig *config) {
    CLEANUP(document_clear) Document document = {0};
    Report report = {.hide_warnings = jtree_get_bool(request, "checked"),
                     .is_for_start = !d->configured};
    PoolOptions options = *d->options;

    options.missing = missing;
    options.has_auth = jtree_get_bool(request, "hasLogin");
    if (pool_source_take(&document, request, &report))
        pool_config_read(&document, &options, config);
    return report.n_errors == 0;
}

static void remove_others(const PoolDaemon *d, const PoolConfig *config) {
    for (Service *s = NULL; (s = services_next(d->services, s));) {
        Server *server = service_server(s);

        if (server->unlisted || pool_config_find(config, server->config.name))
            continue;
        server_log(server, LOG_INFO, " is removed");
        service_unlist(s);
        service_retire(s, "Connection closed: the server was removed");
    }
}

static int add(const PoolDaemon *d, ServerConfig *wanted) {
    Service *service;
    int r = service_new(d->services, wanted, true, &service);

    if (r == 0)
        service_restore_status(service);
    if (r == 0 && d->configured)
        server_log(service_server(service), LOG_INFO, " is added");
    return r;
}

static int update(Service *service, ServerConfig *wanted) {
    Server *server = service_server(service);
    const AccessConfig *access = &server->config.access;
    bool same_process = server_config_same_process(&server->config, wanted);
    bool same_keys = server_config_same_keys(&server->config, wanted);
    bool same_users = access->only_allowed == wanted->access.only_allowed &&
                      strv_equal(access->allow, wanted->access.allow);
    bool same_names = server->config.pin == wanted->pin &&
                      !server->config.max_result_size == !wanted->max_result_size &&
                      slice_equal(slice_of(strv_env_get(server->config.digests, SLICE("rename"))),
                                  slice_of(strv_env_get(wanted->digests, SLICE("rename"))));
    AUTO_BUFFER Buffer changed = {0};
    CLEANUP(access_config_clear) AccessConfig old = *access;

    settings_write_changed(&changed, server->config.digests, wanted->digests);
    server->config.access = (AccessConfig){0};

    int r = service_configure(service, wanted);
    if (changed.size > 0)
        server_log(server, LOG_INFO, " has other settings: %s", buffer_string(&changed));
    if (changed.size > 0 || old.n_users > 0 || name_rules_restrict(&old.tools) ||
        access_restricts_beyond_tools(&old))
        service_notify_changed_policy(service, &old, same_names ? 0 : LIST_BIT(LIST_TOOLS));

    if (!same_users)
        service_end_disallowed(service);
    if (!same_keys)
        service_renew_keys(service);
    if (!same_process) {
        server_log(server, LOG_INFO, " has changed: its processes stop as their calls finish");
        service_retire_settings(service);
    } else if (!same_keys) {
        server_log(server, LOG_INFO, " has another key, which its processes use from now on");
        service_reset_starts(service);
    }
    return r;
}

static void open_pins(PoolDaemon *d, const PoolConfig *config) {
    for (size_t i = 0; d->paths.pins && i < config->n_servers; i++)
        if (config->servers[i].pin) {
            int fd = open(d->paths.pins, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

            pin_store_open(&d->pins, fd < 0 ? -errno : fd);
            return;
        }
}

int pool_configure(PoolDaemon *d, PoolConfig *config) {
    int r = 0;

    d->pool.prefetches_lists = config->n_servers > 1 || d->paths.has_neighbours;
    strv_clear(&d->refused_entries);
    d->refused_entries = TAKE_PTR(config->refused_entries);
    open_pins(d, config);

    remove_others(d, config);
    for (size_t i = 0; i < config->n_servers && r >= 0; i++) {
        ServerConfig *wanted = &config->servers[i];
        Service *service = services_find(d->services, slice_of(wanted->name));

        r = service ? update(service, wanted) : add(d, wanted);
    }

    if (d->installations)
        r = installations_configure(d->installations) ?: r;
    session_registry_set_replay_size(d->sessions, config->replay_size);
    if (!d->configured && r >= 0)
        services_load_sessions(d->services);
    credential_sync_note_configuration(d);
    d->configured = true;
    launcher_set_limits(d->launcher, config->max_processes, config->max_starts, config->n_servers);
    services_collect(d->services);
    for (Service *s = NULL; (s = services_next(d->services, s));)
        prefetch_if_new(s);
    front_links_send_hello(&d->fronts);
    return r;
}
