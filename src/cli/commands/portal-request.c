#include "cli/commands/portal-request.h"

#include <inttypes.h>

#include "cli/common/directory.h"
#include "cli/common/relay-config.h"
#include "cli/common/text-table.h"

#define PORTAL_TIMEOUT (60 * SECOND)

bool portal_command(const Instance *instance, const Arguments *a, const char *command,
                    json_object *request, json_object *out) {
    AUTO_BUFFER Buffer action = {0};

    if (!instance_has_portal(instance)) {
        log_error("the portal is off: run 'mcp-relay setup', or set \"auth\": {\"portal\": {}} in "
                  "the relay's settings, and "
                  "run 'mcp-relay reload'");
        return false;
    }

    ControlTarget target = instance_target(instance, PORTAL_NAME);
    target.timeout = PORTAL_TIMEOUT;
    buffer_printf(&action, "%s %s", command, a->action);
    jtree_put_bytes(request, "action", buffer_slice(&action));

    AUTO_JTREE json_object *reply = control_command(&target, request);
    if (!reply)
        return false;
    if (*jtree_get_string(reply, "warning"))
        log_warning("%s", jtree_get_string(reply, "warning"));
    json_object_object_del(reply, "log");
    json_object_object_foreach(reply, key, value) jtree_put(out, key, json_object_get(value));
    return true;
}

/* Finds the relay that runs with this very configuration, so that no other's tokens are touched. */
static void find_by_config(const char *config, Instance *instance) {
    AUTO_FREE char *path = realpath(config, NULL), *installed = realpath(PKGSYSCONFDIR, NULL);

    if (path && installed && strcmp(path, installed) == 0 && access(RUNTIME_DIR, F_OK) == 0)
        *instance = (Instance){strdup(RUNTIME_DIR), true};
    else if (path)
        instance->runtime = instance_find_run_with("config", path);
}

bool portal_find_relay(const Arguments *a, const char *config, Instance *instance) {
    if (!config || a->listen || a->state)
        return instance_find(a, instance);
    find_by_config(config, instance);
    return true;
}

bool portal_revoke(const Arguments *a, const Instance *instance, const char *user,
                   const char *config, json_object *out) {
    AUTO_JTREE json_object *request = control_request("people"), *run = NULL;
    CLEANUP(relay_config_clear) RelayConfig relay = {0};
    bool has_changed = jtree_get_bool(out, "changed");

    if (!config && !(run = instance_describe_run(instance)))
        return false;
    relay_config_load_quietly(&relay, config ?: jtree_get_bytes(run, "config").data);
    if (!relay.front.auth.has_portal)
        return true;
    if (!instance->runtime) {
        log_error(
            "no relay is running with %s, so its portal's apps and personal tokens are not revoked",
            config);
        return false;
    }
    jtree_put_bytes(request, "user", slice_of(user));
    jtree_put_bool(request, "all", !user);
    if (!portal_command(instance, a, "token", request, out))
        return false;

    bool has_revoked = jtree_get_bool(out, "changed");
    jtree_put_bool(out, "changed", has_changed || has_revoked);
    if (!a->json && has_revoked)
        print_escaped("revoked %" PRId64 " apps and personal tokens of the portal's, and %s",
                      jtree_get_int(out, "grants"),
                      !user ? "all sign-ins and invitations" : "that person's sign-ins");
    return true;
}
