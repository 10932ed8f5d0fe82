#include "cli/common/added-pools.h"

#include <ctype.h>

#include "lib/base/strv.h"

bool added_pool_has_name(const char *pool) {
    return slice_starts_with(slice_of(pool), SLICE(ADDED_POOL_PREFIX));
}

const ServerConfig *added_pool_server(const PoolConfig *pool) {
    return added_pool_has_name(pool->name) && pool->n_entries == 1 && pool->n_servers == 1 &&
                   pool->servers->added_by
               ? pool->servers
               : NULL;
}

static int plainly(char c) {
    return isalnum((unsigned char)c) ? tolower((unsigned char)c) : '-';
}

/* Some clients change the case and punctuation of a tool's name, and a path may go on after '/'. */
static bool is_alike(const char *name, const char *other) {
    while (other && *name && *other && plainly(*name) == plainly(*other))
        name++, other++;
    return other && !*name && (!*other || *other == '/' || strncmp(other, "__", 2) == 0);
}

const char *added_name_clash(const RelayConfig *relay, size_t n_pools, const char *name) {
    if (MATCHES_ANY(name, HUB_OF_ALL, "portal", "status", "metrics", "healthz", "mcp", "sse",
                    "message"))
        return "is one of the relay's own";
    for (size_t i = 0; i < relay->front.hubs.count; i++)
        if (is_alike(name, relay->front.hubs.all[i].name))
            return "is that of a hub";
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + n_pools; pool++) {
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++)
            if (is_alike(name, s->name) || is_alike(name, s->prefix))
                return is_alike(name, s->name) ? "is that of another server"
                                               : "is the prefix of another server";
        for (char **entry = pool->unserved_entries; entry && *entry; entry++)
            if (is_alike(name, *entry))
                return "is that of another server";
    }
    return NULL;
}

bool relay_lets_add(const RelayConfig *relay) {
    return relay->front.auth.lets_add_servers && !relay_add_refusal(relay);
}

const char *relay_add_refusal(const RelayConfig *relay) {
    if (*relay->front.node.text || relay_config_shares_database(relay))
        return "Servers cannot be added here in a cluster, since each node has its own files, and "
               "the others would not get them. This relay has a node name or a shared database.";
    return relay->front_path ? NULL
                             : "Servers cannot be added here, since each needs a file of its own, "
                               "and this relay was not started with a folder as --config.";
}
