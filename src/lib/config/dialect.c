#include "lib/config/dialect.h"

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/json/json-text.h"

/* Gemini's "url" is for HTTP+SSE, and it prefers "httpUrl". */
Slice dialect_find_url(Slice entry) {
    static const char *const keys[] = {"httpUrl", "url", "serverUrl"};
    Slice url = SLICE_NONE;

    for (size_t i = 0; !url.data && i < ELEMENTSOF(keys); i++)
        url = jtext_find(entry, keys[i]);
    return url;
}

bool dialect_is_remote(Slice entry) {
    return !jtext_find(entry, "command").data && dialect_find_url(entry).data;
}

bool dialect_is_entry(Slice value) {
    return jtext_find(value, "command").data || dialect_find_url(value).data;
}

static bool has_entries(Slice object) {
    Slice rest = jtext_is_object(object) ? jtext_inside(object) : SLICE_NONE;

    while (jtext_take_token(&rest).data)
        if (dialect_is_entry(jtext_take_token(&rest)))
            return true;
    return false;
}

Slice dialect_find_servers(Slice root, const char **key) {
    /* Zed, Codex, VS Code's settings, Amp. */
    static const char *const keys[] = {"context_servers", "mcp_servers", "mcp.servers",
                                       "amp.mcpServers"};
    Slice mcp = jtext_find(root, "mcp");

    for (size_t i = 0; i < ELEMENTSOF(keys); i++)
        if (jtext_find(root, *key = keys[i]).data)
            return jtext_find(root, *key);
    /* opencode has its entries directly under "mcp", and VS Code one level down. */
    *key = "mcp";
    return has_entries(mcp) ? mcp : jtext_find(mcp, "servers");
}

char *const dialect_entry_keys[] = {"type",
                                    "transport",
                                    "transportType",
                                    "name",
                                    "description",
                                    "icon",
                                    "version",
                                    "gallery",
                                    "source",
                                    "settings",
                                    "dev",
                                    "timeout",
                                    "trust",
                                    "autoApprove",
                                    "alwaysAllow",
                                    "startup_timeout_sec",
                                    "startup_timeout_ms",
                                    "tool_timeout_sec",
                                    "required",
                                    NULL};

bool dialect_is_entry_key(const ConfigMember *member) {
    return strv_contains(dialect_entry_keys, member->key);
}

bool dialect_marks_clients_file(const char *key, Slice value) {
    static char *const keys[] = {"$schema",
                                 "inputs",
                                 "mcp",
                                 "context_servers",
                                 "mcp_servers",
                                 "mcp.servers",
                                 "amp.mcpServers",
                                 "theme",
                                 "model",
                                 "globalShortcut",
                                 "preferences",
                                 "projects",
                                 "numStartups",
                                 "selectedAuthType",
                                 "general",
                                 "ui",
                                 "security",
                                 "isUsingBuiltInNodeForMcp",
                                 NULL};

    /* A file that names our own schema is ours, and an unknown key in it is a mistake. */
    return strv_contains(keys, key) &&
           !(jtext_is_string(value) &&
             memmem(value.data, value.size, "pool.schema.json", strlen("pool.schema.json")));
}

char *dialect_project_dir(const char *path) {
    static char *const names[] = {"/.vscode", "/.cursor", "/.gemini",   "/.zed", "/.codex",
                                  "/.claude", "/.roo",    "/.opencode", NULL};
    AUTO_FREE char *dir = path_dir_of(path);
    const char *last = dir ? strrchr(dir, '/') : NULL;

    return last && strv_contains(names, last) ? path_dir_of(dir) : NULL;
}

const char *dialect_advise_on_syntax(Slice text) {
    for (Slice line; text.size > 0;) {
        slice_split(&text, '\n', &line);
        line = slice_trim(line);
        if (slice_starts_with(line, SLICE("[mcp_servers")))
            return "this is TOML, and the relay reads JSON. This converts it: python3 -c 'import "
                   "json, sys, tomllib; print(json.dumps(tomllib.load(sys.stdin.buffer), indent=2, "
                   "default=str))' <config.toml >servers.json";
        if (slice_is(line, "mcpServers:") || slice_is(line, "extensions:"))
            return "this is YAML, and the relay reads JSON. Write it as {\"mcpServers\": "
                   "{\"NAME\": "
                   "{\"command\": \"...\", \"args\": [...]}}}";
    }
    return NULL;
}
