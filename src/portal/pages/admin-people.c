#include "portal/pages/admin-people.h"

#include "base/log.h"
#include "job/db.h"
#include "portal/http/browser.h"
#include "portal/pages/access.h"
#include "portal/publish/publish.h"
#include "portal/store/grants.h"
#include "portal/store/people.h"
#include "protocol/http/form.h"
#include "protocol/token/user.h"

static void add_to_groups(json_object *groups, json_object *by_name, json_object *person) {
    JSON_FOREACH(item, json_member(person, "groups", json_type_array)) {
        const char *name = json_object_get_string(item);
        json_object *group = json_member(by_name, name, json_type_object);

        if (!group) {
            json_share(by_name, name, group = json_add_object(groups, NULL));
            json_put_string(group, "name", name);
            json_add_array(group, "members");
        }
        json_append(json_member(group, "members", json_type_array),
                    json_object_new_string(json_get_string(person, "name")));
    }
}

static void describe(json_object *person) {
    json_put_string(person, "state", person_state(person));
    json_put_bool(person, "isActive", strcmp(json_get_string(person, "state"), "active") == 0);
}

static void show_all(Visit *v, int status) {
    json_object *people = people_list(), *groups = json_add_array(v->data, "allGroups"),
                *by_name = scratch_object();

    JSON_FOREACH(person, people) {
        describe(person);
        add_to_groups(groups, by_name, person);
    }
    json_share(v->data, "people", people);
    json_put_bool(v->data, "hasGroups", json_length(groups) > 0);
    visit_page(v, status, "admin-people", "People");
}

void admin_people_show(Visit *v) {
    show_all(v, 200);
}

/* NULL, with the fault in the page's data, if they will not do. */
static const char *take_groups(Visit *v) {
    const char *fault = NULL, *groups = groups_parse(visit_field(v, "groups"), &fault);

    json_put_string(v->data, "groupsFault", fault);
    json_put_string(v->data, "givenGroups", visit_field(v, "groups"));
    return groups;
}

static void invite(Visit *v, const char *name) {
    json_put_string(v->data, "invitation", person_invite(name));
    json_put_string(v->data, "invited", name);
    log_info("%s has invited %s", browser_user(v), name);
}

void admin_people_add(Visit *v) {
    const char *name = scratch_take(slice_dup(slice_trim(slice_of(visit_field(v, "name")))));
    const char *fault = user_name_fault(slice_of(name)), *groups = take_groups(v);

    db_begin();
    if (!fault && groups && !person_add(name, groups, *visit_field(v, "admin")))
        fault = "is taken";
    if (!fault && groups)
        invite(v, name);
    db_commit();
    publish_logins();

    json_put_string(v->data, "nameFault", fault ? scratch_printf("The name %s.", fault) : NULL);
    json_put_string(v->data, "givenName", fault || !groups ? name : "");
    if (!fault && groups)
        json_put_string(v->data, "givenGroups", "");
    show_all(v, fault || !groups ? 400 : 200);
}

static json_object *find_named(Visit *v) {
    json_object *person = person_find(visit_query(v, "name"));

    if (!person)
        visit_refuse(v, 404, "There is no such person", "They may have been removed.");
    return person;
}

static bool is_self(const Visit *v) {
    return strcmp(visit_query(v, "name"), browser_user(v)) == 0;
}

static const char *own_page(const Visit *v, const char *page, const char *done) {
    Buffer place = {0};

    buffer_printf(&place, "/admin/%s?", page);
    form_add(&place, "name", visit_query(v, "name"));
    form_add(&place, "done", done);
    return scratch_take_buffer(&place);
}

static void show_one(Visit *v, int status, json_object *person) {
    Buffer groups = {0};

    for (Slice rest = json_get_bytes(person, "own_groups"), group;
         slice_split(&rest, '\n', &group);)
        buffer_printf(&groups, "%s%.*s", groups.size > 0 ? ", " : "", SLICE_ARGS(group));
    json_put_string(person, "ownGroups", scratch_take_buffer(&groups));
    json_put_lines(person, "providerGroups", json_get_bytes(person, "provider_groups"));
    describe(person);
    json_share(v->data, "person", person);
    json_put_bool(v->data, "isSelf", is_self(v));
    json_put_string(v->data, "revokeAt", own_page(v, "revoke", NULL));
    access_describe(v->data, json_get_string(person, "name"));
    visit_page(v, status, "admin-person", json_get_string(person, "name"));
}

void admin_person_show(Visit *v) {
    json_object *person = find_named(v);

    if (person)
        show_one(v, 200, person);
}

void admin_person_change(Visit *v) {
    json_object *person = find_named(v);
    const char *groups = take_groups(v);

    if (person && !groups)
        show_one(v, 400, person);
    if (!person || !groups)
        return;

    /* Nobody can take the right from themselves, so somebody always has it. */
    bool is_admin = is_self(v) ? json_get_int(person, "is_admin") : *visit_field(v, "admin");
    person_change(json_get_string(person, "name"), groups, is_admin);
    log_info("%s has given %s the groups \"%s\"%s", browser_user(v),
             json_get_string(person, "name"), visit_field(v, "groups"),
             is_admin ? ", as an administrator" : "");
    publish_logins();
    browser_go(v, own_page(v, "person", "changed"));
}

void admin_person_invite(Visit *v) {
    json_object *person = find_named(v);

    if (!person)
        return;
    if (*json_get_string(person, "issuer") || is_self(v)) {
        visit_refuse(v, 400, "There is no password to reset",
                     is_self(v) ? "Change your own on its page."
                                : "This person signs in at the provider.");
        return;
    }
    invite(v, json_get_string(person, "name"));
    show_one(v, 200, person_find(json_get_string(person, "name")) ?: person);
}

void admin_person_revoke(Visit *v) {
    grant_revoke(visit_query(v, "name"), visit_field(v, "id"),
                 scratch_printf("by %s", browser_user(v)));
    publish_logins();
    browser_go(v, own_page(v, "person", "revoked"));
}

void admin_person_remove(Visit *v) {
    json_object *person = find_named(v);

    if (!person)
        return;
    if (is_self(v) || !*visit_field(v, "sure")) {
        json_put_bool(v->data, "isUnsure", true);
        show_one(v, 400, person);
        return;
    }
    log_info("%s removes %s", browser_user(v), json_get_string(person, "name"));
    person_remove(json_get_string(person, "name"));
    browser_go(v, publish_all() && !publish_is_behind() ? "/admin/people?done=removed"
                                                        : "/admin/people?done=later");
}
