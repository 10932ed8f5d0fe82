/* mcp-relay user, and mcp-relay credential. The portal does the work. */
#include <stdio.h>
#include <time.h>

#include "cli/commands/portal-request.h"
#include "cli/commands/token.h"
#include "cli/common/commands.h"
#include "cli/common/directory.h"
#include "cli/common/instance.h"
#include "cli/common/text-table.h"
#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/json/timestamp.h"

static struct {
    char **groups;
    bool admin, no_admin, password_stdin;
} options;

#define INPUT_MAX (64 * KIB)

/* On a terminal, prompts and turns echo off. */
static bool put_input(json_object *request, const char *key, const char *prompt) {
    AUTO_BUFFER Buffer bytes = {0};
    int r = 0;

    if (isatty(STDIN_FILENO))
        buffer_append(&bytes, slice_of(getpass(prompt)));
    else
        r = buffer_read_fd(&bytes, STDIN_FILENO, INPUT_MAX);

    Slice text = text_skip_bom(buffer_slice(&bytes));
    while (text.size > 0 && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    if (r < 0)
        log_errno(r, "cannot read the %s from standard input", key);
    else if (text.size == 0 || !text_is_printable(text))
        log_error("the %s on standard input must be one line of UTF-8 text", key);
    else
        return jtree_put_bytes(request, key, text);
    return false;
}

static bool is_removal(const Arguments *a) {
    return strcmp(a->action, "remove") == 0 && !a->operands[1];
}

/* Removing the person from before a link must not, when it is repeated, remove the link's user. */
static DirectoryFlags flags_for(const Arguments *a) {
    return is_removal(a)                       ? DIRECTORY_NO_LINKS | DIRECTORY_NO_DOUBT
           : strcmp(a->action, "suspend") == 0 ? DIRECTORY_NO_DOUBT
                                               : 0;
}

/* Puts the "user" that the first operand stands for in `out`. A new user's name is taken as it is.
 */
static bool ask(const Arguments *a, const char *verb, json_object *request, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    const char *given = a->operands[0];
    AUTO_FREE char *user = NULL;

    if (!instance_find(a, &instance) ||
        (given && !(user = strcmp(a->action, "add") == 0
                               ? strdup(given)
                               : directory_resolve(&instance, given, flags_for(a)))))
        return false;
    jtree_put_bytes(request, "user", slice_of(user));
    jtree_put_bytes(out, "user", slice_of(user));
    if (strcmp(a->action, "suspend") == 0 && instance_has_portal(&instance))
        jtree_put_bool(request, "hasLogin", instance_knows_user(&instance, user));
    if (!portal_command(&instance, a, verb, request, out))
        return false;

    AUTO_FREE char *linked = is_removal(a) ? directory_follow_link(&instance, user) : NULL;
    if (linked)
        log_warning("%s is the user %s (auth.links), who is not removed", user, linked);
    if (linked && !jtree_get_bool(out, "changed"))
        return false;
    directory_add_names(&instance, jtree_member(out, "credentials", json_type_array));
    return true;
}

static void print_users(json_object *users) {
    TextTable t;

    text_table_init(
        &t, (const char *[]){"USER", "STATE", "ADMIN", ">APPS", "NAME", "ADDRESS", "GROUPS", NULL});
    JTREE_FOREACH(user, users) {
        AUTO_BUFFER Buffer groups = {0};

        JTREE_FOREACH(group, jtree_member(user, "groups", json_type_array))
            buffer_printf(&groups, "%s%s", groups.size > 0 ? ", " : "",
                          json_object_get_string(group));
        text_table_add(&t, "%s", jtree_get_string(user, "user"));
        text_table_add(&t, "%s", jtree_get_string(user, "state"));
        text_table_add(&t, "%s", jtree_get_bool(user, "admin") ? "yes" : "no");
        text_table_add(&t, "%jd", (intmax_t)jtree_get_int(user, "apps"));
        text_table_add(&t, "%s", jtree_get_string(user, "fullName"));
        text_table_add(&t, "%s", jtree_get_string(user, "email"));
        text_table_add(&t, "%s", buffer_string(&groups));
    }
    text_table_print(&t);
}

static void print_change(const Arguments *a, json_object *out) {
    const char *name = a->operands[0];

    if (*jtree_get_string(out, "invitation")) {
        log_info("send this link to %s; it works once, within 7 days", name);
        puts(jtree_get_string(out, "invitation"));
    } else if (*jtree_get_string(out, "portal")) {
        print_escaped("%s can sign in at %s", name, jtree_get_string(out, "portal"));
    } else if (strcmp(a->action, "remove") == 0) {
        print_escaped("removed %s%s", name,
                      jtree_get_bool(out, "suspended") ? ", who stays suspended" : "");
        JTREE_FOREACH(dir, jtree_member(out, "folders", json_type_array))
            print_escaped("their files are now in %s", json_object_get_string(dir));
    } else
        print_escaped("%s %s",
                      strcmp(a->action, "set") == 0      ? "changed"
                      : strcmp(a->action, "resume") == 0 ? "resumed"
                                                         : "suspended",
                      name);
}

static void report_change(const Arguments *a, json_object *out) {
    if (jtree_get_bool(out, "changed"))
        print_change(a, out);
    else if (strcmp(a->action, "remove") == 0)
        log_warning("nothing has changed: there is no such person");
    else if (strcmp(a->action, "add") == 0)
        log_info("nothing has changed: there is such a person already; 'mcp-relay user reset' "
                 "invites them again");
    else
        puts("nothing has changed");
}

static bool command_user(const Arguments *a, json_object *out) {
    AUTO_JTREE json_object *request = control_request("people");
    AUTO_BUFFER Buffer groups = {0};
    bool ok = true, had_tokens = false;

    for (char **group = options.groups; group && *group; group++)
        buffer_printf(&groups, "%s\n", *group);
    if (options.groups)
        jtree_put_bytes(request, "groups", buffer_slice(&groups));
    if (options.admin || options.no_admin)
        jtree_put_bool(request, "admin", options.admin);
    if ((options.password_stdin && !put_input(request, "password", "Password: ")) ||
        !ask(a, "user", request, out))
        return false;
    if (strcmp(a->action, "remove") == 0)
        ok = token_revoke_all_of(a, jtree_get_string(out, "user"), &had_tokens);
    if (had_tokens)
        jtree_put_bool(out, "changed", true);
    if (!a->json && a->operands[0])
        report_change(a, out);
    else if (!a->json)
        print_users(jtree_member(out, "users", json_type_array));
    return ok;
}

static const char *check_set(const Arguments *a) {
    return options.admin && options.no_admin ? "give either --admin or '--no-admin'" : NULL;
}

static void print_credentials(json_object *credentials) {
    TextTable t;

    text_table_init(&t,
                    (const char *[]){"USER", "SERVER", "NAME", "SAVED", "NOT USED, BECAUSE", NULL});
    JTREE_FOREACH(credential, credentials) {
        directory_add_cell(&t, credential);
        text_table_add(&t, "%s", jtree_get_string(credential, "server"));
        text_table_add(&t, "%s", jtree_get_string(credential, "name"));
        text_table_add(&t, "%s",
                       timestamp_format_utc(jtree_get_int(credential, "saved"), &(Timestamp){0}));
        text_table_add(&t, "%s", jtree_get_string(credential, "unused"));
    }
    text_table_print(&t);
}

static bool command_credential(const Arguments *a, json_object *out) {
    AUTO_JTREE json_object *request = control_request("people");
    bool is_set = strcmp(a->action, "set") == 0;

    jtree_put_bytes(request, "server", slice_of(a->operands[1]));
    jtree_put_bytes(request, "name", slice_of(a->operands[2]));
    if ((is_set && !put_input(request, "value", "Value: ")) || !ask(a, "credential", request, out))
        return false;
    if (!a->json && strcmp(a->action, "list") == 0)
        print_credentials(jtree_member(out, "credentials", json_type_array));
    else if (!a->json)
        puts(!jtree_get_bool(out, "changed") ? "nothing has changed"
             : is_set                        ? "saved"
                                             : "removed");
    return true;
}

static const CommandOption add_options[] = {
    {"group", OPTION_LIST, &options.groups, "GROUP", "put them in this group; may be repeated"},
    {"admin", OPTION_FLAG, &options.admin, NULL, "make them an administrator"},
    {"password-stdin", OPTION_FLAG, &options.password_stdin, NULL,
     "read a password from standard input, and make no invitation"},
    {0},
};

static const CommandOption set_options[] = {
    {"group", OPTION_LIST, &options.groups, "GROUP", "put them in just these groups; '' for none"},
    {"admin", OPTION_FLAG, &options.admin, NULL, "make them an administrator"},
    {"no-admin", OPTION_FLAG, &options.no_admin, NULL, "make them none"},
    {0},
};

static const CommandOption reset_options[] = {
    {"password-stdin", OPTION_FLAG, &options.password_stdin, NULL,
     "read a password from standard input, and make no invitation"},
    {0},
};

const Command user_commands[] = {
    {"user", "add", "NAME", 1, 1, TAKES_COMMON, add_options,
     .summary = "Invite a person to the portal", .details = "The link works once, within 7 days.\n",
     .operate = command_user},
    {"user", "set", "NAME", 1, 1, TAKES_COMMON, set_options,
     .summary = "Give a person these groups and rights",
     .details = "--group replaces all their groups. What is not given stays as it is, and\n"
                "somebody who is new is invited.\n",
     .check = check_set, .operate = command_user},
    {"user", "suspend", "NAME", 1, 1, TAKES_COMMON, NULL,
     .summary = "Shut a person out at once, and delete nothing", .operate = command_user},
    {"user", "resume", "NAME", 1, 1, TAKES_COMMON, NULL, .summary = "Let them in again",
     .operate = command_user},
    {"user", "reset", "NAME", 1, 1, TAKES_COMMON, reset_options,
     .summary = "Invite them again, for a lost password",
     .details = "The old password ends, and their apps stay connected.\n", .operate = command_user},
    {"user", "list", NULL, 0, 0, TAKES_COMMON, NULL, .summary = "List the people",
     .operate = command_user},
    {"user", "remove", "NAME", 1, 1, TAKES_COMMON, NULL,
     .summary = "Remove a person, and end all that they have", .operate = command_user},
    {0},
};

const Command credential_commands[] = {
    {"credential", "set", "USER SERVER NAME", 3, 3, TAKES_COMMON, NULL,
     .summary = "Store a person's ${user.NAME}, from standard input",
     .operate = command_credential},
    {"credential", "list", "[USER]", 0, 1, TAKES_COMMON, NULL,
     .summary = "List the stored credentials, without their values", .operate = command_credential},
    {"credential", "remove", "USER SERVER [NAME]", 2, 3, TAKES_COMMON, NULL,
     .summary = "Remove one of them, or all for that server", .operate = command_credential},
    {0},
};
