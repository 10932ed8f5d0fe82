#include "portal/pages/overview.h"

#include "portal/http/browser.h"
#include "portal/pages/markdown.h"
#include "portal/publish/pools.h"
#include "portal/store/people.h"
#include "portal/store/switched-off.h"

#define ABOUT_CHARACTERS 300

static void describe_tool(json_object *tool, json_object *off) {
    const char *own = jtree_get_string(tool, "ownName");

    jtree_put_bool(tool, "isOff", *own && jtree_get_bool(off, own));
    if (!jtree_get_bytes(tool, "description").data)
        return;

    const char *text = markdown_to_text(jtree_get_bytes(tool, "description"));
    jtree_put_string(tool, "description", text);
    jtree_put_string(tool, "about", text_shortened(text, ABOUT_CHARACTERS));
}

static void describe_server(json_object *server, json_object *off) {
    json_object *tools = jtree_member(server, "tools", json_type_array);
    Buffer url = {0};
    int64_t n_on = 0;

    buffer_printf(&url, "%s/", portal_settings.public_url);
    url_write_path(&url, jtree_get_bytes(server, "name"));
    url_write_path(&url, jtree_get_bytes(server, "path"));
    jtree_put_string(server, "ownUrl", scratch_take_buffer(&url));
    jtree_put_bool(server, "isPersonal",
                   portal_settings_find_server(jtree_get_string(server, "name")));
    jtree_put_bool(server, "isOff",
                   jtree_get_bool(off, WHOLE_SERVER) && !jtree_get_bool(server, "isBroadcast"));
    JTREE_FOREACH(tool, tools) {
        describe_tool(tool, off);
        n_on += !jtree_get_bool(tool, "isOff") && !jtree_get_bool(tool, "isWithheld");
    }
    jtree_put_int(server, "toolCount", (int64_t)jtree_length(tools));
    jtree_put_int(server, "onCount",
                  jtree_get_bool(server, "isOff") || jtree_get_bool(server, "isLacking") ? 0
                                                                                         : n_on);
}

static json_object *collect(PortalRequest *req, const char *only_pool, const char *only_server,
                            bool with_descriptions) {
    json_object *request = pool_request("overview"), *off = switched_off_list(browser_user(req)),
                *servers = scratch_json(json_object_new_array());

    jtree_put_string(request, "user", browser_user(req));
    jtree_put_string(request, "claims", person_claims(req->person));
    jtree_put_string(request, "server", only_server);
    jtree_put_bool(request, "withDescriptions", with_descriptions);
    JTREE_FOREACH(pool, pools_list(false)) {
        const char *name = json_object_get_string(pool);
        json_object *reply =
            !only_pool || strcmp(only_pool, name) == 0 ? pool_ask(name, request) : NULL;

        if (*jtree_get_string(reply, "error"))
            jtree_put_bool(req->data, "isIncomplete", true);
        JTREE_FOREACH(server, jtree_member(reply, "servers", json_type_array)) {
            describe_server(server,
                            jtree_member(off, jtree_get_string(server, "name"), json_type_object));
            jtree_append(servers, json_object_get(server));
        }
    }
    return servers;
}

json_object *overview_list(PortalRequest *req, bool with_descriptions) {
    return collect(req, NULL, NULL, with_descriptions);
}

json_object *overview_find(PortalRequest *req, const char *pool, const char *server,
                           bool with_descriptions) {
    return json_object_array_get_idx(collect(req, pool, server, with_descriptions), 0);
}
