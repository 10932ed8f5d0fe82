#include "pool/daemon/package-commands.h"

#include "pool/daemon/configure.h"

const char *install_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    const PoolDaemon *d = daemon;
    const ServerConfig *wanted;

    if (!d->installations)
        return RELAY_STOPPING;
    if (!pool_read_request(d, request, MISSING_IS_FINE, &config) ||
        !(wanted = pool_config_find(&config, jtree_get_string(request, "server"))))
        return "it cannot use the file";
    return server_config_is_installed(wanted)
               ? installations_prepare(d->installations, wanted, request, reply)
               : NULL;
}

const char *package_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call) {
    Installations *all = ((PoolDaemon *)daemon)->installations;
    Slice action = jtree_get_bytes(request, "action");

    if (!all)
        return RELAY_STOPPING;
    if (slice_is(action, "update"))
        return installations_update(all, request, reply);
    if (slice_is(action, "switch"))
        return installations_switch(all, request);
    if (slice_is(action, "adopt"))
        return installations_adopt(all, request, reply);
    return slice_is(action, "uninstall") ? installations_uninstall(all, request, reply)
                                         : "it does not know this action";
}
