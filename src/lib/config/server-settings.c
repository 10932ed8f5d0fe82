#include "lib/config/server-settings.h"

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/call-settings.h"
#include "lib/config/dialect.h"
#include "lib/config/expand.h"
#include "lib/config/personal-config.h"
#include "lib/config/remote-config.h"
#include "lib/json/json-text.h"

static void read_command(Document *d, const char *key, Slice value, void *field) {
    *(Slice *)field = value;
}

void server_args_read(Document *d, const char *key, Slice value, void *field) {
    d->per_process = true;
    setting_list(d, key, value, NULL, field);
    d->per_process = false;
}

static void read_stop_command(Document *d, const char *key, Slice value, void *field) {
    AUTO_FREE char *text = jtext_is_string(value) ? document_text(d, key, value) : NULL;

    strv_clear(field);
    if (text)
        expand_command(d, key, value, text, field);
    else if (jtext_is_array(value))
        server_args_read(d, key, value, field);
    else if (!jtext_is_string(value) && !slice_is(value, "null"))
        document_error(d, value, "%s must be a string, or a list of its words", key);
}

const char *const scope_names[] = {"session", "user", "shared", "broadcast", NULL};

static const SettingType type_scope = {.choices = scope_names},
                         type_era = {.choices = (const char *[]){"auto", "legacy", "modern", "both",
                                                                 NULL}},
                         type_responses = {.choices = (const char *[]){"auto", "json", NULL}},
                         type_revive = {"boolean or `\"notify\"`",
                                        SCHEMA_OF("boolean") ", " SCHEMA_IS("\"notify\"")},
                         type_command = {"string or list", .also = &type_one_or_list},
                         type_auto_update = {"duration", SCHEMA_IS("false"),
                                             .also = &type_duration};

static void read_scope(Document *d, const char *key, Slice value, void *field) {
    int scope = setting_choose(d, key, value, scope_names);

    if (scope >= 0)
        *(Scope *)field = scope;
}

static void read_era(Document *d, const char *key, Slice value, void *field) {
    int era = setting_choose(d, key, value, type_era.choices);

    if (era >= 0)
        *(EraSetting *)field = era;
}

static void read_responses(Document *d, const char *key, Slice value, void *field) {
    *(bool *)field = setting_choose(d, key, value, type_responses.choices) == 1;
}

static void read_revive(Document *d, const char *key, Slice value, void *field) {
    if (slice_is(value, "\"notify\""))
        *(Revive *)field = REVIVE_NOTIFY;
    else if (slice_is(value, "true") || slice_is(value, "false"))
        *(Revive *)field = slice_is(value, "true") ? REVIVE_SILENTLY : REVIVE_NEVER;
    else
        document_error(d, value, "%s must be \"notify\", true or false", key);
}

bool server_path_is_routable(Slice path) {
    if (!text_is_printable(path) || path.size > SERVER_NAME_MAX)
        return false;
    for (bool more = true; more;) {
        Slice segment;

        more = slice_split(&path, '/', &segment);
        if (segment.size == 0 || slice_is(segment, ".") || slice_is(segment, ".."))
            return false;
    }
    return true;
}

static void read_path(Document *d, const char *key, Slice value, void *field) {
    AUTO_FREE char *path = document_text(d, key, value);
    size_t size = path ? strlen(path) : 0;

    if (!path)
        return;

    bool rooted = path[0] == '/';
    if (rooted && path[size - 1] == '/')
        path[size - 1] = '\0';
    if (!rooted || strpbrk(path, "?#") || (*path && !server_path_is_routable(slice_of(path + 1)))) {
        document_error(d, value, "paths.%s must be a path such as \"/events\"", key);
        return;
    }
    free(*(char **)field);
    *(char **)field = TAKE_PTR(path);
}

static const Setting path_settings[] = {
    {"mcp", read_path, ENDPOINT_MCP * sizeof(char *), .type = &type_string,
     .default_help = "`\"/mcp\"`", .help = "For Streamable HTTP."},
    {"sse", read_path, ENDPOINT_SSE * sizeof(char *), .type = &type_string,
     .default_help = "`\"/sse\"`", .help = "For the stream of HTTP+SSE."},
    {"message", read_path, ENDPOINT_MESSAGE * sizeof(char *), .type = &type_string,
     .default_help = "`\"/message\"`", .help = "For its messages."},
    {0},
};

static const SettingType type_paths = {"object", .tables = {path_settings}};

static void read_paths(Document *d, const char *key, Slice value, void *field) {
    char **paths = field;

    settings_read(d, path_settings, key, value, paths);
    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        for (size_t j = i + 1; j <= ENDPOINT_COUNT; j++) {
            const char *other = j < ENDPOINT_COUNT ? paths[j] : "/healthz";

            if (paths[i] && other && strcmp(paths[i], other) == 0)
                document_error(d, value, "%s: \"%s\" would have two meanings", key, other);
        }
}

static void read_prefix(Document *d, const char *key, Slice value, void *field) {
    char **prefix = field;

    setting_text(d, key, value, prefix);
    if (slice_is(value, "\"\""))
        document_allocated(d, (*prefix = strdup("")));
    else if (*prefix && strlen(*prefix) > SERVER_NAME_MAX)
        document_error(d, value, "%s must be at most %d bytes", key, SERVER_NAME_MAX);
}

static void read_enabled(Document *d, const char *key, Slice value, void *field) {
    bool enabled = !*(bool *)field;

    setting_bool(d, key, value, &enabled);
    *(bool *)field = !enabled;
}

static void read_clients_allow(Document *d, const char *key, Slice value, void *field) {
    setting_list(d, key, value, glob_check, &((NameRules *)field)->allow);
    ((NameRules *)field)->only_allowed = jtext_is_array(value);
}

static void read_clients_deny(Document *d, const char *key, Slice value, void *field) {
    AUTO_STRV char **names = NULL;

    setting_list(d, key, value, glob_check, &names);
    if (names)
        document_allocated(d, strv_extend(&((NameRules *)field)->deny, names) == 0);
}

static void read_max_calls(Document *d, const char *key, Slice value, void *draft) {
    ((ServerDraft *)draft)->server.has_max_calls = true;
    setting_number(d, key, value, &((ServerDraft *)draft)->server.max_calls);
}

static void read_auto_update(Document *d, const char *key, Slice value, void *field) {
    if (slice_is(value, "false") || slice_is(value, "null")) {
        *(usec_t *)field = 0;
        return;
    }
    setting_duration(d, key, value, field);
    /* A delay of zero must not be stored as 0, which means never. */
    *(usec_t *)field = MAX(*(usec_t *)field, 1);
}

static void read_misplaced(Document *d, const char *key, Slice value, void *field) {
    document_report(d, LOG_UNSAFE, value, "%s belongs under \"%s\"", key,
                    strcmp(key, "deny") == 0                  ? "tools"
                    : MATCHES_ANY(key, "approvers", "unless") ? "rules"
                                                              : "sandbox");
}

#define SERVER(field) offsetof(ServerDraft, server.field)

const Setting server_settings[] = {
    {"command", read_command, offsetof(ServerDraft, command), .type = &type_command,
     .heading = "What runs",
     .help = "The program, looked up in the server's `PATH`. No shell is involved. With no `args`, "
             "a string that names no file is split into words, with quotes as in a shell."},
    {"args", server_args_read, offsetof(ServerDraft, args), .type = &type_list,
     .help = "Its arguments."},
    {"env", setting_env, SERVER(env), .type = &type_variables,
     .see = "configuration.md#a-servers-environment", .help = "Its variables. `null` removes one."},
    {"environment", setting_env, SERVER(env), .type = &type_variables, .alias_of = "env"},
    {"cwd", setting_text, SERVER(cwd), .type = &type_string, .default_help = "its home",
     .help = "Its working directory, where a relative `command` starts too. Without it that starts "
             "at the pool file's directory, as a relative `cwd` does."},
    {"disabled", setting_bool, offsetof(ServerDraft, disabled), "false", RESTRICTS,
     .type = &type_boolean,
     .help = "Leaves the server out, without reading the rest of its entry."},
    {"enabled", read_enabled, offsetof(ServerDraft, disabled), NULL, RESTRICTS,
     .type = &type_boolean, .help = "The opposite of `disabled`."},
    {"install", setting_bool, offsetof(ServerDraft, install), "true", .type = &type_boolean,
     .see = "packages.md",
     .help = "Installs a sandboxed `npx` or `uvx` command once. `false` runs it as written at each "
             "start."},
    {"autoUpdate", read_auto_update, SERVER(auto_update), .type = &type_auto_update,
     .default_help = "off", .see = "packages.md#updates",
     .help = "Updates to the newest version that has been out this long."},
    {"sandbox", sandbox_config_read, SERVER(sandbox), NULL, RESTRICTS, .type = &type_sandbox,
     .default_help = "`true` with authentication, or else `false`", .see = "sandbox.md",
     .help = "What it may read, write and reach. `docker run` needs `false`."},
    {"memoryMax", setting_memory, SERVER(memory_max), NULL, RESTRICTS, .type = &type_size,
     .default_help = "none", .see = "sandbox.md#memory-and-tasks",
     .help = "A process tree that uses more memory is killed. From 1M."},
    {"tasksMax", setting_count, SERVER(tasks_max), "1024", RESTRICTS, .type = &type_number,
     .help = "The most processes and threads in one tree."},
    {"stopCommand", read_stop_command, SERVER(stop_argv), .type = &type_command,
     .see = "sessions.md#cleaning-up", .help = "Cleans up after each process."},
    {"addedBy", setting_text, SERVER(added_by), NULL, RESTRICTS, .type = &type_string,
     .help = "Marks an entry that was added in the portal. Delete it to take that over."},
    {"allow", access_read_allow, SERVER(access), NULL, RESTRICTS, .type = &type_one_or_list,
     .heading = "Who may do what", .default_help = "everyone",
     .see = "authorization.md#user-patterns",
     .help = "User patterns: who may use it. Anyone else gets 403, and a reload ends what they "
             "have open."},
    {"tools", name_rules_read, SERVER(access.tools), NULL, RESTRICTS, .type = &type_name_rules,
     .default_help = "all", .see = "authorization.md#filters",
     .help = "Which tools are open, for everyone. A plain list stands for `allow`."},
    {"includeTools", read_clients_allow, offsetof(ServerDraft, clients_tools), NULL, RESTRICTS,
     .type = &type_list, .alias_of = "tools"},
    {"enabled_tools", read_clients_allow, offsetof(ServerDraft, clients_tools), NULL, RESTRICTS,
     .type = &type_list, .alias_of = "tools"},
    {"disabledTools", read_clients_deny, offsetof(ServerDraft, clients_tools), NULL, RESTRICTS,
     .type = &type_list, .help = "Adds to `tools.deny`."},
    {"excludeTools", read_clients_deny, offsetof(ServerDraft, clients_tools), NULL, RESTRICTS,
     .type = &type_list, .alias_of = "disabledTools"},
    {"disabled_tools", read_clients_deny, offsetof(ServerDraft, clients_tools), NULL, RESTRICTS,
     .type = &type_list, .alias_of = "disabledTools"},
    {"prompts", name_rules_read_or_pass, SERVER(access.prompts), NULL, RESTRICTS,
     .type = &type_name_rules, .default_help = "all", .help = "The same, for prompts."},
    {"resources", name_rules_read_or_pass, SERVER(access.resources), NULL, RESTRICTS,
     .type = &type_name_rules, .default_help = "all",
     .help = "The same, for URIs, templates and skills."},
    {"users", access_read_users, SERVER(access), NULL, RESTRICTS, .type = &type_users,
     .help = "Settings by user pattern. The first that matches applies. Users whose `env`, `args` "
             "or `sandbox` differ never share a process."},
    {"rules", call_rules_read, SERVER(rules), NULL, RESTRICTS, .type = &type_rules,
     .see = "authorization.md#rules",
     .help = "Deny a call by its arguments, or hold it for approval."},
    {"approvalWait", approval_wait_read, SERVER(approval_wait), "\"45s\"", .type = &type_duration,
     .help = "How long a call waits for approval, up to an hour."},
    {"pin", setting_bool, SERVER(pin), "false", RESTRICTS, .type = &type_boolean,
     .see = "authorization.md#tool-pinning",
     .help = "Withholds a tool that is new or has changed, until you approve it."},
    {"clientRoots", setting_bool, SERVER(client_roots), "false", .type = &type_boolean,
     .see = "protocol.md#roots", .help = "Lets a client's roots reach the server."},
    {"maxCallsPerUser", setting_number, SERVER(access.calls_per_minute), "0", RESTRICTS,
     .type = &type_number, .see = "authorization.md#rate-limits-and-quotas",
     .help = "A rate limit: one user's requests a minute. Beyond it, 429, or through a hub a "
             "JSON-RPC error. 0 is no limit."},
    {"maxProcessesPerUser", setting_number, SERVER(access.max_processes), "0", RESTRICTS,
     .type = &type_number,
     .help = "At this many, one of the user's own idle processes is stopped, or the answer is 503. "
             "0 is no limit."},
    {"maxSessionsPerUser", setting_number, SERVER(access.max_sessions), "0", RESTRICTS,
     .type = &type_number,
     .help = "The same for sessions and, counted apart, for stateless requests in flight."},
    {"credentials", .type = &type_credentials, .heading = "Credentials and results",
     .see = "credentials.md#user-credentials",
     .help = "Describes each `${user.NAME}` to the people who enter it."},
    {"oauth", .type = &type_account,
     .help = "With a `url`: each person connects their own account there. With `true` the portal "
             "registers itself."},
    {"headerEnv", access_read_header_env, SERVER(access), NULL, RESTRICTS, .type = &type_variables,
     .see = "credentials.md#credentials-in-request-headers",
     .help = "Request headers, each with the variable that gets its value."},
    {"mask", mask_config_read, SERVER(mask), "true", RESTRICTS, .type = &type_mask,
     .see = "credentials.md#masking",
     .help = "Masks the entry's secrets in what the server sends. A list of regular expressions "
             "masks what they find too."},
    {"record", recording_read, SERVER(recording), NULL, RESTRICTS, .type = &type_recording,
     .default_help = "neither",
     .help = "Also keeps arguments in the call record, or with `\"all\"` results too, even without "
             "`audit`."},
    {"maxResultSize", result_size_read, SERVER(max_result_size), .type = &type_result_size,
     .default_help = "off", .see = "protocol.md#large-results",
     .help = "Cuts a tool's result at this much text, and offers the rest in parts."},
    {"scope", read_scope, SERVER(scope), "\"session\"", .type = &type_scope,
     .heading = "Processes and sessions",
     .default_help = "`\"session\"`; `\"user\"` with `${user.data}`", .see = "sessions.md#scopes",
     .help = "Who shares a process."},
    {"lazy", setting_bool, SERVER(lazy), "true", .type = &type_boolean,
     .see = "sessions.md#the-list-cache",
     .help = "Answers the handshake and the lists from the list cache, with no process. `false` "
             "suits a server whose lists change by themselves."},
    {"warm", setting_number, SERVER(warm), "0", .type = &type_number,
     .see = "sessions.md#warm-spares", .help = "How many spare processes are started ahead."},
    {"revive", read_revive, SERVER(revive), "\"notify\"", .type = &type_revive,
     .see = "sessions.md#revival", .help = "What becomes of a session whose process is gone."},
    {"maxProcesses", setting_count, SERVER(max_processes), NULL, RESTRICTS, .type = &type_number,
     .default_help =
         "all of the pool's if it is alone there; otherwise half, or 64 if that is more",
     .see = "sessions.md#at-the-process-limit",
     .help = "At this many, an idle process is stopped to make room."},
    {"maxCallsPerProcess", read_max_calls, 0, NULL, RESTRICTS, .type = &type_number,
     .default_help = "0; 1 with `${user.data}`",
     .help = "Further calls wait their turn. 0 is no limit."},
    {"maxSessions", setting_count, SERVER(max_sessions), "10000", RESTRICTS, .type = &type_number,
     .help = "At this many, the least recently used session with no process and no stream is "
             "forgotten, or a new one gets 503. Under `broadcast` it counts streams."},
    {"replaySize", setting_size, SERVER(replay_size), "\"4M\"", .type = &type_size,
     .help = "How much of its events a session keeps for resumption."},
    {"idleTimeout", setting_duration, SERVER(idle_timeout), "\"30m\"", .type = &type_duration,
     .heading = "Timeouts", .see = "sessions.md#idle-processes",
     .help = "Stops a process that has been idle this long."},
    {"listOnlyTimeout", setting_duration, SERVER(list_only_timeout), "\"30s\"",
     .type = &type_duration, .help = "The same, for one that has only been asked for lists."},
    {"startTimeout", setting_duration, SERVER(start_timeout), "\"60s\"", .type = &type_duration,
     .help = "How long a new process has for its first answer."},
    {"requestTimeout", setting_duration, SERVER(request_timeout), "\"10m\"", .type = &type_duration,
     .help = "How long a call may take after that, or a server may wait for its client. Progress "
             "restarts it."},
    {"sessionTimeout", setting_duration, SERVER(session_timeout), "\"24h\"", .type = &type_duration,
     .help = "Ends a session that has had no request and no open stream this long."},
    {"reconnectTimeout", setting_duration, SERVER(reconnect_timeout), "\"5s\"",
     .type = &type_duration,
     .help = "How long an HTTP+SSE session, or a server's request, waits for a client whose stream "
             "has broken."},
    {"stopTimeout", setting_duration, SERVER(stop_timeout), "\"2s\"", .type = &type_duration,
     .help = "The relay closes a server's input, waits this long, sends SIGTERM to its whole tree, "
             "waits again, and sends SIGKILL."},
    {"prefix", read_prefix, SERVER(prefix), .type = &type_string, .heading = "Names and protocol",
     .default_help = "its name", .see = "hubs.md#names",
     .help = "What its names begin with in a hub. `\"\"` leaves them as they are."},
    {"rename", renames_read, SERVER(renames), .type = &type_renames,
     .help = "Other names and descriptions for tools. Policy and the audit log go by the server's "
             "own name, which only an MCP App's widget can still call."},
    {"paths", read_paths, SERVER(paths),
     "{\"mcp\": \"/mcp\", \"sse\": \"/sse\", \"message\": \"/message\"}", .type = &type_paths,
     .help = "Other paths below the server's name."},
    {"stateless", setting_bool, SERVER(stateless), "true", .type = &type_boolean,
     .see = "eras.md#stateless-requests",
     .help = "`false` declines MCP 2026-07-28, so that clients fall back to sessions."},
    {"era", read_era, SERVER(era), "\"auto\"", .type = &type_era, .see = "eras.md#learning-the-era",
     .help = "Which revisions the server speaks, which saves finding that out."},
    {"responses", read_responses, SERVER(json_only), "\"auto\"", .type = &type_responses,
     .see = "protocol.md#streamable-http", .help = "`\"json\"` never sends a reply as a stream."},
    {"envFile", .is_misplaced = true},
    {"env_vars", .is_misplaced = true},
    {"network", read_misplaced, 0, NULL, RESTRICTS, .is_misplaced = true},
    {"secrets", read_misplaced, 0, NULL, RESTRICTS, .is_misplaced = true},
    {"deny", read_misplaced, 0, NULL, RESTRICTS, .is_misplaced = true},
    {"approvers", read_misplaced, 0, NULL, RESTRICTS, .is_misplaced = true},
    {"unless", read_misplaced, 0, NULL, RESTRICTS, .is_misplaced = true},
    {0},
};

const SettingType type_server = {"object", .tables = {server_settings, remote_settings},
                                 .ignored_keys = dialect_entry_keys, .title = "A server"};

bool server_config_has_key(const char *key) {
    return settings_have(server_settings, key);
}

const char *server_config_find_synonym(const char *written) {
    return settings_find_synonym(server_settings, written);
}

const char *server_config_find_restriction(const char *written) {
    return settings_find_restriction(server_settings, written);
}
