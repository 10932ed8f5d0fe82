#include "lib/config/pool-config.h"

#include "lib/base/strv.h"
#include "lib/config/dialect.h"
#include "lib/config/front-config.h"
#include "lib/config/server-settings.h"
#include "lib/json/json-text.h"

static void read_misplaced(Document *d, const char *key, Slice value, void *field) {
    document_error(
        d, value,
        "%s belongs under \"relay\", or in the relay.json of a folder that --config names", key);
}

static const SettingType type_servers = {"object", .value = &type_server, .value_name = "NAME"};

static const Setting pool_settings[] = {
    {"mcpServers", .type = &type_servers,
     .help = "The servers, by name. A name is the first part of a URL's path, and must be unique "
             "among all pools."},
    {"servers", .type = &type_servers, .alias_of = "mcpServers"},
    {"defaults", NULL, 0, NULL, RESTRICTS, .type = &type_server,
     .help = "Settings for all of them. A server's `env` and `sandbox` merge with these by key, "
             "its `rules` and `mask` add to them, and its other settings replace them."},
    {"maxProcesses", setting_count, offsetof(PoolConfig, max_processes), NULL, RESTRICTS,
     .type = &type_number, .default_help = "one for each 8 MiB of memory",
     .see = "sessions.md#at-the-process-limit", .help = "The limit for all of them together."},
    {"maxStarts", setting_count, offsetof(PoolConfig, max_starts), "8", .type = &type_number,
     .help = "How many processes may be starting at once."},
    {"replaySize", setting_size, offsetof(PoolConfig, replay_size), "\"64M\"", .type = &type_size,
     .help = "How much all sessions together keep for resumption."},
    {"relay", NULL, 0, NULL, RESTRICTS, .type = &type_front,
     .help = "What `relay.json` would hold, if this one file is the whole configuration."},
    {"$schema", .type = &type_string, .see = "configuration.md#editors", .help = "For editors."},
    {"auth", read_misplaced, 0, NULL, RESTRICTS, .is_misplaced = true},
    {"portal", read_misplaced, .is_misplaced = true},
    {"hosts", read_misplaced, .is_misplaced = true},
    {"hubs", read_misplaced, .is_misplaced = true},
    {"origins", read_misplaced, .is_misplaced = true},
    {"otlp", read_misplaced, .is_misplaced = true},
    {"publicUrl", read_misplaced, .is_misplaced = true},
    {"registry", read_misplaced, .is_misplaced = true},
    {0},
};

const SettingType type_pool = {"object", .tables = {pool_settings}, .title = "A pool file"};

ServerConfig *pool_config_find(const PoolConfig *config, const char *name) {
    for (size_t i = 0; i < config->n_servers; i++)
        if (strcmp(config->servers[i].name, name) == 0)
            return &config->servers[i];
    return NULL;
}

static bool is_bare_entry(const ConfigMember *member) {
    return dialect_is_entry(member->value) && !settings_have(pool_settings, member->key);
}

/*
 * A client's own file has any number of settings. Only those that would restrict a server here are
 * reported.
 */
static bool is_clients_setting(const ConfigMember *member) {
    return !strv_contains((char *[]){"allow", "users", "scope", "headerEnv", "default", NULL},
                          member->key);
}

static bool has_member(Document *d, bool (*fits)(const ConfigMember *member)) {
    bool found = false;

    d->muted = true;
    AUTO_MEMBERS ConfigMembers members = members_of(d, "the file", d->root);
    for (ConfigMember member; !found && members_next(&members, &member);)
        found = fits(&member);
    d->muted = false;
    return found;
}

/* Reports an entry's keys at the top level. Not for clients' files, which use them otherwise. */
static void check_for_entry_keys(Document *d) {
    d->muted = true;
    AUTO_MEMBERS ConfigMembers members = members_of(d, "the file", d->root);
    for (ConfigMember m; members_next(&members, &m); d->muted = true) {
        const char *meant = server_config_find_restriction(m.key);

        d->muted = false;
        if (meant && !settings_have(pool_settings, m.key) && !dialect_is_entry(m.value))
            document_error(
                d, m.place,
                "\"%s\" does nothing here; \"%s\" belongs in an entry, or under \"defaults\"",
                m.key, meant);
    }
    d->muted = false;
}

static EntryContext entry_context(const Document *d, const PoolOptions *options) {
    return (EntryContext){jtext_find(d->root, "defaults"), options->missing, options->has_auth};
}

static bool marks_clients_file(const ConfigMember *member) {
    return dialect_marks_clients_file(member->key, member->value);
}

/* Takes ownership of the server's contents. */
static void add_server(Document *d, PoolConfig *config, ServerConfig *server) {
    ServerConfig *grown = reallocarray(config->servers, config->n_servers + 1, sizeof *grown);

    if (!document_allocated(d, grown))
        return;
    config->servers = grown;
    config->servers[config->n_servers++] = *server;
    *server = (ServerConfig){0};
}

/* If two servers share a name, the one with a URL is skipped; if both have one, the later. */
static void check_other_pools(Document *d, const ConfigMember *entry, const ServerConfig *server,
                              const PoolOptions *options) {
    for (size_t i = 0; i < options->n_others; i++) {
        const PoolConfig *pool = &options->others[i];
        const ServerConfig *rival = pool_config_find(pool, entry->key);

        if (rival && (server->origin || rival->origin))
            document_warning(d, entry->place,
                             "server \"%s\" is also in %s; the one with a URL %s is skipped",
                             entry->key, pool->path, server->origin ? "here" : "there");
        else if (rival)
            document_error(d, entry->place, "server \"%s\" is also in %s", entry->key, pool->path);
    }
}

static void read_server(Document *d, const ConfigMember *entry, const PoolOptions *options,
                        PoolConfig *config) {
    CLEANUP(server_config_clear) ServerConfig server = {0};
    ServerConfig *rival = pool_config_find(config, entry->key);

    if (rival && !rival->origin && !dialect_is_remote(entry->value)) {
        document_error(d, entry->place, "\"%s\" is given twice", entry->key);
        return;
    }

    EntryContext context = entry_context(d, options);
    if (!server_config_read(d, entry, &context, &server)) {
        config->n_skipped += d->has_fault;
        document_allocated(d, strv_push(&config->unserved_entries, slice_of(entry->key)) == 0);
        if (d->has_unsafe_key)
            document_allocated(d, strv_push(&config->refused_entries, slice_of(entry->key)) == 0);
        return;
    }
    if (rival)
        document_warning(d, entry->place,
                         "\"%s\" is given twice; the %s one, with a URL, is skipped", entry->key,
                         server.origin ? "second" : "first");
    if (rival && server.origin)
        return;
    check_other_pools(d, entry, &server, options);
    if (rival) {
        server_config_clear(rival);
        *rival = server;
        server = (ServerConfig){0};
    } else
        add_server(d, config, &server);
}

static void read_servers(Document *d, const char *key, Slice servers, const PoolOptions *options,
                         PoolConfig *config) {
    bool is_bare = servers.data == d->root.data;

    if (!servers.data)
        return;

    AUTO_MEMBERS ConfigMembers members = members_of(d, key, servers);
    for (ConfigMember entry; members_next(&members, &entry);) {
        if (is_bare && !is_bare_entry(&entry))
            continue;
        config->n_entries++;
        if (options->command && MATCHES_ANY(*options->command, "*/mcp-relay-demo") &&
            strcmp(options->name, "demo") == 0)
            document_error(d, entry.place,
                           "server \"%s\" cannot join the demo of a run that began with no server; "
                           "stop that run first",
                           entry.key);
        else if (options->command)
            document_error(d, entry.place, "server \"%s\" cannot be combined with '-- COMMAND'",
                           entry.key);
        else
            read_server(d, &entry, options, config);
    }
}

static const char *advise_on_shape(Slice root) {
    if (dialect_is_entry(root))
        return "; give the server a name, as in {\"mcpServers\": {\"NAME\": {\"command\": ...}}}";
    return jtext_find(root, "projects").data ? "; copy that of one project from below \"projects\""
                                             : "";
}

static void read_file(Document *d, const PoolOptions *options, PoolConfig *config) {
    Slice defaults = jtext_find(d->root, "defaults"), front = jtext_find(d->root, "relay");

    bool is_standard =
        jtext_find(d->root, "mcpServers").data || jtext_find(d->root, "servers").data;
    const char *key = NULL;
    Slice other = is_standard ? SLICE_NONE : dialect_find_servers(d->root, &key);
    bool is_bare = !is_standard && !other.data && has_member(d, is_bare_entry);

    settings_read_among(d, pool_settings, "the file", d->root, config,
                        has_member(d, marks_clients_file) ? is_clients_setting
                        : is_bare                         ? is_bare_entry
                                                          : NULL);
    if (!has_member(d, marks_clients_file))
        check_for_entry_keys(d);
    if (defaults.data)
        server_config_check_defaults(d, defaults);
    if (front.data && !options->may_hold_front)
        document_error(d, front, "the settings under \"relay\" belong in relay.json");

    read_servers(d, "mcpServers", jtext_find(d->root, "mcpServers"), options, config);
    read_servers(d, "servers", jtext_find(d->root, "servers"), options, config);
    read_servers(d, key, is_bare ? d->root : other, options, config);
    if (config->n_entries > 0 && config->n_servers == 0 && d->report->n_errors == 0)
        document_warning(d, d->root, "nothing is served: each entry is disabled or skipped");
    if (!is_standard && !other.data && !is_bare && !front.data && !defaults.data)
        document_error(d, d->root, "there is no \"mcpServers\" object at the top of the file%s",
                       advise_on_shape(d->root));
}

void pool_config_read(Document *d, const PoolOptions *options, PoolConfig *config) {
    CLEANUP(server_config_clear) ServerConfig server = {0};

    settings_apply_defaults(d, pool_settings, config);
    if (d->root.data)
        read_file(d, options, config);

    EntryContext context = entry_context(d, options);
    if (options->command &&
        server_config_wrap(d, options->name, options->command, &context, &server))
        add_server(d, config, &server);
}

void pool_config_clear(PoolConfig *config) {
    for (size_t i = 0; i < config->n_servers; i++)
        server_config_clear(&config->servers[i]);
    free(config->servers);
    strv_clear(&config->refused_entries);
    strv_clear(&config->unserved_entries);
    free(config->name);
    free(config->path);
    *config = (PoolConfig){0};
}
