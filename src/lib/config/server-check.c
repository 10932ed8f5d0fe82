#include "lib/config/server-check.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/dialect.h"
#include "lib/config/variant-config.h"
#include "lib/json/json-text.h"

#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

int server_find_command(const ServerConfig *server, const char *command, const char *base) {
    AUTO_FREE char *found = NULL;

    return path_find_command(command, strv_env_get(server->env, SLICE("PATH")), base, &found);
}

bool is_windows_path(const char *path) {
    return MATCHES_ANY(path, "[A-Za-z]:[/\\]*", "\\\\*");
}

static const char *hint_for(const char *path, bool has_args) {
    if (is_windows_path(path) || MATCHES_ANY(path, "*.exe", "*.cmd", "*.bat"))
        return "; that is a Windows path, so give the program's place on this host";
    if (path[0] == '~' || strstr(path, "/~"))
        return "; ~ is not expanded, but ${HOME} is";
    if (slice_is(slice_of(path), "cmd") || slice_is(slice_of(path), "wsl") || strstr(path, ":\\"))
        return "; that is for Windows, so give the program that it starts";
    return has_args && strchr(path, ' ') ? "; with args, the command is not split into words" : "";
}

static void report_missing(Document *d, const WrittenServer *written, const ServerConfig *server,
                           int priority) {
    Slice entry = written->entry->value;
    const char *command = server->argv[0], *search = strv_env_get(server->env, SLICE("PATH"));
    int r = server_find_command(server, command, server->cwd);
    Slice cwd = jtext_find(entry, "cwd");

    if (!path_is_dir(server->cwd))
        document_report(d, priority, cwd.data ? cwd : entry, "cwd %s is not a folder%s",
                        server->cwd, hint_for(server->cwd, false));
    else if (r == -ENOENT && !strchr(command, '/'))
        document_report(d, priority, written->command, "command \"%s\" is not found in PATH=%s%s",
                        command, search ? search : PATH_DEFAULT,
                        hint_for(command, written->has_args));
    else if (r < 0)
        document_report(d, priority, written->command, "command \"%s\" cannot be run: %s%s",
                        command, strerror(-r), hint_for(command, written->has_args));

    if (server->stop_argv &&
        (r = server_find_command(server, server->stop_argv[0], server->cwd)) < 0)
        document_report(d, priority,
                        jtext_find(entry, "stopCommand").data ? jtext_find(entry, "stopCommand")
                                                              : entry,
                        "stopCommand \"%s\" cannot be run: %s", server->stop_argv[0], strerror(-r));
}

static void check_combinations(Document *d, Slice place, const ServerConfig *server) {
    const AccessConfig *access = &server->access;
    bool is_broadcast = server->scope == SCOPE_BROADCAST;

    if (is_broadcast &&
        (name_rules_restrict(&access->tools) || access->n_users > 0 || access->header_env))
        document_error(
            d, place,
            "tools, users and headerEnv cannot be enforced under the scope \"broadcast\"");
    if (is_broadcast &&
        (server->pin || server->renames.count > 0 || access_restricts_beyond_tools(access)))
        document_error(
            d, place,
            "pin, rename, resources and prompts cannot be enforced under the scope \"broadcast\"");
    if (is_broadcast && (server->rules.count > 0 || server->recording == RECORDS_ALL ||
                         server->mask.patterns.count > 0 || server->max_result_size > 0))
        document_error(d, place,
                       "rules, \"record\": \"all\", patterns in mask, and maxResultSize cannot be "
                       "enforced under the scope \"broadcast\"");
    if (is_broadcast && (server->max_calls > 0 || server->json_only))
        document_warning(
            d, place,
            "maxCallsPerProcess and responses have no effect under the scope \"broadcast\"");
    if (server->uses_user_data && (is_broadcast || server->scope == SCOPE_SHARED))
        document_error(d, place,
                       "with ${user.data} it cannot be shared between users: give it the scope "
                       "\"user\" or \"session\"");
    if (server->warm > 0 && server->uses_user_data)
        document_warning(d, place, "warm has no effect with ${user.data}");
    else if (server->warm > 0 &&
             (is_broadcast || access->header_env || access_has_portal_credentials(access)))
        document_warning(d, place, "warm has no effect %s",
                         is_broadcast         ? "under the scope \"broadcast\""
                         : access->header_env ? "with headerEnv"
                                              : "with people's own credentials");
    else if (server->max_processes > 0 && server->warm > server->max_processes)
        document_warning(d, place, "warm is more than maxProcesses, which spares count toward");
}

static bool exists_in(const char *dir, const char *path) {
    AUTO_FREE char *whole = dir ? path_join(dir, path) : NULL;

    return whole && access(whole, F_OK) == 0;
}

/* Returns true if the argument is the script that an interpreter is to run. */
static bool is_script(char *const *argv, size_t i) {
    const char *program = strrchr(argv[0], '/') ? strrchr(argv[0], '/') + 1 : argv[0];

    return (i == 1 || (i == 2 && MATCHES_ANY(argv[1], "-u", "-jar", "run"))) &&
           MATCHES_ANY(program, "node", "python*", "bun", "deno", "java", "ruby", "php") &&
           MATCHES_ANY(argv[i], "*.[jt]s", "*.[cm]js", "*.py", "*.jar", "*.rb", "*.php") &&
           !strstr(argv[i], "://") && argv[i][0] != '-';
}

static void check_paths_in_args(Document *d, const WrittenServer *w, const ServerConfig *server,
                                int priority) {
    AUTO_FREE char *beside = path_dir_of(d->path), *project = dialect_project_dir(d->path);
    bool has_cwd = jtext_find(w->entry->value, "cwd").data || jtext_find(w->defaults, "cwd").data;

    for (size_t i = 1; server->argv[i]; i++) {
        const char *arg = server->argv[i];
        bool is_missing = !exists_in(server->cwd, arg) && strpbrk(arg, "./");
        const char *found = !is_missing               ? NULL
                            : exists_in(project, arg) ? project
                            : exists_in(beside, arg)  ? beside
                                                      : NULL;

        if (is_windows_path(arg))
            document_report(d, is_script(server->argv, i) ? priority : LOG_WARNING, w->command,
                            "\"%s\" in args is a Windows path; give its place on this host", arg);
        else if (found)
            document_report(d, is_script(server->argv, i) ? priority : LOG_WARNING, w->command,
                            "\"%s\" is not in %s, where the server starts; add \"cwd\": \"%s\"",
                            arg, server->cwd, found);
        else if (is_missing && is_script(server->argv, i))
            document_report(d, priority, w->command, "there is no file \"%s\" (cwd is %s)%s", arg,
                            server->cwd, hint_for(arg, false));
        else if (!has_cwd && MATCHES_ANY(arg, ".", "./*", "../*"))
            document_warning(d, w->command,
                             "a relative path in args starts at %s, since there is no cwd",
                             server->cwd);
    }
}

/* The client that such a file comes from resolves a relative cwd against the project directory. */
static void check_cwd(Document *d, Slice cwd, const ServerConfig *server) {
    AUTO_FREE char *project = dialect_project_dir(d->path);

    if (project && jtext_is_string(cwd) && !strchr("/$~\"", cwd.data[1]) &&
        !slice_starts_with(cwd, SLICE("\"..")))
        document_warning(d, cwd,
                         "cwd starts at the folder of this file, and so is %s; for the project's, "
                         "begin it with ${workspaceFolder}",
                         server->cwd);
}

/* Only a variable's name is shown, since the rest may be a secret. */
static void check_text(Document *d, Slice value) {
    for (size_t i = 1; jtext_is_string(value) && i + 1 < value.size; i++) {
        const char *at = value.data + i;
        Slice rest = slice_skip(value, i);
        bool is_opencodes = slice_starts_with(rest, SLICE("{env:"));
        const char *name = at + (is_opencodes ? 5 : 1);

        if (!strchr("\" =:", at[-1]))
            continue;

        int size = (int)strspn(name, UPPER_CASE);
        if (slice_starts_with(rest, SLICE("~/")) || slice_is(value, "\"~\""))
            document_warning(d, value,
                             "~ is passed on as it is; write ${HOME} for the home folder");
        else if (size > 1 && !char_is_digit(*name) &&
                 (is_opencodes || (*at == '$' && strchr("\"/: ", name[size])) ||
                  (*at == '%' && name[size] == '%')))
            document_warning(d, value, "%.*s is passed on as it is; write ${%.*s} for the variable",
                             (int)(name - at) + size + (*at != '$'), at, size, name);
    }
}

static void check_texts(Document *d, Slice container) {
    Slice rest = jtext_is_array(container) || jtext_is_object(container) ? jtext_inside(container)
                                                                         : SLICE_NONE;

    /* A script's variables are for its shell to expand. */
    if (jtext_array_has(container, SLICE("-c")) || jtext_array_has(container, SLICE("-lc")))
        return;
    for (Slice value; (value = jtext_take_token(&rest)).data;)
        check_text(d, value);
}

static bool is_in_a_home(const char *text) {
    const char *path = strchr(text, '=') && text[0] != '/' ? strchr(text, '=') + 1 : text;

    return MATCHES_ANY(path, "/home", "/home/*", "/root", "/root/*", "/run/user/*");
}

#define HIDDEN \
    "the pool cannot see /home, /root or /run/user; use /srv or /opt, or a drop-in with " \
    "BindPaths="

static void check_opened(Document *d, Slice place, const char *key, char *const *paths,
                         int priority) {
    for (; paths && *paths; paths++)
        if (access(*paths, F_OK) < 0)
            document_report(d, priority, place, "sandbox.%s: %s: %s", key, *paths, strerror(errno));
        else if (d->report->hides_homes && is_in_a_home(*paths))
            document_report(d, priority, place, "sandbox.%s: %s: " HIDDEN, key, *paths);
}

static void check_homes(Document *d, Slice place, const ServerConfig *server, int priority) {
    if (is_in_a_home(server->cwd))
        document_report(d, priority, place, "cwd %s: " HIDDEN, server->cwd);
    for (char **arg = server->argv; *arg; arg++)
        if (is_in_a_home(*arg))
            document_report(d, priority, place, "%s: " HIDDEN, *arg);
    for (char **assignment = server->env; assignment && *assignment; assignment++)
        if (is_in_a_home(*assignment))
            document_warning(d, place, "env.%.*s: " HIDDEN, (int)strcspn(*assignment, "="),
                             *assignment);
}

static void check_unread_variables(Document *d, Slice entry, int priority) {
    AUTO_FREE char *file = document_secrets_path(d->path);

    if (jtext_find(entry, "envFile").data)
        document_report(d, priority, jtext_find(entry, "envFile"),
                        "envFile is not read: put its lines in %s, and name each in env, as "
                        "\"KEY\": \"${KEY}\"",
                        file ?: "the .env file");
    if (jtext_find(entry, "env_vars").data)
        document_report(d, priority, jtext_find(entry, "env_vars"),
                        "env_vars is not read: name each in env, as \"KEY\": \"${KEY}\"");
}

void server_check(Document *d, const WrittenServer *written, const ServerConfig *server,
                  MissingPolicy missing) {
    static const char *const lists[] = {"command", "args", "env", "environment"};
    int priority = missing == MISSING_IS_ERROR ? LOG_ERR : LOG_WARNING;
    Slice entry = written->entry->value;
    Variant v;

    check_combinations(d, written->entry->place, server);
    if (server->origin)
        check_texts(d, jtext_find(entry, "headers"));
    if (!server->argv || !server->cwd || missing == MISSING_IS_FINE)
        return;
    report_missing(d, written, server, priority);
    check_paths_in_args(d, written, server, priority);
    check_cwd(d, jtext_find(entry, "cwd"), server);
    check_unread_variables(d, entry, priority);
    VARIANTS_FOREACH(v, server) {
        bool is_own = v.argv == server->argv;

        if (is_own || !strv_equal(v.sandbox.read, server->sandbox.read))
            check_opened(d, written->entry->place, "read", v.sandbox.read, priority);
        if (is_own || !strv_equal(v.sandbox.write, server->sandbox.write))
            check_opened(d, written->entry->place, "write", v.sandbox.write, priority);
    }
    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        check_texts(d, jtext_find(entry, lists[i]));
    if (d->report->hides_homes)
        check_homes(d, written->entry->place, server, priority);
}
