/* mcp-relay adopt. */
#include "base/log.h"
#include "cli/instance.h"
#include "cli/progress.h"
#include "cli/table.h"

bool command_adopt(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    const char *server = a->operand, *user = a->more[0];
    AUTO_FREE char *pool =
        instance_find(a, &instance) ? instance_find_pool_of(&instance, server) : NULL;
    AUTO_JSON json_object *identity = pool ? instance_identify(&instance, user, SLICE_NONE) : NULL;

    if (!identity)
        return false;
    /* Files that go to a mistyped name would wait for whoever gets that. */
    if (*json_get_string(identity, "unknown")) {
        log_error("the user \"%s\" is unknown: %s", user, json_get_string(identity, "unknown"));
        return false;
    }

    AUTO_JSON json_object *request = package_request("adopt", server);
    ControlTarget target = instance_target(&instance, pool);
    json_put_bytes(request, "user", json_get_bytes(identity, "user"));
    json_put_bytes(request, "claims", json_get_bytes(identity, "claims"));

    AUTO_JSON json_object *reply = progress_await(&target, request);
    if (!reply_is_good(reply))
        return false;
    json_put_text(out, "server", slice_of(server));
    json_put_text(out, "user", json_get_bytes(identity, "user"));
    if (!a->json)
        print_escaped("what %s had stored in its shared cache is now %s's", server,
                      json_get_string(identity, "user"));
    return true;
}
