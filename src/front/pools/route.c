#include "front/pools/route.h"

#include "lib/base/log.h"

/* The result of matching a path against the catalogs of all pools. */
typedef struct PoolSearch {
    const char *default_name;
    Route named, by_default, only_command;
    size_t n_servers, n_commands;
    bool fits_without_name;
    bool any_ready, any_unready, any_learning, any_is_new;
} PoolSearch;

static bool find_endpoint(const CatalogEntry *server, Slice path, Endpoint *endpoint) {
    for (*endpoint = 0; *endpoint < ENDPOINT_COUNT; ++*endpoint)
        if (slice_is(path, server->paths[*endpoint]))
            return true;
    return slice_is(path, HEALTH_PATH);
}

static bool is_served(const PoolLink *link, const FrontConfig *config, const CatalogEntry *server) {
    return !server->is_remote || (!pool_link_is_outranked(link, server) &&
                                  !hub_configs_find(&config->hubs, slice_of(server->name)));
}

/* Adding remote servers does not take the short URL away from the only local server. */
static bool has_sole_server(const PoolSearch *s) {
    return s->n_commands == 1 || s->n_servers <= 1;
}

static void survey_server(PoolSearch *s, PoolLink *link, const CatalogEntry *server, Slice path) {
    const char *default_name = s->default_name;
    Slice rest = path;
    Endpoint endpoint;

    s->n_servers++;
    s->n_commands += !server->is_remote;
    if (slice_eat(&rest, SLICE("/")) && slice_eat(&rest, slice_of(server->name)) &&
        find_endpoint(server, rest, &endpoint) && !s->named.server)
        s->named = (Route){link, server, endpoint, false, slice_head(path, path.size - rest.size)};

    if (find_endpoint(server, path, &endpoint)) {
        s->fits_without_name = true;
        if (!default_name || strcmp(default_name, server->name) == 0)
            s->by_default = (Route){link, server, endpoint, false, SLICE_NONE};
        if (!server->is_remote)
            s->only_command = s->by_default;
    }
}

static PoolSearch survey(PoolLinks *links, const FrontConfig *config, Slice path) {
    const char *default_name = config->default_server;
    PoolSearch s = {default_name, .any_unready = list_empty(&links->all)};

    LIST_FOREACH(PoolLink, link, &links->all, node) {
        s.any_ready |= pool_link_is_up(link);
        s.any_unready |=
            !pool_link_is_up(link) && !(link->is_expected && link->catalog.n_entries > 0);
        s.any_learning |= link->state == POOL_CONNECTING;
        s.any_is_new |= link->is_new;

        for (size_t i = 0; i < link->catalog.n_entries; i++)
            if (is_served(link, config, &link->catalog.entries[i]))
                survey_server(&s, link, &link->catalog.entries[i], path);
    }

    if (!default_name && s.n_commands == 1)
        s.by_default = s.only_command;

    /* While a pool is down, we cannot know whether a server is the only one. */
    if (!default_name && (!has_sole_server(&s) || s.any_unready))
        s.by_default.server = NULL;
    return s;
}

static bool has_rival(PoolLinks *links, const Route *route) {
    LIST_FOREACH(PoolLink, link, &links->all, node)
        for (size_t i = 0; link != route->link && i < link->catalog.n_entries; i++)
            if (!link->catalog.entries[i].is_remote &&
                strcmp(link->catalog.entries[i].name, route->server->name) == 0) {
                log_limited("server \"%s\" is not served: pools %s and %s both have that name",
                            route->server->name, route->link->name, link->name);
                return true;
            }
    return false;
}

/* `route` borrows `name`. */
static bool is_path_of_hub(const char *name, Slice base, Slice rest, Route *route) {
    static CatalogEntry hub = {.paths = {"/mcp", "/sse", "/message"}, .stateless = true};

    hub.name = (char *)name;
    *route = (Route){.server = &hub, .is_hub = true, .base = base};
    return find_endpoint(&hub, rest, &route->endpoint);
}

static bool has_server(const PoolLinks *links, const char *name) {
    LIST_FOREACH(PoolLink, link, &links->all, node)
        for (size_t i = 0; i < link->catalog.n_entries; i++)
            if (!link->catalog.entries[i].is_remote &&
                strcmp(link->catalog.entries[i].name, name) == 0)
                return true;
    return false;
}

/* Returns the hub's name, or NULL if there is no such hub or a local server has the same name. */
static const char *find_hub_named(const PoolLinks *links, const FrontConfig *config, Slice name) {
    const HubConfig *hub = hub_configs_find(&config->hubs, name);
    const char *found = hub ? hub->name : slice_is(name, HUB_OF_ALL) ? HUB_OF_ALL : NULL;

    return found && !has_server(links, found) ? found : NULL;
}

static bool find_hub(const PoolLinks *links, const FrontConfig *config, const PoolSearch *s,
                     Slice path, Route *route) {
    Slice rest = slice_skip(path, 1), first;
    const char *name;

    slice_split(&rest, '/', &first);
    if ((name = find_hub_named(links, config, first)) &&
        is_path_of_hub(name, slice_head(path, first.size + 1), slice_skip(path, first.size + 1),
                       route))
        return true;
    name = config->default_server ? find_hub_named(links, config, slice_of(config->default_server))
           : !has_sole_server(s)  ? HUB_OF_ALL
                                  : NULL;
    return name && is_path_of_hub(name, SLICE_NONE, path, route);
}

static RouteResult result_for(const PoolLink *link) {
    if (!link || link->state != POOL_READY)
        return link && pool_link_is_awaited(link) ? ROUTE_WAIT : ROUTE_UNREACHABLE;
    return ROUTE_FOUND;
}

RouteResult route_find(PoolLinks *links, const FrontConfig *config, Slice path, Route *route) {
    PoolSearch s = survey(links, config, path);

    *route = s.named.server ? s.named : s.by_default;

    if (s.any_is_new)
        return ROUTE_WAIT;
    if (!route->server) {
        if (find_hub(links, config, &s, path, route))
            return result_for(route->link = pool_links_reach_hub(links));
        if (pool_links_discover(links))
            s = survey(links, config, path);
        if (s.any_unready)
            return s.any_learning ? ROUTE_WAIT : ROUTE_UNREACHABLE;
        return s.fits_without_name ? ROUTE_NO_DEFAULT : ROUTE_UNKNOWN;
    }
    return result_for(route->link) ?: has_rival(links, route) ? ROUTE_CONFLICT : ROUTE_FOUND;
}

RouteResult route_find_any_pool(PoolLinks *links) {
    pool_links_discover(links);

    PoolSearch s = survey(links, &(FrontConfig){0}, SLICE_NONE);
    return s.any_ready ? ROUTE_FOUND : s.any_learning ? ROUTE_WAIT : ROUTE_UNREACHABLE;
}
