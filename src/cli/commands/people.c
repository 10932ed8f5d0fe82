/* mcp-relay user, and mcp-relay credential. The portal does the work. */
#include <stdio.h>
#include <time.h>

#include "cli/commands/token.h"
#include "cli/common/arguments.h"
#include "cli/common/instance.h"
#include "cli/common/relay-config.h"
#include "cli/common/text-table.h"
#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#define INPUT_MAX (64 * KIB)
#define ANSWER_TIME (60 * SECOND)

/* A terminal gets a prompt, and does not show what is typed. */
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

/* Puts the reply's members in `out`. */
static bool ask_at(const Instance *instance, const Arguments *a, const char *verb,
                   json_object *request, json_object *out) {
    AUTO_BUFFER Buffer action = {0};
    AUTO_FREE char *socket =
        path_join(instance->runtime, CONTROL_DIR "/" PORTAL_NAME SOCKET_SUFFIX);

    if (!socket || access(socket, F_OK) < 0) {
        log_error("the portal is off: set \"auth\": {\"portal\": {}} in the relay's settings, and "
                  "run 'mcp-relay reload'");
        return false;
    }

    ControlTarget target = instance_target(instance, PORTAL_NAME);
    target.timeout = ANSWER_TIME;
    buffer_printf(&action, "%s %s", verb, a->operand);
    jtree_put_bytes(request, "action", buffer_slice(&action));

    AUTO_JTREE json_object *reply = control_command(&target, request);
    if (!reply)
        return false;
    if (*jtree_get_string(reply, "warning"))
        log_warning("%s", jtree_get_string(reply, "warning"));
    json_object_object_del(reply, "log");
    json_object_object_foreach(reply, key, value) jtree_put(out, key, json_object_get(value));
    return true;
}

static bool ask(const Arguments *a, const char *verb, json_object *request, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    jtree_put_bytes(request, "user", slice_of(a->more[0]));
    return instance_find(a, &instance) && ask_at(&instance, a, verb, request, out);
}

/* No other relay's people must lose anything. */
static bool find_by_config(const char *config, Instance *instance) {
    AUTO_FREE char *path = realpath(config, NULL), *installed = realpath(PKGSYSCONFDIR, NULL);

    if (path && installed && strcmp(path, installed) == 0 && access(RUNTIME_DIR, F_OK) == 0)
        *instance = (Instance){strdup(RUNTIME_DIR), true};
    else if (path)
        instance->runtime = instance_find_run_with("config", path);
    if (!instance->runtime)
        log_error(
            "no relay is running with %s, so its portal's apps and personal tokens are not revoked",
            config);
    return instance->runtime;
}

bool people_revoke(const Arguments *a, const char *config, json_object *out) {
    AUTO_JTREE json_object *request = control_request("people"), *run = NULL;
    CLEANUP(relay_config_clear) RelayConfig relay = {0};
    CLEANUP(instance_clear) Instance instance = {0};

    if (!config && (!instance_find(a, &instance) || !(run = instance_describe_run(&instance))))
        return false;
    relay_config_load_quietly(&relay, config ?: jtree_get_bytes(run, "config").data);
    if (!relay.front.auth.has_portal)
        return true;
    if (config &&
        !(a->listen || a->state ? instance_find(a, &instance) : find_by_config(config, &instance)))
        return false;
    jtree_put_bytes(request, "user", slice_of(a->user));
    jtree_put_bool(request, "all", a->all);
    if (!ask_at(&instance, a, "token", request, out))
        return false;
    if (!a->json)
        print_escaped("revoked %" PRId64 " apps and personal tokens of the portal's, and %s",
                      jtree_get_int(out, "grants"),
                      a->all ? "all sign-ins and invitations" : "that person's sign-ins");
    return true;
}

static void print_users(json_object *users) {
    TextTable t;

    text_table_init(&t, (const char *[]){"USER", "STATE", "ADMIN", ">APPS", "GROUPS", NULL});
    JTREE_FOREACH(user, users) {
        AUTO_BUFFER Buffer groups = {0};

        JTREE_FOREACH(group, jtree_member(user, "groups", json_type_array))
            buffer_printf(&groups, "%s%s", groups.size > 0 ? ", " : "",
                          json_object_get_string(group));
        text_table_add(&t, "%s", jtree_get_string(user, "user"));
        text_table_add(&t, "%s", jtree_get_string(user, "state"));
        text_table_add(&t, "%s", jtree_get_bool(user, "admin") ? "yes" : "no");
        text_table_add(&t, "%jd", (intmax_t)jtree_get_int(user, "apps"));
        text_table_add(&t, "%s", buffer_string(&groups));
    }
    text_table_print(&t);
}

static void print_user_result(const Arguments *a, json_object *out) {
    if (*jtree_get_string(out, "invitation")) {
        log_info("send this link to %s; it works once, within 7 days", a->more[0]);
        puts(jtree_get_string(out, "invitation"));
    } else if (*jtree_get_string(out, "portal")) {
        print_escaped("%s can sign in at %s", a->more[0], jtree_get_string(out, "portal"));
    } else if (strcmp(a->operand, "remove") == 0) {
        print_escaped("removed %s", a->more[0]);
        JTREE_FOREACH(dir, jtree_member(out, "folders", json_type_array))
            print_escaped("their files are now in %s", json_object_get_string(dir));
    } else
        print_users(jtree_member(out, "users", json_type_array));
}

bool command_user(const Arguments *a, json_object *out) {
    AUTO_JTREE json_object *request = control_request("people");
    AUTO_BUFFER Buffer groups = {0};

    for (Slice rest = buffer_slice(&a->claims), line; slice_split(&rest, '\n', &line);)
        buffer_printf(&groups, "%.*s\n", SLICE_ARGS(slice_skip(line, strlen(CLAIM_GROUP))));
    jtree_put_bytes(request, "groups", buffer_slice(&groups));
    jtree_put_bool(request, "admin", a->admin);
    if ((a->password_stdin && !put_input(request, "password", "Password: ")) ||
        !ask(a, "user", request, out))
        return false;
    if (!a->json)
        print_user_result(a, out);
    return strcmp(a->operand, "remove") != 0 || token_revoke_all_of(a, a->more[0]);
}

static void print_credentials(json_object *credentials) {
    static const char *const keys[] = {"user", "server", "name"};
    TextTable t;

    text_table_init(&t,
                    (const char *[]){"USER", "SERVER", "NAME", "SAVED", "NOT USED, BECAUSE", NULL});
    JTREE_FOREACH(credential, credentials) {
        char date[32] = "";
        struct tm parts;

        for (size_t i = 0; i < ELEMENTSOF(keys); i++)
            text_table_add(&t, "%s", jtree_get_string(credential, keys[i]));
        if (gmtime_r(&(time_t){jtree_get_int(credential, "saved")}, &parts))
            strftime(date, sizeof date, "%FT%TZ", &parts);
        text_table_add(&t, "%s", date);
        text_table_add(&t, "%s", jtree_get_string(credential, "unused"));
    }
    text_table_print(&t);
}

bool command_credential(const Arguments *a, json_object *out) {
    AUTO_JTREE json_object *request = control_request("people");
    bool is_set = strcmp(a->operand, "set") == 0;

    jtree_put_bytes(request, "server", slice_of(a->more[1]));
    jtree_put_bytes(request, "name", slice_of(a->more[2]));
    if ((is_set && !put_input(request, "value", "Value: ")) || !ask(a, "credential", request, out))
        return false;
    if (!a->json && strcmp(a->operand, "list") == 0)
        print_credentials(jtree_member(out, "credentials", json_type_array));
    else if (!a->json)
        puts(is_set ? "saved" : "removed");
    return true;
}
