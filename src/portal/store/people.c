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

#define GROUPS_MAX 100
#define GROUP_SIZE_MAX 128

static void write_claims(Buffer *out, Slice groups) {
    for (Slice group; slice_split(&groups, '\n', &group);)
        buffer_printf(out, CLAIM_GROUP "%.*s\n", SLICE_ARGS(group));
}

/* A pattern with no prefix matches the verified email address. */
static bool fits_setting(const ProviderClaims *given, const char *setting) {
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

static json_object *complete(json_object *row) {
    ProviderClaims given = {jtree_get_string(row, "login"), jtree_get_string(row, "email"),
                            jtree_get_string(row, "provider_groups")};
    const char *issuer = jtree_get_string(row, "issuer");
    bool is_from_provider =
        *issuer && strcmp(issuer, jtree_get_string(portal_settings.oidc, "issuer")) == 0 &&
        fits_setting(&given, "allow") &&
        strcmp(portal_settings_follow_link(given.login), jtree_get_string(row, "name")) == 0;

    jtree_put_lines(
        row, "groups",
        slice_of(scratch_printf("%s%s", jtree_get_string(row, "own_groups"), given.groups)));
    jtree_put_bool(row, "isAdmin",
                   jtree_get_int(row, "is_admin") ||
                       (is_from_provider && fits_setting(&given, "admins")));
    jtree_put_int(row, "until",
                  is_from_provider ? jtree_get_int(row, "signed_in") +
                                         jtree_get_int(portal_settings.oidc, "maxAge")
                  : *issuer ? 1
                            : 0);
    return row;
}

json_object *person_find(const char *name) {
    return complete(db_row("SELECT * FROM people WHERE name = $1", name));
}

json_object *people_list(void) {
    json_object *rows = db_rows("SELECT * FROM people ORDER BY name");

    JTREE_FOREACH(row, rows)
        complete(row);
    return rows;
}

bool people_have_passwords(void) {
    return db_row("SELECT 1 FROM people WHERE password <> '' LIMIT 1");
}

bool person_has_lapsed(json_object *person) {
    return jtree_get_int(person, "until") > 0 && jtree_get_int(person, "until") <= time(NULL);
}

const char *person_state(json_object *person) {
    if (*jtree_get_string(person, "password") || *jtree_get_string(person, "issuer"))
        return person_has_lapsed(person) ? "lapsed" : "active";
    return tickets_exist(TICKET_INVITATION, jtree_get_string(person, "name"))
               ? "invited"
               : "invitation expired";
}

const char *person_claims(json_object *person) {
    Buffer claims = {0};

    write_claims(&claims, jtree_get_bytes(person, "own_groups"));
    write_claims(&claims, jtree_get_bytes(person, "provider_groups"));
    return scratch_take_buffer(&claims);
}

const char *groups_parse(const char *text, const char **fault) {
    AUTO_BUFFER Buffer lines = {0};
    size_t n = 0;

    for (size_t size; *text; text += size + (text[size] != '\0')) {
        Slice group = slice_trim((Slice){text, size = strcspn(text, ",\n")});

        if (group.size > GROUP_SIZE_MAX || !text_is_printable(group) || n == GROUPS_MAX) {
            *fault = scratch_printf("There may be %d groups, of %d printable bytes each.",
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
    change_note(name);
    db_commit();
    if (is_new)
        log_info("%s is added%s", name, is_admin ? ", as an administrator" : "");
    return is_new;
}

void person_change(const char *name, const char *groups, bool is_admin) {
    db_begin();
    db_run("UPDATE people SET own_groups = $2, is_admin = $3 WHERE name = $1", name, groups,
           scratch_number(is_admin));
    change_note(name);
    db_commit();
}

void person_set_password(const char *name, const char *hash) {
    db_begin();
    db_run("UPDATE people SET password = $2, issuer = '', login = '', email = '', provider_groups "
           "= '' WHERE name = $1",
           name, hash);
    db_run("DELETE FROM tickets WHERE owner = $1", name);
    change_note(name);
    db_commit();
}

const char *person_invite(const char *name) {
    db_begin();
    db_run("UPDATE people SET password = '' WHERE name = $1", name);
    db_run("DELETE FROM tickets WHERE owner = $1", name);

    const char *secret = ticket_issue(TICKET_INVITATION, name, NULL);
    db_commit();
    return portal_url_of(scratch_printf("/sign/invitation?key=%s", secret));
}

bool person_remove(const char *name) {
    db_begin();

    bool had_credentials = db_row("DELETE FROM credentials WHERE owner = $1 RETURNING name", name);
    bool is_known =
        db_row("DELETE FROM people WHERE name = $1 RETURNING name", name) || had_credentials;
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

json_object *person_take_claims(const ProviderClaims *given, const char **refusal) {
    const char *name = portal_settings_follow_link(given->login),
               *issuer = jtree_get_string(portal_settings.oidc, "issuer");
    bool is_allowed = fits_setting(given, "allow");

    db_begin();

    const char *earlier = jtree_get_string(person_find(name), "issuer");
    /*
     * Two identity providers may use the same "sub" for different people. But a link in auth.links
     * is trusted, since the administrator has made it.
     */
    bool is_another = *earlier && strcmp(earlier, issuer) != 0 && strcmp(name, given->login) == 0;
    if (is_allowed)
        person_add(name, "", false);
    if (!is_another && (is_allowed || *earlier)) {
        db_run("UPDATE people SET password = '', issuer = $2, login = $3, email = $4, "
               "provider_groups = $5, signed_in = $6 WHERE name = $1",
               name, issuer, given->login, given->email, given->groups, scratch_number(time(NULL)));
        tickets_drop(TICKET_INVITATION, name);
        change_note(name);
    }
    db_commit();

    *refusal = is_another ? "is the name of somebody from another provider, whom an administrator "
                            "must remove first"
               : !is_allowed ? "is not among those who may use this relay (auth.portal.oidc.allow)"
                             : NULL;
    return *refusal ? NULL : person_find(name);
}

void person_note_sign_in(const char *name) {
    db_begin();
    db_run("UPDATE people SET signed_in = $2 WHERE name = $1", name, scratch_number(time(NULL)));
    db_commit();
}
