#include "cli/portal-plan.h"

#include <errno.h>

#include "control/control.h"
#include "protocol/http/url.h"

#define PUBLISH_TIME (60 * SECOND)

/* That of the URL which serves the most. */
static void write_path(Buffer *out, const Setup *setup) {
    const ServerConfig *sole = setup_sole_server(setup);
    bool has_hub = setup_count_servers(setup) != 1 && !setup_has_server(setup, HUB_OF_ALL);

    if (has_hub && (sole || setup->front.default_server || setup_count_servers(setup) == 0))
        buffer_printf(out, "/" HUB_OF_ALL);
    url_write_path(out, slice_of(sole && !has_hub ? sole->paths[ENDPOINT_MCP] : "/mcp"));
}

static void add_pool(json_object *plan, const Setup *setup, const PoolConfig *pool) {
    json_append(json_member(plan, "pools", json_type_array), json_object_new_string(pool->name));
    for (size_t i = 0; i < pool->n_servers; i++) {
        const ServerConfig *s = &pool->servers[i];
        json_object *server = NULL;

        if (!s->personal || !setup_serves(setup, s) ||
            json_object_deep_copy(s->personal, &server, NULL) < 0)
            continue;
        json_put_bytes(server, "name", slice_of(s->name));
        json_put_bytes(server, "pool", slice_of(pool->name));
        json_append(json_member(plan, "servers", json_type_array), server);
    }
}

static bool has_skipped_entries(const Setup *setup) {
    for (size_t i = 0; i < setup->n_pools; i++)
        if (setup->pools[i].n_entries > setup->pools[i].n_servers)
            return true;
    return false;
}

json_object *portal_plan_make(const Setup *setup) {
    AUTO_BUFFER Buffer path = {0};
    json_object *plan = NULL;

    json_object_deep_copy(setup->portal, &plan, NULL);
    write_path(&path, setup);
    json_put_bytes(plan, "publicUrl", slice_of(setup->front.public_url));
    json_put_bytes(plan, "path", buffer_slice(&path));

    json_object *links = json_add_object(plan, "links");
    for (char **link = setup->front.auth.links; link && *link; link += 2)
        json_put_bytes(links, link[0], slice_of(link[1]));
    /* Then a server that it does not name is really not there. */
    json_put_bool(plan, "isComplete", setup->report.n_errors == 0 && !has_skipped_entries(setup));
    json_add_array(plan, "pools");
    json_add_array(plan, "servers");
    for (size_t i = 0; i < setup->n_pools; i++)
        add_pool(plan, setup, &setup->pools[i]);
    return plan;
}

void portal_plan_await(const char *runtime) {
    AUTO_JSON json_object *request = control_request("people"), *reply = NULL;

    json_put_bytes(request, "action", SLICE("publish"));

    int r =
        control_ask(&(ControlTarget){runtime, CONTROL_FOLDER, PORTAL_NAME, .timeout = PUBLISH_TIME},
                    request, &reply);
    const char *fault = r == -ETIMEDOUT ? strerror(-r) : json_get_string(reply, "error");
    if (*fault)
        log_warning("the portal has yet to pass on logins and credentials, and keeps trying: %s",
                    fault);
}

bool portal_plan_hand_over(const Setup *setup, const char *runtime) {
    AUTO_JSON json_object *request = control_request("reload");

    json_put(request, "plan", portal_plan_make(setup));

    AUTO_JSON json_object *reply =
        control_command(&(ControlTarget){runtime, CONTROL_FOLDER, .name = PORTAL_NAME}, request);
    return reply;
}
