#include "cli/reload/plan.h"

#include "cli/check/data-check.h"
#include "cli/check/network-check.h"
#include "cli/common/portal-settings.h"
#include "cli/common/send-config.h"

void reload_warn(RelayConfig *relay, const char *state) {
    relay->report.hide_warnings = false;
    data_check(relay, state);
    network_check(relay);
}

static bool uses_pins(const PoolConfig *pool) {
    for (size_t i = 0; pool && i < pool->n_servers; i++)
        if (pool->servers[i].pin)
            return true;
    return false;
}

/* An installed pool can open neither its approved tools nor the directory of telemetry's socket. */
bool reload_send_to_pool(const ReloadHost *h, const char *name, const char *path, bool checked) {
    const RelayConfig *relay = h->relay;

    if (relay->installed)
        flush_call_records(h->runtime, name, true);
    return send_pool_config(
        &(PoolReload){h->runtime, name, path, checked, relay->n_pools > 1, relay->has_auth,
                      relay->installed && uses_pins(relay_config_find_pool(relay, name))});
}

/* The tokens go first, so that they are valid from the moment authentication is turned on. */
bool reload_send_to_front(const ReloadHost *h, bool checked) {
    bool has_tokens = send_tokens(h->runtime, h->token_file);

    return send_front_config(h->runtime, h->front_file, checked) && has_tokens;
}

/* The front comes last, so that it routes to nothing that is not ready. */
bool reload_apply(const ReloadHost *h) {
    const RelayConfig *relay = h->relay;
    bool ok = h->ops->prepare(h);
    ReloadStep step;

    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++) {
        step = h->ops->prepare_pool(h, pool);
        ok &= step == RELOAD_SEND ? reload_send_to_pool(h, pool->name, pool->path, true)
                                  : step == RELOAD_DONE;
    }
    ok &= h->ops->sync_pools(h);

    step = h->ops->prepare_telemetry(h, relay_config_shares_database(relay));
    ok &= step == RELOAD_SEND ? send_telemetry_settings(h->runtime, relay->telemetry)
                              : step == RELOAD_DONE;

    step = h->ops->prepare_portal(h, reload_wants_portal(relay));
    ok &= step == RELOAD_SEND ? send_portal_settings(relay, h->runtime) : step == RELOAD_DONE;

    step = h->ops->prepare_front(h);
    return (step == RELOAD_SEND ? reload_send_to_front(h, true) : step == RELOAD_DONE) && ok;
}
