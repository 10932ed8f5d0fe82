/* mcp-relay reload. A run does the work itself, since only it has its environment. */
#include "cli/commands/reload.h"

#include <errno.h>
#include <stdio.h>

#include "cli/check/data-check.h"
#include "cli/check/network-check.h"
#include "cli/common/instance.h"
#include "cli/common/pool-restart.h"
#include "cli/common/portal-settings.h"
#include "cli/common/relay-config.h"
#include "cli/common/send-config.h"
#include "cli/common/unit-drop-in.h"
#include "cli/common/units.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"

#define POOL_FILES PKGSYSCONFDIR "/pools"
#define PINS_DIR "/var/lib/mcp-relay-pins"
#define FRONT_FILE PKGSYSCONFDIR "/relay.json"

/* Gives each pool file its sockets, and stops the pools whose file is gone. */
static bool update_sockets(const Instance *instance) {
    AUTO_STRV char **wanted = NULL, **present = NULL;
    int r = path_list_dir(POOL_FILES, ".json", &wanted);
    bool ok = r == 0 && instance_list_pools(instance, &present);
    UnitName unit;

    if (r < 0)
        log_errno(r, POOL_FILES);
    for (char **name = present; name && *name; name++)
        if (!strv_contains(wanted, *name))
            ok &= unit_stop_pool(*name) && unit_drop_in_remove(*name);
    for (char **name = wanted; name && *name; name++)
        if (relay_config_check_pool_name(POOL_FILES, *name))
            ok &= unit_control("start", unit_of_pool(*name, "socket", &unit));
    return ok;
}

/* One with nothing to install, no spare to start and no lists to learn waits for its first request.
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

static bool wants_portal(const RelayConfig *relay) {
    return relay->portal && relay->front.public_url;
}

/* It runs for as long as it is on, since it refreshes people's tokens and supplies the pools. */
static bool start_or_stop_portal(const RelayConfig *relay) {
    if (wants_portal(relay))
        return unit_control("start", PORTAL_SOCKET_UNIT) && unit_start_soon(PORTAL_UNIT);
    return !unit_is_active(PORTAL_SOCKET_UNIT) ||
           (unit_control("stop", PORTAL_SOCKET_UNIT) && unit_control("stop", PORTAL_UNIT));
}

/* A mistake in a pool file costs only that pool's servers their pages. One in relay.json could let
 * people in. */
static bool reload_portal(const Instance *instance, bool is_quiet) {
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = true,
                         .report = {.hide_warnings = true, .hide_errors = is_quiet}};

    relay_config_load(&relay, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_FINE});
    if (relay.front_is_faulty || !wants_portal(&relay)) {
        if (!is_quiet)
            log_error("the portal is not configured; see 'mcp-relay check'");
        return false;
    }
    return send_portal_settings(&relay, instance->runtime);
}

/* With a bad relay.json it keeps what it has, since its usage may belong in another database. */
static bool reload_telemetry(const Instance *instance) {
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = true, .report.hide_warnings = true};

    relay_config_load(&relay, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_FINE});
    return !relay.front_is_faulty && send_telemetry_settings(instance->runtime, relay.telemetry);
}

/* One bad file must not keep the other pools from starting. */
static bool start_service(const Instance *instance) {
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = true, .report.hide_warnings = true};

    relay_config_load(&relay, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_FINE});
    for (size_t i = 0; i < relay.n_pools; i++)
        unit_drop_in_update(&relay.pools[i]);

    bool ok = update_sockets(instance);
    if (wants_portal(&relay))
        start_or_stop_portal(&relay);
    start_pools_with_work(&relay);
    return ok;
}

static bool reload_front(const Instance *instance, bool checked) {
    return send_front_config(instance->runtime, FRONT_FILE, checked) &&
           send_tokens(instance->runtime, PKGSYSCONFDIR "/" TOKEN_FILE_NAME);
}

static bool uses_pins(const PoolConfig *pool) {
    for (size_t i = 0; pool && i < pool->n_servers; i++)
        if (pool->servers[i].pin)
            return true;
    return false;
}

static bool hand_to_pool(const Instance *instance, const RelayConfig *relay, const char *name,
                         bool checked) {
    AUTO_BUFFER Buffer path = {0};

    flush_call_records(instance->runtime, name, true);
    buffer_printf(&path, POOL_FILES "/%s.json", name);
    return relay_config_check_pool_name(POOL_FILES, name) &&
           send_pool_config(&(PoolReload){
               instance->runtime, name, buffer_string(&path), checked, relay->n_pools > 1,
               relay->has_auth, uses_pins(relay_config_find_pool(relay, name)) ? PINS_DIR : NULL});
}

/* The pool reports the mistakes of its own file, and those of the others are not its concern. */
static bool reload_pool(const Instance *instance, const char *name) {
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = true, .report = {.hide_warnings = true, .hide_errors = true}};

    relay_config_load(&relay, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_FINE});
    return hand_to_pool(instance, &relay, name, false);
}

/* What a unit allows is settled when it starts. Sessions outlast that. */
static bool update_pool(const Instance *instance, const RelayConfig *relay,
                        const PoolConfig *pool) {
    UnitName unit;
    bool was_current = unit_drop_in_is_current(pool);

    if (!unit_drop_in_update(pool))
        return false;
    if (!unit_is_active(unit_of_pool(pool->name, "service", &unit)))
        return true;
    if (was_current)
        return hand_to_pool(instance, relay, pool->name, true);
    log_info("pool %s is restarted, since its sandboxes need another unit", pool->name);
    return restart_pool(instance, pool->name);
}

/* A daemon that does not run will read its file when it is needed. */
static bool reload_everything(const Instance *instance) {
    CLEANUP(relay_config_clear) RelayConfig relay = {.installed = true};

    if (!unit_is_active(MAIN_UNIT)) {
        log_error("the service is stopped; 'systemctl start mcp-relay' starts it");
        return false;
    }
    relay_config_load(&relay, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_WARNING});
    if (relay.report.n_errors > 0) {
        log_error(RELOAD_REFUSED);
        return false;
    }

    data_check(&relay, NULL);
    network_check(&relay);

    bool ok = true;
    for (size_t i = 0; i < relay.n_pools; i++)
        ok &= update_pool(instance, &relay, &relay.pools[i]);
    ok &= update_sockets(instance);
    ok &= unit_control("start", TELEMETRY_SOCKET_UNIT) &&
          (unit_is_active(TELEMETRY_UNIT)
               ? send_telemetry_settings(instance->runtime, relay.telemetry)
               : !relay_config_shares_database(&relay) || unit_start_soon(TELEMETRY_UNIT));
    ok &= start_pools_with_work(&relay);
    ok &= start_or_stop_portal(&relay) &&
          (!wants_portal(&relay) || send_portal_settings(&relay, instance->runtime));
    return (!unit_is_active(FRONT_UNIT) || reload_front(instance, true)) && ok;
}

static bool reload_run(const Instance *instance) {
    AUTO_JTREE json_object *request = control_request("reload");
    ControlTarget target = instance_target(instance, RUN_NAME);

    target.timeout = 60 * SECOND;
    AUTO_JTREE json_object *reply = control_command(&target, request);
    return reply;
}

bool reload_instance(const Instance *instance) {
    if (!(instance->installed ? reload_everything(instance) : reload_run(instance)))
        return false;
    portal_await_publish(instance->runtime);
    data_check_credentials(instance);
    return true;
}

bool command_reload(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    if (!instance_find(arguments, &instance))
        return false;
    if (!instance.installed && (arguments->pool || arguments->front || arguments->portal ||
                                arguments->sockets || arguments->telemetry)) {
        log_error("--pool, --front, --portal, --telemetry and --sockets are for the installed "
                  "service; a run "
                  "reloads as a "
                  "whole");
        return false;
    }

    /* The units call these five. */
    if (arguments->sockets)
        return start_service(&instance);
    if (arguments->pool && unit_is_active(PORTAL_UNIT))
        reload_portal(&instance, true);
    if (arguments->pool)
        return reload_pool(&instance, arguments->pool);
    if (arguments->portal)
        return reload_portal(&instance, false);
    if (arguments->telemetry)
        return reload_telemetry(&instance);
    if (arguments->front)
        return reload_front(&instance, false);

    bool ok = reload_instance(&instance);
    if (ok && !arguments->json)
        puts("reloaded");
    return ok;
}
