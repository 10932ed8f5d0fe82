#include "portal/store/settings.h"

#include "lib/contract/portal.h"
#include "lib/db/schemas.h"

PortalSettings portal_settings;

static json_object *servers_by_name;

bool portal_settings_set(json_object *all) {
    Url public;

    if (!url_parse(jtree_get_bytes(all, "publicUrl"), &public))
        return false;
    jtree_unref(&portal_settings.all);
    portal_settings.all = json_object_get(all);
    portal_settings.generation = clock_now();
    portal_settings.public_url = jtree_get_string(all, "publicUrl");
    portal_settings.public = public;
    db_choose(&portal_schema, portal_settings.state, jtree_get_bytes(all, "database").data);
    portal_settings.oidc = jtree_member(all, "oidc", json_type_object);
    portal_settings.servers = jtree_member(all, "servers", json_type_array);
    jtree_unref(&servers_by_name);
    servers_by_name = json_object_new_object();
    JTREE_FOREACH(server, portal_settings.servers)
        jtree_share(servers_by_name, jtree_get_string(server, "name"), server);
    return true;
}

json_object *portal_settings_find_server(const char *name) {
    return jtree_member(servers_by_name, name, json_type_object);
}

json_object *portal_settings_find_added(const char *name) {
    return jtree_member(jtree_member(portal_settings.all, "added", json_type_object), name,
                        json_type_object);
}

const char *portal_settings_follow_link(const char *login) {
    return jtree_get_bytes(jtree_member(portal_settings.all, "links", json_type_object), login).data
               ?: login;
}

json_object *portal_settings_logins_of(const char *user) {
    json_object *links = jtree_member(portal_settings.all, "links", json_type_object),
                *logins = scratch_json(json_object_new_array());
    json_object_iter link;

    if (!links)
        return logins;
    json_object_object_foreachC(links, link) {
        if (strcmp(json_object_get_string(link.val), user) == 0)
            jtree_append(logins, json_object_new_string(link.key));
    }
    return logins;
}

const char *portal_settings_main_url(void) {
    return scratch_printf("%s%s", portal_settings.public_url,
                          jtree_get_string(portal_settings.all, "path"));
}

const char *portal_url_of(const char *path) {
    return scratch_printf("%s" PORTAL_PATH "%s", portal_settings.public_url, path);
}

const char *portal_path_of(const char *path) {
    return scratch_printf("%.*s" PORTAL_PATH "%s", SLICE_ARGS(portal_settings.public.path), path);
}
