#include "portal/pages/admin-tools.h"

#include <ctype.h>

#include "lib/base/log.h"
#include "lib/mcp/tool-difference.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/http/list-page.h"
#include "portal/publish/pools.h"
#include "portal/publish/survey.h"

#define TOOLS_PER_PAGE 20

/* Outside ASCII, a whole character counts as a word, since many scripts have no spaces. */
static bool splits_word(Slice text, size_t at) {
    return at > 0 && at < text.size &&
           ((text.data[at] & 0xc0) == 0x80 ||
            (isalnum((unsigned char)text.data[at - 1]) && isalnum((unsigned char)text.data[at])));
}

static void put_parts(json_object *difference, const char *key, Slice text, size_t head,
                      size_t tail) {
    json_object *parts = text.data ? jtree_add_object(difference, key) : NULL;

    jtree_put_bytes(parts, "head", slice_head(text, head));
    jtree_put_bytes(parts, "changed", slice_skip(slice_head(text, text.size - tail), head));
    jtree_put_bytes(parts, "tail", slice_skip(text, text.size - tail));
}

/* Marks the words from the first that differs to the last. */
static void mark_change(json_object *difference) {
    Slice was = jtree_get_bytes(difference, "was"), is = jtree_get_bytes(difference, "is");
    size_t head = 0, tail = 0, shorter = MIN(was.size, is.size);

    while (head < shorter && was.data[head] == is.data[head])
        head++;
    while (splits_word(was, head) || splits_word(is, head))
        head--;
    while (head + tail < shorter && was.data[was.size - tail - 1] == is.data[is.size - tail - 1])
        tail++;
    while (splits_word(was, was.size - tail) || splits_word(is, is.size - tail))
        tail--;
    put_parts(difference, "old", was, was.data && is.data ? head : was.size, tail);
    put_parts(difference, "new", is, was.data && is.data ? head : is.size, tail);
}

static json_object *ask_for_withheld(const char *pool, const char *server) {
    json_object *request = pool_request("withheld");

    jtree_put_string(request, "server", server);
    return jtree_member(pool_ask(pool, request), "withheld", json_type_array);
}

static void add_withheld(json_object *all, const char *pool, const char *server) {
    JTREE_FOREACH(tool, ask_for_withheld(pool, server)) {
        jtree_put_string(tool, "pool", pool);
        jtree_put_string(tool, "server", server);
        jtree_append(all, json_object_get(tool));
    }
}

void admin_tools_show(PortalRequest *req) {
    json_object *all = scratch_json(json_object_new_array()), *survey = survey_take(false);
    const char *wanted = portal_request_query(req, "server");

    JTREE_FOREACH(server, jtree_member(survey, "servers", json_type_array))
        if (jtree_get_int(server, "withheldTools") > 0 &&
            (!*wanted || strcmp(wanted, jtree_get_string(server, "name")) == 0))
            add_withheld(all, jtree_get_string(server, "pool"), jtree_get_string(server, "name"));

    json_object *shown = list_page_show(req, all,
                                        &(ListPage){NULL, (char *[]){"name", "server", NULL},
                                                    "A tool or a server", TOOLS_PER_PAGE});
    JTREE_FOREACH(tool, shown) {
        json_object *differences = jtree_add_array(tool, "difference");

        jtree_put_string(tool, "hash", scratch_hash(jtree_get_string(tool, "definition")));
        tool_difference_find(jtree_get_bytes(tool, "approved"), jtree_get_bytes(tool, "definition"),
                             differences);
        JTREE_FOREACH(difference, differences)
            mark_change(difference);
    }
    jtree_share(req->data, "withheld", shown);
    jtree_put_bool(req->data, "hasAny", jtree_length(all) > 0);
    jtree_put_string(req->data, "wanted", wanted);
    jtree_put_bool(req->data, "isIncomplete", jtree_get_bool(survey, "isIncomplete"));
    portal_request_page(req, 200, "admin-tools", "Withheld tools");
}

static const char *find_shown(json_object *withheld, const char *hash) {
    const char *name = NULL;

    JTREE_FOREACH(tool, withheld)
        if (strcmp(scratch_hash(jtree_get_string(tool, "definition")), hash) == 0)
            name = jtree_get_string(tool, "name");
    return name;
}

void admin_tools_approve(PortalRequest *req) {
    const char *pool = portal_request_field(req, "pool"),
               *server = portal_request_field(req, "server");
    const char *tool = pools_have(pool) ? find_shown(ask_for_withheld(pool, server),
                                                     portal_request_field(req, "hash"))
                                        : NULL;
    json_object *request = pool_request("approve");

    jtree_put_string(request, "server", server);
    jtree_put_string(request, "tool", tool);
    jtree_put_string(request, "hash", portal_request_field(req, "hash"));

    const char *failure =
        tool ? jtree_get_string(pool_ask(pool, request), "error")
             : "it has changed again since you saw it, or has been approved already";
    if (*failure) {
        portal_request_refuse(req, 409, "The tool is not approved", "It is not, since %s.",
                              failure);
        return;
    }
    log_info("%s has approved the tool \"%s\" of server \"%s\"", browser_user(req), tool, server);
    form_finish(req, NULL, true, scratch_printf("The tool %s of %s is approved.", tool, server));
}
