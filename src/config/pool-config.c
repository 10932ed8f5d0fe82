#include "config/pool-config.h"

#include "config/settings.h"
#include "protocol/json/json-text.h"

static void read_misplaced(Document *d, const char *key, Slice value, void *field) {
    document_error(
        d, value,
        "%s belongs under \"relay\", or in the relay.json of a folder that --config names", key);
}

static const Setting pool_settings[] = {
    {"maxProcesses", setting_count, offsetof(PoolConfig, max_processes), "256"},
    {"maxStarts", setting_count, offsetof(PoolConfig, max_starts), "8"},
    {"replaySize", setting_size, offsetof(PoolConfig, replay_size), "\"64M\""},
    {"mcpServers", NULL, 0, NULL},
    {"servers", NULL, 0, NULL},
    {"defaults", NULL, 0, NULL},
    {"relay", NULL, 0, NULL},
    {"auth", read_misplaced, 0, NULL},
    {"hosts", read_misplaced, 0, NULL},
    {"origins", read_misplaced, 0, NULL},
    {"publicUrl", read_misplaced, 0, NULL},
    {0},
};

ServerConfig *pool_config_find(const PoolConfig *config, const char *name) {
    for (size_t i = 0; i < config->n_servers; i++)
        if (strcmp(config->servers[i].name, name) == 0)
            return &config->servers[i];
    return NULL;
}

/* Takes what the server holds. */
static void add_server(Document *d, PoolConfig *config, ServerConfig *server) {
    ServerConfig *grown = reallocarray(config->servers, config->n_servers + 1, sizeof *grown);

    if (!document_allocated(d, grown))
        return;
    config->servers = grown;
    config->servers[config->n_servers++] = *server;
    *server = (ServerConfig){0};
}

static bool read_servers(Document *d, const char *key, const PoolOptions *options,
                         PoolConfig *config) {
    Slice servers = json_find(d->root, key), defaults = json_find(d->root, "defaults");

    if (!servers.data)
        return false;

    AUTO_MEMBERS Members members = members_of(d, key, servers);
    for (Member entry; members_next(&members, &entry); config->n_entries++) {
        CLEANUP(server_config_clear) ServerConfig server = {0};

        if (options->command)
            document_error(d, entry.place, "server \"%s\" cannot be combined with '-- COMMAND'",
                           entry.key);
        else if (pool_config_find(config, entry.key))
            document_error(d, entry.place, "\"%s\" is given twice", entry.key);
        else if (server_config_read(d, &entry, defaults, options->missing, &server))
            add_server(d, config, &server);

        for (size_t i = 0; i < options->n_others && pool_config_find(config, entry.key); i++)
            if (pool_config_find(&options->others[i], entry.key))
                document_error(d, entry.place, "server \"%s\" is also in %s", entry.key,
                               options->others[i].path);
    }
    return true;
}

static void read_file(Document *d, const PoolOptions *options, PoolConfig *config) {
    Slice defaults = json_find(d->root, "defaults"), front = json_find(d->root, "relay");

    settings_read(d, pool_settings, "the file", d->root, config);
    if (defaults.data)
        server_config_check_defaults(d, defaults);
    if (front.data && !options->may_hold_front)
        document_error(d, front, "the settings under \"relay\" belong in relay.json");

    bool has_servers = read_servers(d, "mcpServers", options, config);
    has_servers |= read_servers(d, "servers", options, config);
    if (!has_servers && !front.data && !defaults.data)
        document_error(d, d->root, "there is no \"mcpServers\" object at the top of the file");
}

void pool_config_read(Document *d, const PoolOptions *options, PoolConfig *config) {
    CLEANUP(server_config_clear) ServerConfig server = {0};

    settings_apply_defaults(d, pool_settings, config);
    if (d->root.data)
        read_file(d, options, config);
    if (options->command && server_config_wrap(d, options->name, options->command,
                                               json_find(d->root, "defaults"), &server))
        add_server(d, config, &server);
}

void pool_config_clear(PoolConfig *config) {
    for (size_t i = 0; i < config->n_servers; i++)
        server_config_clear(&config->servers[i]);
    free(config->servers);
    free(config->name);
    free(config->path);
    *config = (PoolConfig){0};
}
