#include "cli/commands/portal-request.h"

#include <inttypes.h>

#include "cli/common/relay-config.h"
#include "cli/common/text-table.h"
#include "lib/base/path.h"

#define PORTAL_TIMEOUT (60 * SECOND)

bool portal_command(const Instance *instance, const Arguments *a, const char *command,
                    json_object *request, json_object *out) {
    AUTO_BUFFER Buffer action = {0};
    AUTO_FREE char *socket =
        path_join(instance->runtime, CONTROL_DIR "/" PORTAL_NAME SOCKET_SUFFIX);

    if (!socket || access(socket, F_OK) < 0) {
        log_error("the portal is off: set \"auth\": {\"portal\": {}} in the relay's settings, and "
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

/* Finds the relay that runs with this very configuration, so that no other's tokens are revoked. */
static bool find_by_config(const char *config, Instance *instance) {
    AUTO_FREE char *path = realpath(config, NULL), *installed = realpath(PKGSYSCONFDIR, NULL);

    if (path && installed && strcmp(path, installed) == 0 && access(RUNTIME_DIR, F_OK) == 0)
        *instance = (Instance){strdup(RUNTIME_DIR), true};
    else if (path)
        instance->runtime = instance_find_run_with("config", path);
    if (!instance->runtime)
        log_error(
            "no relay is running with %s, so its portal's apps and personal tokens are not revoked",
            config);
    return instance->runtime;
}

bool portal_revoke(const Arguments *a, const char *user, const char *config, json_object *out) {
    AUTO_JTREE json_object *request = control_request("people"), *run = NULL;
    CLEANUP(relay_config_clear) RelayConfig relay = {0};
    CLEANUP(instance_clear) Instance instance = {0};

    if (!config && (!instance_find(a, &instance) || !(run = instance_describe_run(&instance))))
        return false;
    relay_config_load_quietly(&relay, config ?: jtree_get_bytes(run, "config").data);
    if (!relay.front.auth.has_portal)
        return true;
    if (config &&
        !(a->listen || a->state ? instance_find(a, &instance) : find_by_config(config, &instance)))
        return false;
    jtree_put_bytes(request, "user", slice_of(user));
    jtree_put_bool(request, "all", !user);
    if (!portal_command(&instance, a, "token", request, out))
        return false;
    if (!a->json)
        print_escaped("revoked %" PRId64 " apps and personal tokens of the portal's, and %s",
                      jtree_get_int(out, "grants"),
                      !user ? "all sign-ins and invitations" : "that person's sign-ins");
    return true;
}
