#include "cli/common/portal-settings.h"

#include <errno.h>

#include "cli/common/added-pools.h"
#include "lib/control/control.h"
#include "lib/http/url.h"

#define PUBLISH_TIME (60 * SECOND)

/* Writes the path of the URL that serves the most servers. */
static void write_path(Buffer *out, const RelayConfig *relay) {
    const ServerConfig *sole = relay_config_sole_server(relay);
    bool has_hub =
        relay_config_count_servers(relay) != 1 && !relay_config_has_server(relay, HUB_OF_ALL);

    if (relay_config_defaults_to_hub(relay)) {
        buffer_printf(out, "/mcp");
        return;
    }
    if (has_hub && (sole || relay->front.default_server || relay_config_count_servers(relay) == 0))
        buffer_printf(out, "/" HUB_OF_ALL);
    url_write_path(out, slice_of(sole && !has_hub ? sole->paths[ENDPOINT_MCP] : "/mcp"));
}

static void add_pool(json_object *settings, const RelayConfig *relay, const PoolConfig *pool) {
    jtree_append(jtree_member(settings, "pools", json_type_array),
                 json_object_new_string(pool->name));
    for (size_t i = 0; i < pool->n_servers; i++) {
        const ServerConfig *s = &pool->servers[i];
        json_object *server = NULL;

        if (s->rules.has_asks)
            jtree_put_bool(settings, "hasApprovals", true);
        if (s->recording != RECORDS_NO_BODY)
            jtree_put_bool(settings, "hasRecord", true);
        if (!s->personal || !relay_config_serves(relay, s) ||
            json_object_deep_copy(s->personal, &server, NULL) < 0)
            continue;
        jtree_put_bytes(server, "name", slice_of(s->name));
        jtree_put_bytes(server, "pool", slice_of(pool->name));
        jtree_append(jtree_member(settings, "servers", json_type_array), server);
    }
}

static void add_added(json_object *all, const PoolConfig *pool) {
    const ServerConfig *s = added_pool_server(pool);
    json_object *out = s ? jtree_add_object(all, s->name) : NULL;

    if (!out)
        return;
    jtree_put_bytes(out, "name", slice_of(s->name));
    jtree_put_bytes(out, "pool", slice_of(pool->name));
    jtree_put_bytes(out, "addedBy", slice_of(s->added_by));
    jtree_put_bytes(out, "origin", slice_of(s->origin));
    jtree_put_strv(out, "allow", s->access.only_allowed ? s->access.allow : (char *[]){"*", NULL});
}

static bool has_skipped_entries(const RelayConfig *relay) {
    for (size_t i = 0; i < relay->n_pools; i++)
        if (relay->pools[i].n_entries > relay->pools[i].n_servers)
            return true;
    return false;
}

json_object *portal_settings_make(const RelayConfig *relay) {
    AUTO_BUFFER Buffer path = {0};
    json_object *settings = NULL;

    json_object_deep_copy(relay->portal, &settings, NULL);
    write_path(&path, relay);
    jtree_put_bytes(settings, "publicUrl", slice_of(relay->front.public_url));
    jtree_put_bytes(settings, "path", buffer_slice(&path));

    json_object *links = jtree_add_object(settings, "links");
    for (char **link = relay->front.auth.links; link && *link; link += 2)
        jtree_put_bytes(links, link[0], slice_of(link[1]));
    /* If true, a server that is missing from "servers" is really gone. */
    jtree_put_bool(settings, "isComplete",
                   relay->report.n_errors == 0 && !relay->left_out && !has_skipped_entries(relay));
    jtree_put_bool(settings, "hasRecord", relay->front.audit);
    jtree_add_array(settings, "pools");
    jtree_add_array(settings, "servers");
    jtree_put_strv(settings, "leftOut", relay->left_out);
    jtree_put_bytes(settings, "addRefusal", slice_of(relay_add_refusal(relay)));

    json_object *added = jtree_add_object(settings, "added");
    for (size_t i = 0; i < relay->n_pools; i++) {
        add_pool(settings, relay, &relay->pools[i]);
        add_added(added, &relay->pools[i]);
    }
    return settings;
}

void portal_await_publish(const char *runtime) {
    AUTO_JTREE json_object *request = control_request("people"), *reply = NULL;

    jtree_put_bytes(request, "action", SLICE("publish"));

    int r =
        control_ask(&(ControlTarget){runtime, CONTROL_DIR, PORTAL_NAME, .timeout = PUBLISH_TIME},
                    request, &reply);
    const char *fault = r == -ETIMEDOUT ? strerror(-r) : jtree_get_string(reply, "error");
    if (*fault)
        log_warning("the portal has yet to pass on logins and credentials, and keeps trying: %s",
                    fault);
}

bool send_portal_settings(const RelayConfig *relay, const char *runtime) {
    AUTO_JTREE json_object *request = control_request("reload");

    jtree_put(request, "plan", portal_settings_make(relay));

    AUTO_JTREE json_object *reply =
        control_command(&(ControlTarget){runtime, CONTROL_DIR, .name = PORTAL_NAME}, request);
    return reply;
}
