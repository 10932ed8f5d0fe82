#include "pool/configure.h"

#include "base/strv.h"
#include "config/pool-source.h"
#include "pool/front-link.h"
#include "pool/gate.h"
#include "pool/server.h"

bool pool_read_request(const Pool *pool, json_object *request, Missing missing,
                       PoolConfig *config) {
    CLEANUP(document_clear) Document document = {0};
    Report report = {.hide_warnings = json_get_bool(request, "checked")};
    PoolOptions options = *pool->options;

    options.missing = missing;
    if (pool_source_take(&document, request, &report))
        pool_config_read(&document, &options, config);
    return report.n_errors == 0;
}

void pool_collect_servers(Pool *pool) {
    LIST_FOREACH(Server, server, &pool->servers, node)
        if (server->unlisted && list_empty(&server->groups) && list_empty(&server->processes))
            server_free(server);
}

static void remove_others(Pool *pool, const PoolConfig *config) {
    LIST_FOREACH(Server, server, &pool->servers, node)
        if (!server->unlisted && !pool_config_find(config, server->config->name)) {
            server_log(server, LOG_INFO, " is removed");
            server->unlisted = true;
            server_retire(server, "Connection closed: the server was removed");
        }
}

int pool_configure(Pool *pool, PoolConfig *config) {
    int r = 0;

    remove_others(pool, config);
    for (size_t i = 0; i < config->n_servers && r >= 0; i++) {
        ServerConfig *wanted = &config->servers[i];
        Server *server = pool_find_server(pool, slice_of(wanted->name));

        if (!server) {
            r = server_new(pool, wanted, &server);
            if (r >= 0 && pool->configured)
                server_log(server, LOG_INFO, " is added");
            continue;
        }

        bool same = server_config_same_process(server->config, wanted);
        bool same_users = server->config->access.only_allowed == wanted->access.only_allowed &&
                          strv_equal(server->config->access.allow, wanted->access.allow);
        r = server_update(server, wanted);
        if (!same_users)
            gate_expel(server);
        if (!same) {
            server_log(server, LOG_INFO, " has changed: its processes stop as their calls finish");
            server_retire(server, "Connection closed: the server's settings have changed");
        }
    }

    pool->replay.max = config->replay_size;
    if (!pool->configured && r >= 0)
        archive_load(&pool->archive);
    pool->configured = true;
    launcher_set_limits(&pool->launcher, config->max_processes, config->max_starts);
    pool_collect_servers(pool);
    front_link_greet_all(pool);
    return r;
}
