#include "portal/pages/own-tools.h"

#include "lib/auth/switches.h"
#include "lib/html/page.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/http/list-page.h"
#include "portal/pages/overview.h"
#include "portal/publish/publish.h"
#include "portal/store/switched-off.h"

#define MATCHES_SHOWN_MAX 5
#define SERVERS_PER_PAGE 100
#define TOOLS_PER_PAGE 100

static char *const tool_keys[] = {"name", "description", NULL};

static json_object *tools_of(json_object *server) {
    return jtree_member(server, "tools", json_type_array);
}

static int rank_of(json_object *server) {
    if (jtree_get_bool(server, "isOff"))
        return 2;
    return !jtree_get_bool(server, "isLacking") && !*jtree_get_string(server, "refusal") &&
           !*jtree_get_string(server, "lackingScope");
}

static int compare_servers(const void *first, const void *second) {
    json_object *a = *(json_object *const *)first, *b = *(json_object *const *)second;

    return rank_of(a) - rank_of(b)
               ?: strcasecmp(jtree_get_string(a, "name"), jtree_get_string(b, "name"));
}

/* Returns true if the search finds the server or some of its tools. */
static bool add_matches(const PortalRequest *req, json_object *server) {
    json_object *found = list_page_search(req, tools_of(server), tool_keys),
                *shown = jtree_add_array(server, "matches"),
                *itself = scratch_json(json_object_new_array());

    JTREE_FOREACH(tool, found)
        if (tool_i < MATCHES_SHOWN_MAX)
            jtree_append(shown, json_object_get(tool));
    jtree_put_int(server, "matchCount", (int64_t)jtree_length(found));
    jtree_append(itself, json_object_get(server));
    return jtree_length(found) + jtree_length(list_page_search(req, itself, tool_keys)) > 0;
}

void own_servers_show(PortalRequest *req) {
    bool searches = *portal_request_query(req, "q");
    json_object *all = overview_list(req, searches), *shown = scratch_json(json_object_new_array());
    int64_t n_tools = 0, n_on = 0;
    bool are_all_audited = true;

    json_object_array_sort(all, compare_servers);
    JTREE_FOREACH(server, all) {
        n_tools += jtree_get_int(server, "toolCount");
        n_on += jtree_get_int(server, "onCount");
        are_all_audited &= jtree_get_bool(server, "isAudited");
        if (!searches || add_matches(req, server))
            jtree_append(shown, json_object_get(server));
    }
    jtree_put_int(req->data, "allTools", n_tools);
    jtree_put_int(req->data, "allOn", n_on);
    jtree_put_bool(req->data, "areAllAudited", are_all_audited);
    jtree_put_bool(req->data, "hasServers", jtree_length(all) > 0);
    jtree_share(req->data, "servers",
                list_page_show(req, shown,
                               &(ListPage){NULL, NULL, "A server or a tool", SERVERS_PER_PAGE}));
    page_put_url(req->data, portal_settings_main_url());
    portal_request_page(req, 200, "own-servers", "Your tools");
}

static json_object *find_server(PortalRequest *req, bool with_descriptions) {
    json_object *server =
        overview_find(req, NULL, portal_request_query(req, "name"), with_descriptions);

    if (!server && jtree_get_bool(req->data, "isIncomplete"))
        portal_request_refuse(req, 503, "Not just now", "A pool does not answer.");
    else if (!server)
        portal_request_refuse(req, 404, "There is no such server",
                              "None of the servers that you may use has this name.");
    else if (req->is_post && jtree_get_bool(server, "isBroadcast"))
        portal_request_refuse(req, 400, "Nothing has been changed",
                              "Everyone gets the same from this server, so it has no switches.");
    return req->has_answered ? NULL : server;
}

static void apply(PortalRequest *req, json_object *wanted, const char *notice) {
    const char *fault = switched_off_change(browser_user(req), wanted);

    if (fault)
        portal_request_refuse(req, 400, "Nothing has been changed", "%s", fault);
    else
        form_finish(req, NULL, publish_logins(), notice);
}

static void switch_server(json_object *wanted, json_object *server, bool is_off) {
    jtree_put_bool(jtree_add_object(wanted, jtree_get_string(server, "name")), WHOLE_SERVER,
                   is_off);
}

void own_server_switch(PortalRequest *req) {
    json_object *server = find_server(req, false), *wanted = scratch_object();
    bool is_off = strcmp(portal_request_field(req, "to"), "off") == 0;

    if (!server)
        return;
    switch_server(wanted, server, is_off);
    apply(req, wanted,
          scratch_printf("%s is switched %s for you.", jtree_get_string(server, "name"),
                         is_off ? "off" : "on"));
}

/* Servers that are gone, or closed to the person, have no page but would count against the limit.
 */
static void clear_others(json_object *wanted, json_object *all_off) {
    json_object_object_foreach(all_off, server, off) {
        json_object *cleared =
            json_object_object_get(wanted, server) ? NULL : jtree_add_object(wanted, server);

        json_object_object_foreach(off, tool, value) if (cleared && value)
            jtree_put_bool(cleared, tool, false);
    }
}

void own_servers_switch(PortalRequest *req) {
    bool is_off = strcmp(portal_request_field(req, "to"), "off") == 0;
    json_object *wanted = scratch_object();

    JTREE_FOREACH(server, overview_list(req, false))
        if (!jtree_get_bool(server, "isBroadcast"))
            switch_server(wanted, server, is_off);

    const char *notice = scratch_printf("Servers that are now switched %s for you: %d.",
                                        is_off ? "off" : "on", json_object_object_length(wanted));
    if (!jtree_get_bool(req->data, "isIncomplete"))
        clear_others(wanted, switched_off_list(browser_user(req)));
    apply(req, wanted, notice);
}

static const char *tag_of(json_object *tool) {
    return scratch_printf("%s", tool_tag_of(jtree_get_bytes(tool, "ownName")).text);
}

void own_tools_show(PortalRequest *req) {
    json_object *server = find_server(req, true);

    if (!server)
        return;

    json_object *tools =
        list_page_show(req, tools_of(server),
                       &(ListPage){NULL, tool_keys, "A tool of this server", TOOLS_PER_PAGE});
    JTREE_FOREACH(tool, tools)
        jtree_put_string(tool, "tag", tag_of(tool));
    jtree_share(server, "tools", tools);
    jtree_share(req->data, "server", server);
    portal_request_page(req, 200, "own-tools",
                        scratch_printf("Your tools of %s", jtree_get_string(server, "name")));
}

/* The form says how each box was, so that an old tab changes only the ones that were clicked. */
void own_tools_switch(PortalRequest *req) {
    bool searches = *portal_request_query(req, "q");
    json_object *server = find_server(req, searches), *by_server = scratch_object();
    const char *all = portal_request_field(req, "all");
    size_t n_on = 0;

    if (!server)
        return;

    json_object *wanted = jtree_add_object(by_server, jtree_get_string(server, "name")),
                *off = jtree_member(switched_off_list(browser_user(req)),
                                    jtree_get_string(server, "name"), json_type_object);
    /* Those that the server no longer has are switched on too. */
    if (off && !searches && strcmp(all, "on") == 0) {
        json_object_object_foreach(off, name, value) if (*name && value)
            jtree_put_bool(wanted, name, false);
    }
    JTREE_FOREACH(tool, list_page_search(req, tools_of(server), tool_keys))
        jtree_put_bool(tool, "isFound", true);
    JTREE_FOREACH(tool, tools_of(server)) {
        const char *name = jtree_get_string(tool, "ownName"), *tag = tag_of(tool),
                   *was = portal_request_field(req, scratch_printf("was.%s", tag)),
                   *is = *all                                                       ? all
                         : *portal_request_field(req, scratch_printf("on.%s", tag)) ? "on"
                                                                                    : "off";
        bool changes = *name && jtree_get_bool(tool, "isFound") &&
                       (*all || (*was && strcmp(was, is) != 0)),
             is_off = changes ? strcmp(is, "off") == 0 : jtree_get_bool(tool, "isOff");

        if (changes)
            jtree_put_bool(wanted, name, is_off);
        n_on += !is_off && !jtree_get_bool(tool, "isWithheld");
    }
    apply(req, by_server,
          scratch_printf("Saved: %zu of the %zu tools of %s %s on for you.", n_on,
                         jtree_length(tools_of(server)), jtree_get_string(server, "name"),
                         n_on == 1 ? "is" : "are"));
}
