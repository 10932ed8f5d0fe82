#include "portal/store/people.h"

#include <fnmatch.h>
#include <time.h>

#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/db/db.h"
#include "portal/store/changes.h"
#include "portal/store/settings.h"
#include "portal/store/tickets.h"

/* For more rows than this, reading everybody is quicker than looking each one up. */
#define LOOKUPS_MAX 300
#define GROUPS_MAX 100
#define GROUP_SIZE_MAX 128

static void write_claims(Buffer *out, Slice groups) {
    for (Slice group; slice_split(&groups, '\n', &group);)
        buffer_printf(out, CLAIM_GROUP "%.*s\n", SLICE_ARGS(group));
}

/* A pattern with no prefix matches the verified email address. */
bool provider_claims_fit(const ProviderClaims *given, const char *setting) {
    AUTO_BUFFER Buffer claims = {0};

    write_claims(&claims, slice_of(given->groups));
    JTREE_FOREACH(item, jtree_member(portal_settings.oidc, setting, json_type_array)) {
        const char *pattern = json_object_get_string(item);

        if (user_matches(pattern, slice_of(given->login), buffer_slice(&claims)) ||
            (*given->email && !strchr(pattern, ':') &&
             fnmatch(pattern, given->email, FNM_NOESCAPE | FNM_CASEFOLD) == 0))
            return true;
    }
    return false;
}

static int64_t end_of_sign_in(json_object *row) {
    return jtree_get_int(row, "is_refused")
               ? 1
               : jtree_get_int(row, "signed_in") + jtree_get_int(portal_settings.oidc, "maxAge");
}

static const char *shown_name_of(json_object *row) {
    return *jtree_get_string(row, "full_name") ? jtree_get_string(row, "full_name")
           : *jtree_get_string(row, "email")   ? jtree_get_string(row, "email")
                                               : jtree_get_string(row, "name");
}

static json_object *complete(json_object *row) {
    ProviderClaims given = {jtree_get_string(row, "login"), jtree_get_string(row, "email"),
                            jtree_get_string(row, "provider_groups")};
    const char *issuer = jtree_get_string(row, "issuer"), *name = jtree_get_string(row, "name"),
               *full_name = jtree_get_string(row, "full_name");
    bool is_from_provider = *issuer &&
                            strcmp(issuer, jtree_get_string(portal_settings.oidc, "issuer")) == 0 &&
                            strcmp(portal_settings_follow_link(given.login), name) == 0;
    bool is_allowed = is_from_provider && provider_claims_fit(&given, "allow");

    jtree_put_lines(
        row, "groups",
        slice_of(scratch_printf("%s%s", jtree_get_string(row, "own_groups"), given.groups)));
    jtree_put_string(row, "shownName", shown_name_of(row));
    jtree_put_bool(row, "hasAddress", *full_name && *given.email);
    jtree_put_bool(row, "isAdminByProvider", is_allowed && provider_claims_fit(&given, "admins"));
    jtree_put_bool(row, "isAdmin",
                   jtree_get_int(row, "is_admin") || jtree_get_bool(row, "isAdminByProvider"));
    jtree_put_bool(row, "isFromProvider", is_from_provider);
    jtree_put_int(row, "signInUntil", is_allowed ? end_of_sign_in(row) : *issuer ? 1 : 0);
    jtree_put_int(row, "until",
                  MAX(jtree_get_int(row, "signInUntil"),
                      is_allowed ? jtree_get_int(row, "asserted_until") : 0));
    return row;
}

json_object *person_find(const char *name) {
    return complete(db_row("SELECT * FROM people WHERE name = $1", name));
}

const char *person_spelled(const char *given) {
    json_object *alike = db_rows(
        "SELECT name FROM people WHERE lower(name) = lower($1) AND name NOT LIKE '%:%'", given);

    return jtree_length(alike) == 1 ? jtree_get_string(json_object_array_get_idx(alike, 0), "name")
                                    : given;
}

json_object *people_with_address(const char *email) {
    json_object *found = scratch_json(json_object_new_array());

    JTREE_FOREACH(row, db_rows("SELECT name FROM people WHERE lower(email) = lower($1) AND email "
                               "<> '' ORDER BY name",
                               email)) {
        const char *name = jtree_get_string(row, "name");

        /* Otherwise it is what is left of somebody from before their login was linked. */
        if (strcmp(portal_settings_follow_link(name), name) == 0)
            jtree_append(found, json_object_get(row));
    }
    return found;
}

void people_add_names(json_object *rows) {
    bool reads_all = jtree_length(rows) > LOOKUPS_MAX;
    json_object *known = scratch_object();

    JTREE_FOREACH(row, reads_all ? db_rows("SELECT name, full_name, email FROM people") : NULL)
        jtree_share(known, jtree_get_string(row, "name"), row);
    JTREE_FOREACH(row, rows) {
        const char *user = jtree_get_string(row, "user");
        json_object *person = jtree_member(known, user, json_type_object)
                                  ?: reads_all ? NULL
                                               : person_find(user);

        jtree_share(known, user, person);
        jtree_put_string(row, "shownName", person ? shown_name_of(person) : user);
        jtree_put_bool(row, "isPerson", person);
        jtree_put_string(row, "fullName", jtree_get_string(person, "full_name"));
        jtree_put_string(row, "email", jtree_get_string(person, "email"));
        jtree_put_bool(row, "hasAddress",
                       *jtree_get_string(row, "fullName") && *jtree_get_string(row, "email"));
    }
}

const char *person_label(const char *name) {
    json_object *person = person_find(name);
    Buffer label = {0};

    user_write_label(&label, name, jtree_get_string(person, "full_name"),
                     jtree_get_string(person, "email"));
    return scratch_take_buffer(&label);
}

json_object *people_list(void) {
    json_object *rows = db_rows(
        "SELECT *, (SELECT COUNT(*) FROM tickets WHERE owner = name AND kind = 'invitation' AND "
        "expires > $1) AS invitations FROM people ORDER BY name",
        scratch_number(time(NULL)));

    JTREE_FOREACH(row, rows)
        complete(row);
    return rows;
}

bool people_have_passwords(void) {
    return db_row("SELECT 1 FROM people WHERE password <> '' LIMIT 1");
}

static bool is_past(int64_t until) {
    return until > 0 && until <= time(NULL);
}

bool person_must_sign_in(json_object *person) {
    return is_past(jtree_get_int(person, "signInUntil"));
}

bool person_is_suspended(json_object *person) {
    return jtree_get_int(person, "is_suspended");
}

const char *person_state(json_object *person) {
    if (person_is_suspended(person))
        return "suspended";
    if (*jtree_get_string(person, "password") || *jtree_get_string(person, "issuer"))
        return is_past(jtree_get_int(person, "until")) ? "lapsed" : "active";
    if (json_object_object_get(person, "invitations")
            ? jtree_get_int(person, "invitations") > 0
            : tickets_exist(TICKET_INVITATION, jtree_get_string(person, "name")))
        return "invited";
    return jtree_get_int(person, "was_invited") ? "invitation expired" : "never signed in";
}

const char *person_claims(json_object *person) {
    Buffer claims = {0};

    write_claims(&claims, jtree_get_bytes(person, "own_groups"));
    write_claims(&claims, jtree_get_bytes(person, "provider_groups"));
    return scratch_take_buffer(&claims);
}

bool person_fits(json_object *person, json_object *patterns) {
    JTREE_FOREACH(pattern, person ? patterns : NULL)
        if (user_matches(json_object_get_string(pattern), jtree_get_bytes(person, "name"),
                         slice_of(person_claims(person))))
            return true;
    return false;
}

const char *groups_format(const char *lines) {
    Buffer list = {0};

    for (Slice rest = slice_of(lines), group; slice_split(&rest, '\n', &group);)
        buffer_printf(&list, "%s%.*s", list.size > 0 ? ", " : "", SLICE_ARGS(group));
    return scratch_take_buffer(&list);
}

const char *groups_parse(const char *text, const char **fault) {
    AUTO_BUFFER Buffer lines = {0};
    size_t n = 0;

    for (size_t size; *text; text += size + (text[size] != '\0')) {
        Slice group = slice_trim((Slice){text, size = strcspn(text, ",\n")});

        /* That is how a group is written in a pattern. */
        if (slice_eat(&group, SLICE(CLAIM_GROUP)))
            group = slice_trim(group);
        if (text_count_characters(group) > GROUP_SIZE_MAX || !text_is_printable(group) ||
            n == GROUPS_MAX) {
            *fault = scratch_printf("There may be %d groups, of %d printable characters each.",
                                    GROUPS_MAX, GROUP_SIZE_MAX);
            return NULL;
        }
        if (group.size > 0 &&
            !claims_have(buffer_slice(&lines), "", scratch_take(slice_dup(group)))) {
            buffer_printf(&lines, "%.*s\n", SLICE_ARGS(group));
            n++;
        }
    }
    return scratch_take_buffer(&lines);
}

bool person_add(const char *name, const char *groups, bool is_admin) {
    db_begin();

    bool is_new = db_row("INSERT INTO people (name, own_groups, is_admin, created) VALUES ($1, $2, "
                         "$3, $4) ON CONFLICT DO NOTHING RETURNING name",
                         name, groups, scratch_number(is_admin), scratch_number(time(NULL)));
    if (is_new)
        change_note(name);
    db_commit();
    if (is_new)
        log_info("%s is added%s", name, is_admin ? ", as an administrator" : "");
    return is_new;
}

static bool has_all_lines(Slice lines, Slice wanted) {
    for (Slice line; slice_split(&wanted, '\n', &line);)
        if (!claims_have(lines, "", scratch_take(slice_dup(line))))
            return false;
    return true;
}

bool person_is_as_given(json_object *person, const char *groups, bool is_admin) {
    Slice own = jtree_get_bytes(person, "own_groups");

    return jtree_get_int(person, "is_admin") == is_admin && has_all_lines(own, slice_of(groups)) &&
           has_all_lines(slice_of(groups), own);
}

bool person_change(const char *name, const char *groups, bool is_admin) {
    db_begin();

    bool differs = !person_is_as_given(person_find(name), groups, is_admin);
    if (differs) {
        db_run("UPDATE people SET own_groups = $2, is_admin = $3 WHERE name = $1", name, groups,
               scratch_number(is_admin));
        change_note(name);
    }
    db_commit();
    return differs;
}

bool person_suspend(const char *name, bool is_suspended) {
    db_begin();

    bool differs = db_row("UPDATE people SET is_suspended = $2 WHERE name = $1 AND is_suspended <> "
                          "$2 RETURNING name",
                          name, scratch_number(is_suspended));
    if (differs) {
        change_note_suspension(name);
        tickets_drop(TICKET_SIGN_IN, name);
        tickets_drop(TICKET_CODE, name);
    }
    /* Nothing else is left of somebody who was removed meanwhile. */
    if (!is_suspended)
        db_run("DELETE FROM people WHERE name = $1 AND created = 0", name);
    db_commit();
    if (differs)
        log_info("%s is %s", name, is_suspended ? "suspended" : "no longer suspended");
    return differs;
}

void person_set_password(const char *name, const char *hash) {
    db_begin();
    db_run("UPDATE people SET password = $2, issuer = '', login = '', email = '', provider_groups "
           "= '', full_name = '', provider_grant = '' WHERE name = $1",
           name, hash);
    db_run("DELETE FROM tickets WHERE owner = $1", name);
    change_note(name);
    db_commit();
}

const char *person_invite(const char *name) {
    db_begin();
    db_run("UPDATE people SET password = '', was_invited = 1 WHERE name = $1", name);
    db_run("DELETE FROM tickets WHERE owner = $1", name);

    const char *secret = ticket_issue(TICKET_INVITATION, name, NULL);
    db_commit();
    return portal_url_of(scratch_printf("/sign/invitation?key=%s", secret));
}

/* Only the suspension keeps such a person from signing in anew, so that outlasts the removal. */
static bool keeps_suspension(json_object *person) {
    const char *name = jtree_get_string(person, "name");

    return person_is_suspended(person) &&
           (*jtree_get_string(person, "issuer") || strchr(name, ':') ||
            jtree_length(portal_settings_logins_of(name)) > 0);
}

bool person_remove(const char *name) {
    db_begin();

    json_object *person = db_row("DELETE FROM people WHERE name = $1 RETURNING *", name);
    bool is_known = db_row("DELETE FROM credentials WHERE owner = $1 RETURNING name", name) ||
                    jtree_get_int(person, "created") > 0;
    if (keeps_suspension(person))
        db_run("INSERT INTO people (name, issuer, login, email, full_name, is_suspended, created) "
               "VALUES ($1, $2, $3, $4, $5, 1, 0)",
               name, jtree_get_string(person, "issuer"), jtree_get_string(person, "login"),
               jtree_get_string(person, "email"), jtree_get_string(person, "full_name"));
    if (is_known)
        change_note_removal(name);
    db_commit();
    if (is_known)
        log_info("%s is removed", name);
    /* Wait for the next second, so that a token created next is not older than the removal. */
    for (time_t now = time(NULL); is_known && time(NULL) == now;)
        usleep(20 * MSEC);
    return is_known;
}

void person_note_sign_in(const char *name) {
    db_begin();
    db_run("UPDATE people SET signed_in = $2 WHERE name = $1", name, scratch_number(time(NULL)));
    db_commit();
}

const char *person_meant(const char *given) {
    json_object *owners = *given && !person_find(given) ? people_with_address(given) : NULL;

    return jtree_length(owners) == 1
               ? jtree_get_string(json_object_array_get_idx(owners, 0), "name")
               : given;
}
