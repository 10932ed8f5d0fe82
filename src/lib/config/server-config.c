#include "lib/config/server-config.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/added-config.h"
#include "lib/config/dialect.h"
#include "lib/config/expand.h"
#include "lib/config/personal-config.h"
#include "lib/config/policy-check.h"
#include "lib/config/remote-config.h"
#include "lib/config/secrets-config.h"
#include "lib/config/server-check.h"
#include "lib/config/server-settings.h"
#include "lib/config/variant-config.h"
#include "lib/json/json-text.h"

/* The variables that a server inherits from the pool. */
static const char *const inherited_variables[] = {
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TMPDIR",
    "XDG_*_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
};

void server_config_clear(ServerConfig *server) {
    free(server->name);
    free(server->cwd);
    free(server->prefix);
    free(server->added_by);
    free(server->origin);
    free(server->install_obstacle);
    package_spec_clear(&server->package);
    jtree_unref(&server->personal);
    renames_clear(&server->renames);
    strv_clear(&server->argv);
    strv_clear(&server->stop_argv);
    strv_clear(&server->env);
    strv_clear(&server->secrets);
    strv_clear(&server->used_secrets);
    strv_clear(&server->digests);
    call_rules_clear(&server->rules);
    mask_patterns_clear(&server->mask.patterns);
    access_config_clear(&server->access);
    sandbox_config_clear(&server->sandbox);
    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        free(server->paths[i]);
    *server = (ServerConfig){0};
}

static void draft_clear(ServerDraft *draft) {
    server_config_clear(&draft->server);
    name_rules_clear(&draft->clients_tools);
    strv_clear(&draft->args);
}

static bool is_inherited(const char *assignment) {
    AUTO_FREE char *name = strndup(assignment, strcspn(assignment, "="));

    for (size_t i = 0; name && i < ELEMENTSOF(inherited_variables); i++)
        if (fnmatch(inherited_variables[i], name, 0) == 0)
            return true;
    return false;
}

static void draft_begin(ServerDraft *draft, Document *d, const char *name,
                        const EntryContext *context, bool whole_environment) {
    char ***env = &draft->server.env;
    bool ok = (draft->server.name = strdup(name)) && strv_env_put(env, "PATH=" PATH_DEFAULT) == 0;

    for (char *const *variable = document_environment(d); ok && *variable; variable++)
        if (whole_environment || is_inherited(*variable))
            ok = strv_env_put(env, *variable) == 0;
    document_allocated(d, ok);

    /* These are from the service manager to the pool. With them a server could pose as the pool. */
    strv_env_remove(*env, SLICE("NOTIFY_SOCKET"));
    strv_env_remove(*env, SLICE("LISTEN_FDS"));
    strv_env_remove(*env, SLICE("LISTEN_PID"));

    settings_apply_defaults(d, server_settings, draft);
    draft->server.sandbox = SANDBOX_CONFIG_INIT;
    draft->server.has_auth = draft->server.sandbox.is_on = context->has_auth;
    draft->server.sandbox.is_off_without_auth = !context->has_auth && !whole_environment;
    if (context->defaults.data) {
        d->muted = true;
        settings_read(d, server_settings, "defaults", context->defaults, draft);
        d->muted = false;
    }
}

static bool draft_finish(ServerDraft *draft, ServerConfig *server) {
    *server = draft->server;
    draft->server = (ServerConfig){0};
    return server->name && server->argv;
}

void server_config_check_defaults(Document *d, Slice defaults) {
    CLEANUP(draft_clear) ServerDraft draft = {0};

    settings_apply_defaults(d, server_settings, &draft);
    settings_read(d, server_settings, "defaults", defaults, &draft);
}

static void anchor_command(Document *d, char **argv, const char *base) {
    if (!argv || !strchr(argv[0], '/') || is_windows_path(argv[0]))
        return;

    char *path = path_join(base, argv[0]);
    if (document_allocated(d, path)) {
        free(argv[0]);
        argv[0] = path;
    }
}

/* `base` is the directory that a relative command is resolved against. */
static void resolve_argv(Document *d, ServerDraft *draft, const char *base) {
    ServerConfig *server = &draft->server;
    AUTO_FREE char *written = document_text(d, "command", draft->command);
    AUTO_FREE char *whole = NULL;
    int r;

    if (!written)
        return;
    d->per_process = !draft->args;
    whole = expand_variables(d, "command", draft->command, written);
    d->per_process = false;
    if (!whole)
        return;

    if (draft->args || draft->is_split || server_find_command(server, whole, base) == 0) {
        r = strv_push(&server->argv, slice_of(whole)) ?: strv_extend(&server->argv, draft->args);
        document_allocated(d, r == 0);
    } else
        r = expand_command(d, "command", draft->command, written, &server->argv);

    if (r == 0 && (!server->argv || !*server->argv[0])) {
        document_error(d, draft->command, "command is empty");
        strv_clear(&server->argv);
    }
    anchor_command(d, server->argv, base);
    anchor_command(d, server->stop_argv, base);
}

static void resolve(Document *d, ServerDraft *draft) {
    ServerConfig *server = &draft->server;
    AUTO_FREE char *file_dir = path_dir_of(d->path);
    AUTO_FREE char *given = TAKE_PTR(server->cwd);
    const char *home = strv_env_get(document_environment(d), SLICE("HOME"));

    server->has_cwd = given;
    server->cwd = given ? path_join(file_dir, given) : strdup(path_is_dir(home) ? home : "/");
    if (document_allocated(d, server->cwd))
        resolve_argv(d, draft, given ? server->cwd : file_dir);
}

/* An entry that is not served is not read either, so it may use variables that are not set. */
static bool is_wanted(Document *d, const ConfigMember *entry, const ServerDraft *draft) {
    Slice disabled = jtext_find(entry->value, "disabled");
    Slice enabled = jtext_find(entry->value, "enabled");

    if (slice_is(disabled, "true") || slice_is(enabled, "false") ||
        (draft->disabled && !disabled.data && !enabled.data))
        return false;
    if (!dialect_is_entry(entry->value) && jtext_is_object(jtext_find(entry->value, "settings"))) {
        document_warning(d, entry->place,
                         "skipped: it is an extension of Zed's, and has no command");
        return false;
    }
    return true;
}

/* opencode has the command and its arguments in one list, and older Zed releases in an object. */
static void unpack_command(Document *d, ServerDraft *draft) {
    Slice whole = draft->command;

    if (jtext_is_array(whole) && !jtext_is_empty(whole)) {
        AUTO_STRV char **words = NULL;
        Slice rest = jtext_inside(whole);

        draft->command = jtext_take_token(&rest);
        server_args_read(d, "command", whole, &words);
        if (words)
            document_allocated(d, strv_extend(&words, draft->args) == 0);
        strv_clear(&draft->args);
        if (words)
            document_allocated(d, strv_extend(&draft->args, words + 1) == 0);
        draft->is_split = true;
    } else if (jtext_is_string(jtext_find(whole, "path"))) {
        draft->command = jtext_find(whole, "path");
        if (jtext_find(whole, "args").data)
            server_args_read(d, "args", jtext_find(whole, "args"), &draft->args);
        if (jtext_find(whole, "env").data)
            setting_env(d, "env", jtext_find(whole, "env"), &draft->server.env);
    }
}

/* Includes the whole .env file, since the servers of a pool can read each other's secrets. */
static void collect_secrets(Document *d, ServerConfig *server) {
    bool ok = strv_extend(&server->secrets, d->secrets) == 0;

    for (char **assignment = server->env; assignment && *assignment; assignment++)
        if (variable_is_named_as_secret(*assignment))
            ok &= strv_push(&server->secrets, slice_of(*assignment)) == 0;
    document_allocated(d, ok);
}

static bool any_holds(char *const *texts, const char *mark) {
    for (; texts && *texts; texts++)
        if (strstr(*texts, mark))
            return true;
    return false;
}

static bool uses(const ServerConfig *server, const char *mark) {
    for (size_t i = 0; i < server->access.n_users; i++)
        if (any_holds(server->access.users[i].env, mark) ||
            any_holds(server->access.users[i].variant.argv, mark))
            return true;
    return any_holds(server->argv, mark) || any_holds(server->stop_argv, mark) ||
           any_holds(server->env, mark);
}

static void note_dirs(ServerDraft *draft) {
    ServerConfig *server = &draft->server;

    server->uses_server_data = uses(server, KEEPER_MARK_SERVER_DATA);
    server->uses_user_data = uses(server, KEEPER_MARK_USER_DATA);
    /* Two processes would overwrite each other's data, and in many servers so would two calls. */
    if (server->uses_user_data && !server->has_max_calls)
        server->max_calls = 1;
    if (server->uses_user_data && server->scope == SCOPE_SESSION)
        server->scope = SCOPE_USER;
}

static void note_package(Document *d, ServerDraft *draft) {
    ServerConfig *server = &draft->server;
    AUTO_BUFFER Buffer obstacle = {0};

    if (!server->sandbox.is_on || !draft->install)
        return;
    document_allocated(d, package_spec_parse(server->argv, server->has_cwd ? server->cwd : NULL,
                                             &server->package, &obstacle) == 0);
    if (obstacle.size > 0)
        server->install_obstacle = buffer_take(&obstacle);
}

/* A tool that a pasted file hides from its client stays hidden. */
static void add_clients_tools(Document *d, const ConfigMember *entry, ServerDraft *draft) {
    NameRules *own = &draft->server.access.tools, *pasted = &draft->clients_tools;

    if (pasted->deny)
        document_allocated(d, strv_extend(&own->deny, pasted->deny) == 0);
    if (pasted->only_allowed && own->only_allowed)
        document_report(d, LOG_UNSAFE, entry->place,
                        "tools and a client's key both list the tools that are allowed; keep one");
    else if (pasted->only_allowed) {
        own->only_allowed = true;
        own->allow = TAKE_PTR(pasted->allow);
    }
}

static void read_entry(Document *d, const ConfigMember *entry, const EntryContext *context,
                       ServerDraft *draft) {
    Slice defaults = context->defaults;

    if (!server_path_is_routable(slice_of(entry->key)))
        document_error(d, entry->place,
                       "the name must fit in a URL's path: 1 to %d printable bytes, and no part "
                       "between slashes that is empty, \".\" or \"..\"",
                       SERVER_NAME_MAX);

    bool is_remote = dialect_is_remote(entry->value);
    settings_read_among(d, server_settings, "the entry", entry->value, draft,
                        is_remote ? remote_config_has_key : dialect_is_entry_key);
    add_clients_tools(d, entry, draft);
    unpack_command(d, draft);
    if (is_remote)
        remote_config_read(d, entry, &draft->server);
    else if (jtext_is_string(draft->command))
        resolve(d, draft);
    else if (draft->command.data)
        document_error(d, draft->command, "command must be a string; its arguments go in args");
    else if (jtext_is_object(entry->value))
        document_error(d, entry->place, "command is missing");

    /* An entry with a URL runs the relay's own program, which gets no sandbox. */
    if (is_remote && draft->server.sandbox.is_on && jtext_find(entry->value, "sandbox").data)
        document_warning(d, entry->place, "sandbox has no effect with a url");
    if (is_remote)
        sandbox_config_clear(&draft->server.sandbox);
    note_package(d, draft);
    added_config_confine(d, entry, &draft->server);
    variants_read(d, jtext_find(entry->value, "users").data ? entry->value : defaults,
                  strv_length(draft->args), &draft->server);
    note_dirs(draft);
    secrets_config_finish(d, entry, &draft->server);
    personal_config_read(d, entry, &draft->server);
    collect_secrets(d, &draft->server);
    settings_take_digests(server_settings, defaults, &draft->server.digests);
    settings_take_digests(server_settings, entry->value, &draft->server.digests);
    policy_check_rules(d, entry, defaults, &draft->server.access);
    server_check(d, &(WrittenServer){entry, defaults, draft->command, draft->args}, &draft->server,
                 is_remote ? MISSING_IS_FINE : context->missing);
}

bool server_config_read(Document *d, const ConfigMember *entry, const EntryContext *context,
                        ServerConfig *server) {
    CLEANUP(draft_clear) ServerDraft draft = {0};

    d->server = entry->key;
    d->used_secrets = &draft.server.used_secrets;
    draft_begin(&draft, d, entry->key, context, false);

    /* Pasted files have remote entries that only their own client can use, e.g. with a prompt. */
    d->is_lenient = dialect_is_remote(entry->value);
    d->has_fault = d->has_unsafe_key = false;
    if (is_wanted(d, entry, &draft))
        read_entry(d, entry, context, &draft);
    d->server = NULL;
    d->used_secrets = NULL;
    d->is_lenient = false;
    return draft_finish(&draft, server) && !d->has_fault;
}

bool server_config_wrap(Document *d, const char *name, char *const *argv,
                        const EntryContext *context, ServerConfig *server) {
    CLEANUP(draft_clear) ServerDraft draft = {0};

    draft_begin(&draft, d, name, context, true);
    document_allocated(d, strv_extend(&draft.server.argv, argv) == 0);
    note_dirs(&draft);
    if (draft.server.sandbox.is_on && !draft.server.cwd)
        document_allocated(d, (draft.server.cwd = getcwd(NULL, 0)));
    draft.server.has_cwd = draft.server.cwd;
    note_package(d, &draft);
    variants_read(d, context->defaults, 0, &draft.server);
    return draft_finish(&draft, server);
}
