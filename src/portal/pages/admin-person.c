#include "portal/pages/admin-person.h"

#include "lib/base/log.h"
#include "lib/db/db.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/pages/access.h"
#include "portal/pages/admin-people.h"
#include "portal/pages/admin-sessions.h"
#include "portal/pages/person-access.h"
#include "portal/pages/usage.h"
#include "portal/publish/accounts.h"
#include "portal/publish/pools.h"
#include "portal/publish/publish.h"
#include "portal/store/people.h"

static const char *name_of(const PortalRequest *req) {
    return portal_request_query(req, "name");
}

static const char *own_page(const PortalRequest *req) {
    return page_with("/admin/person", "name", name_of(req));
}

static bool is_self(const PortalRequest *req) {
    return strcmp(name_of(req), browser_user(req)) == 0;
}

static json_object *find_named(PortalRequest *req) {
    json_object *person = person_find(name_of(req));

    if (!person)
        portal_request_refuse(req, 404, "There is no such person",
                              "They may have been removed, or may have only a token or a login "
                              "that is not the portal's.");
    return person;
}

static const char *own_groups_of(json_object *person) {
    return groups_format(jtree_get_string(person, "own_groups"));
}

/* The form carries this, so that it cannot undo a change that its sender has not seen. */
static const char *version_of(json_object *person) {
    return scratch_hash(scratch_printf("%jd %jd %s", (intmax_t)jtree_get_int(person, "created"),
                                       (intmax_t)jtree_get_int(person, "is_admin"),
                                       own_groups_of(person)));
}

static void show(PortalRequest *req, int status, json_object *person) {
    json_object *identity = front_identify(name_of(req));

    jtree_put_string(person, "ownGroups", own_groups_of(person));
    jtree_put_string(person, "version", version_of(person));
    jtree_put_lines(person, "providerGroups", jtree_get_bytes(person, "provider_groups"));
    jtree_put_bool(person, "ticksAdmin",
                   form_has_fault(req) ? *portal_request_field(req, "admin")
                                       : jtree_get_int(person, "is_admin"));
    admin_people_describe(person);
    jtree_share(req->data, "person", person);
    jtree_put_string(req->data, "user", name_of(req));
    jtree_put_bool(req->data, "isSelf", is_self(req));
    jtree_put_string(req->data, "revokeAt", page_with("/admin/revoke", "name", name_of(req)));
    access_describe(req->data, name_of(req), identity);
    person_access_describe(req->data, person, identity);
    usage_summarize(req->data, name_of(req));
    admin_sessions_summarize(req, name_of(req));
    portal_request_page(req, status, "admin-person", jtree_get_string(person, "shownName"));
}

void admin_person_show(PortalRequest *req) {
    json_object *person = find_named(req);

    if (person)
        show(req, 200, person);
}

/* Returns false, with the fault in the page's data, if somebody else has got there first. */
static bool change_unless_stale(PortalRequest *req, json_object *person, const char *groups) {
    /* Administrators cannot demote themselves, so that one always remains. */
    bool is_admin =
        is_self(req) ? jtree_get_int(person, "is_admin") : *portal_request_field(req, "admin");

    if (strcmp(portal_request_field(req, "version"), version_of(person)) != 0 &&
        !person_is_as_given(person, groups, is_admin)) {
        form_fault(req, "groups",
                   scratch_printf("Nothing is saved, since they have been changed after you opened "
                                  "this page. They are now %s administrator, with %s%s. Save again "
                                  "to replace that.",
                                  jtree_get_int(person, "is_admin") ? "an" : "no",
                                  *own_groups_of(person) ? "the groups " : "no groups",
                                  own_groups_of(person)));
        return false;
    }
    person_change(name_of(req), groups, is_admin);
    log_info("%s has given %s the groups \"%s\"%s", browser_user(req), name_of(req),
             portal_request_field(req, "groups"), is_admin ? ", as an administrator" : "");
    return true;
}

void admin_person_change(PortalRequest *req) {
    const char *groups = admin_people_take_groups(req);

    db_begin();

    json_object *person = find_named(req);
    bool is_saved = person && groups && change_unless_stale(req, person, groups);
    db_commit();
    if (is_saved)
        form_finish(req, own_page(req), publish_logins(),
                    scratch_printf("The groups and rights of %s are saved.%s",
                                   person_label(name_of(req)),
                                   jtree_get_bool(person, "isAdminByProvider")
                                       ? " They stay an administrator, by auth.portal.oidc.admins."
                                       : ""));
    else if (person)
        show(req, groups ? 409 : 400, person);
}

void admin_person_invite(PortalRequest *req) {
    json_object *person = find_named(req);

    if (person && (*jtree_get_string(person, "issuer") || is_self(req)))
        portal_request_refuse(req, 400, "There is no password to reset",
                              is_self(req) ? "Change your own on its page."
                                           : "This person signs in at the provider.");
    else if (person &&
             form_confirm(req, scratch_printf("Make a new link for %s?", name_of(req)), "Make it",
                          "Their password and any earlier link stop working, and their browsers "
                          "are signed out. Their apps stay connected."))
        admin_people_invite(req, name_of(req), own_page(req));
}

void admin_person_revoke(PortalRequest *req) {
    access_revoke_for(req, name_of(req));
}

static bool find_other(PortalRequest *req, const char *refusal) {
    if (find_named(req) && is_self(req))
        portal_request_refuse(req, 400, refusal, "Another administrator can.");
    return !req->has_answered;
}

void admin_person_suspend(PortalRequest *req) {
    bool suspends = !*portal_request_field(req, "resume");
    const char *label = person_label(name_of(req));

    if (!find_other(req, "You cannot suspend yourself") ||
        (suspends && !form_confirm(req, scratch_printf("Suspend %s?", label), "Suspend",
                                   "Their sessions and calls end at once, and none of their apps "
                                   "or tokens works until you let them in again.")))
        return;
    log_info("%s %s %s", browser_user(req), suspends ? "suspends" : "resumes", name_of(req));
    person_suspend(name_of(req), suspends);

    bool is_published = publish_all() && !publish_is_behind();
    form_finish(req, person_find(name_of(req)) ? own_page(req) : "/admin/people", is_published,
                scratch_printf("%s is %s.", label,
                               !suspends      ? "no longer suspended"
                               : is_published ? "suspended, and their sessions have ended"
                                              : "suspended"));
}

void admin_person_remove(PortalRequest *req) {
    const char *label = person_label(name_of(req));

    if (!find_other(req, "You cannot remove yourself") ||
        !form_confirm(req, scratch_printf("Remove %s?", label), "Remove",
                      "This ends their sign-ins, apps, tokens and sessions, and deletes their "
                      "credentials. It cannot be undone."))
        return;
    log_info("%s removes %s", browser_user(req), name_of(req));

    json_object *accounts = accounts_collect(name_of(req), "");
    person_remove(name_of(req));

    bool is_published = publish_all() && !publish_is_behind();
    accounts_revoke(name_of(req), accounts);
    form_finish(req, "/admin/people", is_published,
                scratch_printf("%s is removed, with their apps, tokens and credentials. Their "
                               "files and usage are set aside.",
                               label));
}
