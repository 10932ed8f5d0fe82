#include "portal/pages/admin-people.h"

#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/db/db.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/http/list-page.h"
#include "portal/publish/publish.h"
#include "portal/store/people.h"

#define GROUPS_SHOWN_MAX 100

void admin_people_describe(json_object *person) {
    jtree_put_string(person, "state", person_state(person));
    jtree_put_bool(person, "isActive", strcmp(jtree_get_string(person, "state"), "active") == 0);
}

/* Counts the person in each of their groups. Returns true if `wanted` is one of those. */
static bool count_in_groups(json_object *groups, json_object *by_name, json_object *person,
                            const char *wanted) {
    json_object *seen = scratch_object();

    JTREE_FOREACH(item, jtree_member(person, "groups", json_type_array)) {
        const char *name = json_object_get_string(item);
        json_object *group = jtree_member(by_name, name, json_type_object);

        if (!group) {
            jtree_share(by_name, name, group = jtree_add_object(groups, NULL));
            jtree_put_string(group, "name", name);
        }
        jtree_put_int(group, "size", jtree_get_int(group, "size") + !jtree_get_bool(seen, name));
        jtree_put_bool(seen, name, true);
    }
    return jtree_get_bool(seen, wanted);
}

static int compare_groups(const void *first, const void *second) {
    json_object *a = *(json_object *const *)first, *b = *(json_object *const *)second;

    return (int)(jtree_get_int(b, "size") - jtree_get_int(a, "size"))
               ?: strcmp(jtree_get_string(a, "name"), jtree_get_string(b, "name"));
}

static void show(PortalRequest *req, int status) {
    static const Column columns[] = {{"Name", "shownName"},
                                     {"Groups", "groupText"},
                                     {"Last sign-in", "signed_in", true},
                                     {"State", "state"},
                                     {0}};
    json_object *people = scratch_json(json_object_new_array()), *by_name = scratch_object(),
                *groups = jtree_add_array(req->data, "allGroups");
    const char *group = portal_request_query(req, "group");

    JTREE_FOREACH(person, people_list()) {
        if (!count_in_groups(groups, by_name, person, group) && *group)
            continue;
        admin_people_describe(person);
        jtree_put_string(person, "groupText", person_claims(person));
        jtree_put_string(person, "role", jtree_get_bool(person, "isAdmin") ? "administrator" : "");
        jtree_append(people, json_object_get(person));
    }
    json_object_array_sort(groups, compare_groups);
    if (jtree_length(groups) > GROUPS_SHOWN_MAX) {
        json_object_array_del_idx(groups, GROUPS_SHOWN_MAX,
                                  jtree_length(groups) - GROUPS_SHOWN_MAX);
        jtree_put_int(req->data, "groupsCutAt", GROUPS_SHOWN_MAX);
    }
    jtree_share(req->data, "people",
                list_page_show(req, people,
                               &(ListPage){columns,
                                           (char *[]){"name", "shownName", "email", "groups",
                                                      "state", "role", NULL},
                                           "A name, address, group or state"}));
    jtree_put_string(req->data, "group", group);
    jtree_put_bool(req->data, "hasGroups", jtree_length(groups) > 0);
    portal_request_page(req, status, "admin-people", "People");
}

void admin_people_show(PortalRequest *req) {
    show(req, 200);
}

const char *admin_people_take_groups(PortalRequest *req) {
    const char *fault = NULL,
               *groups = groups_parse(portal_request_secret_field(req, "groups"), &fault);

    form_fault(req, "groups", fault);
    return groups;
}

void admin_people_invite(PortalRequest *req, const char *name, const char *page) {
    json_object *shown = scratch_object();

    jtree_put_string(shown, "invitation", person_invite(name));
    jtree_put_string(shown, "invited", name);
    log_info("%s has invited %s", browser_user(req), name);
    publish_logins();
    form_finish_with(req, page, shown);
}

void admin_people_add(PortalRequest *req) {
    const char *name = person_spelled(portal_request_trimmed_field(req, "name")),
               *fault = user_name_fault(slice_of(name));

    if (!fault && !person_find(name) && jtree_length(people_with_address(name)) > 0)
        fault = "is the address of somebody who signs in at the provider";
    form_fault(req, "name", fault ? scratch_printf("The name %s.", fault) : NULL);

    const char *groups = admin_people_take_groups(req);
    if (!form_has_fault(req) && !person_add(name, groups, *portal_request_field(req, "admin")))
        form_fault(req, "name", scratch_printf("The name is taken: there is a person %s.", name));
    if (form_has_fault(req))
        show(req, 400);
    else
        admin_people_invite(req, name, "/admin/people");
}
