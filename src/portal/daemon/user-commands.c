/* mcp-relay user. A command that is repeated changes nothing more. */
#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/db/db.h"
#include "portal/daemon/action.h"
#include "portal/publish/accounts.h"
#include "portal/publish/removal.h"
#include "portal/store/grants.h"
#include "portal/store/passwords.h"
#include "portal/store/provider-people.h"
#include "portal/store/settings.h"

#define NO_SUCH_PERSON "there is no such person"

static bool has_password(json_object *person, const char *password) {
    return password && password_matches(jtree_get_string(person, "password"), password);
}

/* Hashes the password, if the administrator gave one. Otherwise the person will be invited. */
static const char *prepare_password(json_object *request, const char **hash) {
    Slice password = jtree_get_bytes(request, "password");
    const char *fault = password.data ? password_fault(password.data, user_of(request)) : NULL;

    *hash = password.data && !fault ? password_hash(password.data) : NULL;
    return fault;
}

static void give_access(json_object *request, const char *hash, json_object *reply) {
    if (hash)
        person_set_password(user_of(request), hash);
    else
        jtree_put_string(reply, "invitation", person_invite(user_of(request)));
    jtree_put_string(reply, "portal", portal_url_of("/"));
}

static const char *refuse_unless_same(json_object *request, const char *groups) {
    json_object *person = person_find(user_of(request));
    const char *password = jtree_get_bytes(request, "password").data;

    if (!person_is_as_given(person, groups, jtree_get_bool(request, "admin")))
        return "there is such a person already, with other rights; 'mcp-relay user set' changes "
               "those";
    return password && !has_password(person, password)
               ? "there is such a person already, with another password; 'mcp-relay user reset' "
                 "changes that"
               : NULL;
}

static void respell_user(json_object *request) {
    jtree_put_string(request, "user", scratch_printf("%s", person_spelled(user_of(request))));
}

static const char *user_add(json_object *request, json_object *reply) {
    respell_user(request);

    const char *fault = user_name_fault(slice_of(user_of(request))), *hash;
    const char *groups = groups_parse(jtree_get_string(request, "groups"), &fault);

    if (fault)
        return groups ? scratch_printf("the user's name %s", fault) : fault;
    if (!person_find(user_of(request)) && jtree_length(people_with_address(user_of(request))) > 0)
        return "that is the address of somebody who signs in at the provider";
    if ((fault = prepare_password(request, &hash)))
        return fault;

    db_begin();

    bool is_new = person_add(user_of(request), groups, jtree_get_bool(request, "admin"));
    if (is_new)
        give_access(request, hash, reply);
    db_commit();
    return (is_new ? NULL : refuse_unless_same(request, groups)) ?: action_finish(reply, is_new);
}

static bool is_login_of_provider(const char *name) {
    return portal_settings.oidc && user_is_provider_login(name);
}

/* Returns why 'user set' should not add somebody of that name, or NULL. */
static const char *refuse_to_add(const char *name) {
    const char *fault = is_login_of_provider(name) ? NULL : user_name_fault(slice_of(name));

    if (portal_settings.oidc && strchr(name, '@') && !is_login_of_provider(name))
        return "nobody has signed in with that address yet; for a person with a password, use "
               "'mcp-relay user add'";
    return fault ? scratch_printf("the user's name %s", fault) : NULL;
}

/* --group replaces a person's groups, which is easy to take for adding one. */
static void warn_of_lost_groups(json_object *reply, const char *old_groups, const char *groups) {
    AUTO_BUFFER Buffer lost = {0};

    for (Slice rest = slice_of(old_groups), group; slice_split(&rest, '\n', &group);)
        if (!strstr(scratch_printf("\n%s", groups), scratch_printf("\n%.*s\n", SLICE_ARGS(group))))
            buffer_printf(&lost, "%s%.*s",
                          lost.size > 0 ? ", " : "they are no longer in: ", SLICE_ARGS(group));
    if (lost.size > 0)
        jtree_put_bytes(reply, "warning", buffer_slice(&lost));
}

static const char *set_rights(json_object *request, json_object *reply, bool *has_changed) {
    const char *name = user_of(request), *fault = NULL;
    json_object *person = person_find(name);
    bool names_admin = jtree_member(request, "admin", json_type_boolean),
         is_admin =
             names_admin ? jtree_get_bool(request, "admin") : jtree_get_int(person, "is_admin");
    const char *groups = groups_parse(
        jtree_get_bytes(request, "groups").data ?: jtree_get_string(person, "own_groups"), &fault);

    if (!groups || (!person && (fault = refuse_to_add(name))))
        return fault;
    if (names_admin && !is_admin && jtree_get_bool(person, "isAdminByProvider"))
        return "they are an administrator by auth.portal.oidc.admins, which this cannot undo";
    *has_changed =
        person ? person_change(name, groups, is_admin) : person_add(name, groups, is_admin);
    if (!person && !is_login_of_provider(name))
        give_access(request, NULL, reply);
    warn_of_lost_groups(reply, jtree_get_string(person, "own_groups"), groups);
    if (person && *has_changed)
        log_info("%s has been given other groups or rights", name);
    return NULL;
}

static const char *user_set(json_object *request, json_object *reply) {
    bool has_changed = false;

    respell_user(request);
    db_begin();

    const char *fault = set_rights(request, reply, &has_changed);
    db_commit();
    return fault ?: action_finish(reply, has_changed);
}

static const char *user_reset(json_object *request, json_object *reply) {
    respell_user(request);

    const char *hash, *fault = prepare_password(request, &hash);
    json_object *person = person_find(user_of(request));

    if (fault || !person)
        return fault ?: NO_SUCH_PERSON;
    if (user_name_fault(slice_of(user_of(request))))
        return "that person signs in at the provider";

    bool differs = !has_password(person, jtree_get_bytes(request, "password").data);
    if (differs)
        give_access(request, hash, reply);
    return action_finish(reply, differs);
}

/* A user who has only a token, or another login, becomes a person in order to be suspended. */
static const char *user_suspend(json_object *request, json_object *reply) {
    const char *name = user_of(request);

    db_begin();
    if (jtree_get_bool(request, "hasLogin") || is_login_of_provider(name))
        person_add(name, "", false);

    bool has_changed = person_suspend(name, true), is_known = person_find(name);
    db_commit();
    return is_known ? action_finish(reply, has_changed) : NO_SUCH_PERSON;
}

/* A login may have been suspended before it was linked to the user. */
static const char *user_resume(json_object *request, json_object *reply) {
    bool is_known = person_find(user_of(request)),
         has_changed = person_suspend(user_of(request), false);

    JTREE_FOREACH(login, portal_settings_logins_of(user_of(request)))
        has_changed |= person_suspend(json_object_get_string(login), false);
    return is_known || has_changed ? action_finish(reply, has_changed) : NO_SUCH_PERSON;
}

static const char *user_remove(json_object *request, json_object *reply) {
    json_object *accounts = accounts_collect(user_of(request), "");
    bool was_there = person_remove(user_of(request));
    const char *error = action_finish(reply, was_there);

    /* Another job may have carried out the removal, but only the pools know where the files are. */
    if (was_there && jtree_length(removal_list_dirs()) == 0)
        removal_carry_out(db_row("SELECT * FROM changes WHERE name = $1", user_of(request)));
    jtree_share(reply, "folders", removal_list_dirs());
    jtree_put_bool(reply, "suspended", person_find(user_of(request)));
    action_note_unrevoked(reply, accounts_revoke(user_of(request), accounts));
    return error;
}

static void put_names(json_object *out, json_object *person) {
    jtree_put_string(out, "fullName", jtree_get_string(person, "full_name"));
    jtree_put_string(out, "email", jtree_get_string(person, "email"));
}

static const char *user_list(json_object *request, json_object *reply) {
    json_object *users = jtree_add_array(reply, "users");

    JTREE_FOREACH(person, people_list()) {
        json_object *out = jtree_add_object(users, NULL);

        jtree_put_string(out, "user", jtree_get_string(person, "name"));
        jtree_put_string(out, "state", person_state(person));
        jtree_put_bool(out, "admin", jtree_get_bool(person, "isAdmin"));
        jtree_share(out, "groups", jtree_member(person, "groups", json_type_array));
        put_names(out, person);
        jtree_put_int(out, "apps",
                      (int64_t)jtree_length(grants_list(jtree_get_string(person, "name"), false)));
    }
    return NULL;
}

static const char *user_names(json_object *request, json_object *reply) {
    json_object *people = jtree_add_object(reply, "people");

    JTREE_FOREACH(person, db_rows("SELECT name, full_name, email FROM people WHERE issuer <> ''"))
        put_names(jtree_add_object(people, jtree_get_string(person, "name")), person);
    return NULL;
}

static const char *user_find(json_object *request, json_object *reply) {
    jtree_put_bool(reply, "hasProvider", portal_settings.oidc);
    jtree_put_bool(reply, "isName", person_find(user_of(request)));
    jtree_share(reply, "owners", people_with_address(user_of(request)));
    return NULL;
}

static const char *user_survey(json_object *request, json_object *reply) {
    jtree_share(reply, "counts", portal_settings.oidc ? rechecks_count_shortfalls() : NULL);
    return NULL;
}

const PeopleAction user_actions[] = {{"user add", user_add},
                                     {"user set", user_set},
                                     {"user reset", user_reset},
                                     {"user suspend", user_suspend},
                                     {"user resume", user_resume},
                                     {"user remove", user_remove},
                                     {"user list", user_list},
                                     {"user names", user_names},
                                     {"user find", user_find},
                                     {"user survey", user_survey},
                                     {0}};
