#include "cli/reload/service.h"

#include "cli/check/data-check.h"
#include "cli/common/added-pools.h"
#include "cli/common/portal-settings.h"
#include "cli/common/send-config.h"
#include "cli/common/unit-drop-in.h"
#include "cli/common/units.h"
#include "cli/reload/plan.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"

#define POOL_FILES PKGSYSCONFDIR "/pools"

/* Starts the sockets of each pool file, and stops the pools whose file is gone or left out. */
static bool update_sockets(const Instance *instance, const RelayConfig *relay) {
    AUTO_STRV char **wanted = NULL, **present = NULL;
    int r = path_list_dir(POOL_FILES, ".json", &wanted);
    bool ok = r == 0 && instance_list_pools(instance, &present);
    UnitName unit;

    if (r < 0)
        log_errno(r, POOL_FILES);
    for (char **name = relay->left_out; name && *name; name++)
        strv_remove(wanted, *name);
    for (char **name = present; name && *name; name++)
        if (!strv_contains(wanted, *name) && !unit_pool_is_held(*name))
            ok &= unit_stop_pool(*name) && unit_drop_in_remove(*name);
    for (char **name = wanted; name && *name; name++)
        if (relay_config_check_pool_name(POOL_FILES, *name))
            ok &= unit_control("start", unit_of_pool(*name, "socket", &unit));
    return ok;
}

/*
 * A pool with nothing to install, no spare to start and no lists to prefetch is left to start at
 * its first request.
 */
static bool start_pools_with_work(const RelayConfig *relay) {
    bool ok = true;

    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++) {
        bool has_work = false;

        for (size_t i = 0; i < pool->n_servers; i++)
            has_work |= pool->servers[i].warm > 0 ||
                        server_config_is_installed(&pool->servers[i]) ||
                        (pool->servers[i].lazy && relay_config_count_servers(relay) > 1);
        ok &= !has_work || unit_start_pool(pool->name);
    }
    return ok;
}

/* Unless somebody may add servers, the portal has no way to anything that runs as root. */
static bool update_additions(const RelayConfig *relay) {
    if (relay_lets_add(relay))
        return unit_control("start", ADDITIONS_SOCKET_UNIT);
    return !unit_is_active(ADDITIONS_SOCKET_UNIT) ||
           (unit_control("stop", ADDITIONS_SOCKET_UNIT) && unit_control("stop", ADDITIONS_UNIT));
}

static bool prepare(const ReloadHost *h) {
    bool has_telemetry = unit_control("start", TELEMETRY_SOCKET_UNIT);

    return update_additions(h->relay) && has_telemetry;
}

static ReloadStep prepare_pool(const ReloadHost *h, const PoolConfig *pool) {
    bool has_restarted;
    UnitName unit;

    if (!unit_drop_in_update(pool))
        return RELOAD_FAILED;
    if (!unit_is_active(unit_of_pool(pool->name, "service", &unit)))
        return RELOAD_DONE;
    if (!unit_drop_in_apply(pool, &has_restarted))
        return RELOAD_FAILED;
    return has_restarted ? RELOAD_DONE : RELOAD_SEND;
}

static bool sync_pools(const ReloadHost *h) {
    bool has_sockets = update_sockets(h->owner, h->relay);

    return start_pools_with_work(h->relay) && has_sockets;
}

static ReloadStep prepare_telemetry(const ReloadHost *h, bool must_run) {
    if (unit_is_active(TELEMETRY_UNIT))
        return RELOAD_SEND;
    return !must_run || unit_start_no_block(TELEMETRY_UNIT) ? RELOAD_DONE : RELOAD_FAILED;
}

/* The portal is not started on demand: it must refresh users' tokens and push them to the pools. */
static ReloadStep prepare_portal(const ReloadHost *h, bool is_wanted) {
    if (is_wanted)
        return unit_control("start", PORTAL_SOCKET_UNIT) && unit_start_no_block(PORTAL_UNIT)
                   ? RELOAD_SEND
                   : RELOAD_FAILED;
    return !unit_is_active(PORTAL_SOCKET_UNIT) ||
                   (unit_control("stop", PORTAL_SOCKET_UNIT) && unit_control("stop", PORTAL_UNIT))
               ? RELOAD_DONE
               : RELOAD_FAILED;
}

static ReloadStep prepare_front(const ReloadHost *h) {
    return unit_is_active(FRONT_UNIT) ? RELOAD_SEND : RELOAD_DONE;
}

static ReloadHost host_of(const Instance *instance, const RelayConfig *relay) {
    static const ReloadHostOps ops = {prepare,           prepare_pool,   sync_pools,
                                      prepare_telemetry, prepare_portal, prepare_front};

    return (ReloadHost){&ops,
                        (void *)instance,
                        relay,
                        instance->runtime,
                        PKGSYSCONFDIR "/relay.json",
                        PKGSYSCONFDIR "/" TOKEN_FILE_NAME};
}

/* For a unit that is starting. The whole configuration is validated elsewhere, by 'reload'. */
static void load_for_unit(RelayConfig *relay, bool hides_errors) {
    *relay = (RelayConfig){.installed = true,
                           .report = {.hide_warnings = true, .hide_errors = hides_errors}};
    relay_config_load(relay, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_FINE});
}

/* One bad file must not keep the other pools from starting. */
bool installed_start_all(const Instance *instance) {
    CLEANUP(relay_config_clear) RelayConfig relay;

    load_for_unit(&relay, false);
    for (size_t i = 0; i < relay.n_pools; i++)
        unit_drop_in_update(&relay.pools[i]);

    bool ok = update_sockets(instance, &relay);
    if (reload_wants_portal(&relay))
        prepare_portal(NULL, true);
    if (!relay.front_is_faulty)
        update_additions(&relay);
    start_pools_with_work(&relay);
    return ok;
}

/*
 * An error in a pool file only hides its servers from the portal, but one in relay.json could let
 * the wrong people in.
 */
static bool can_configure_portal(const RelayConfig *relay) {
    return !relay->front_is_faulty && reload_wants_portal(relay);
}

/* The pool reports the errors in its own file. Those in other files do not concern it. */
bool installed_configure_pool(const Instance *instance, const char *name) {
    CLEANUP(relay_config_clear) RelayConfig relay;
    AUTO_BUFFER Buffer path = {0};

    load_for_unit(&relay, true);
    ReloadHost host = host_of(instance, &relay);
    if (unit_is_active(PORTAL_UNIT) && can_configure_portal(&relay))
        send_portal_settings(&relay, instance->runtime);
    buffer_printf(&path, POOL_FILES "/%s.json", name);
    return relay_config_check_pool_name(POOL_FILES, name) &&
           reload_send_to_pool(&host, name, buffer_string(&path), false);
}

bool installed_configure_portal(const Instance *instance) {
    CLEANUP(relay_config_clear) RelayConfig relay;

    load_for_unit(&relay, false);
    if (!can_configure_portal(&relay))
        log_error("the portal is not configured; see 'mcp-relay check'");
    return can_configure_portal(&relay) && send_portal_settings(&relay, instance->runtime);
}

/* If relay.json is bad, telemetry keeps its settings: usage might go to the wrong database. */
bool installed_configure_telemetry(const Instance *instance) {
    CLEANUP(relay_config_clear) RelayConfig relay;

    load_for_unit(&relay, false);
    return !relay.front_is_faulty && send_telemetry_settings(instance->runtime, relay.telemetry);
}

bool installed_configure_front(const Instance *instance) {
    ReloadHost host = host_of(instance, NULL);

    return reload_send_to_front(&host, false);
}

static bool reload_service(const Instance *instance) {
    CLEANUP(relay_config_clear) RelayConfig relay = {.installed = true};
    ReloadHost host = host_of(instance, &relay);

    if (!unit_is_active(MAIN_UNIT)) {
        log_error("the service is stopped; 'systemctl start mcp-relay' starts it");
        return false;
    }
    relay_config_load(&relay, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_WARNING});
    if (relay.report.n_errors > 0) {
        log_error(RELOAD_REFUSED);
        return false;
    }
    reload_warn(&relay, NULL);
    return reload_apply(&host);
}

/* The run reloads itself, since only it has the right environment. */
static bool reload_run(const Instance *instance) {
    AUTO_JTREE json_object *request = control_request("reload");
    ControlTarget target = instance_target(instance, RUN_NAME);

    target.timeout = 60 * SECOND;
    AUTO_JTREE json_object *reply = control_command(&target, request);
    return reply;
}

bool reload_instance(const Instance *instance) {
    if (!(instance->installed ? reload_service(instance) : reload_run(instance)))
        return false;
    portal_await_publish(instance->runtime);
    data_check_credentials(instance);
    return true;
}
