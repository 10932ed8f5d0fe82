#include "front/pools/route.h"

#include "front/pools/pools-private.h"

/* What all pools together have to say about a path. */
typedef struct Survey {
    Route named, by_default;
    size_t n_servers;
    bool fits_without_name;
    bool any_ready, any_unready, any_learning, any_is_new;
} Survey;

static bool find_endpoint(const CatalogEntry *server, Slice path, Endpoint *endpoint) {
    for (*endpoint = 0; *endpoint < ENDPOINT_COUNT; ++*endpoint)
        if (slice_is(path, server->paths[*endpoint]))
            return true;
    return slice_is(path, HEALTH_PATH);
}

static void survey_server(Survey *s, PoolLink *link, const CatalogEntry *server, Slice path) {
    const char *default_name = link->links->config->default_server;
    Slice rest = path;
    Endpoint endpoint;

    s->n_servers++;
    if (slice_eat(&rest, SLICE("/")) && slice_eat(&rest, slice_of(server->name)) &&
        find_endpoint(server, rest, &endpoint) && !s->named.server)
        s->named = (Route){link, server, endpoint, slice_head(path, path.size - rest.size)};

    if (find_endpoint(server, path, &endpoint)) {
        s->fits_without_name = true;
        if (!default_name || strcmp(default_name, server->name) == 0)
            s->by_default = (Route){link, server, endpoint, SLICE_NONE};
    }
}

static Survey survey(PoolLinks *links, Slice path) {
    Survey s = {.any_unready = list_empty(&links->all)};

    LIST_FOREACH(PoolLink, link, &links->all, node) {
        s.any_ready |= link->state == POOL_READY;
        s.any_unready |= link->state != POOL_READY;
        s.any_learning |= link->state == POOL_LEARNING;
        s.any_is_new |= link->is_new;

        for (size_t i = 0; i < link->catalog.n_entries; i++)
            survey_server(&s, link, &link->catalog.entries[i], path);
    }

    /* While a pool is away, there is no telling whether a server is the only one. */
    if (!links->config->default_server && (s.n_servers > 1 || s.any_unready))
        s.by_default.server = NULL;
    return s;
}

static bool has_rival(PoolLinks *links, const Route *route) {
    LIST_FOREACH(PoolLink, link, &links->all, node)
        for (size_t i = 0; link != route->link && i < link->catalog.n_entries; i++)
            if (strcmp(link->catalog.entries[i].name, route->server->name) == 0) {
                log_limited("server \"%s\" is not served: pools %s and %s both have that name",
                            route->server->name, route->link->name, link->name);
                return true;
            }
    return false;
}

RouteResult route_find(PoolLinks *links, Slice path, Route *route) {
    Survey s = survey(links, path);

    *route = s.named.server ? s.named : s.by_default;

    if (s.any_is_new)
        return ROUTE_WAIT;
    if (!route->server) {
        if (pool_links_discover(links))
            s = survey(links, path);
        if (s.any_unready)
            return s.any_learning ? ROUTE_WAIT : ROUTE_UNREACHABLE;
        return s.fits_without_name ? ROUTE_NO_DEFAULT : ROUTE_UNKNOWN;
    }
    if (route->link->state != POOL_READY)
        return route->link->state == POOL_LEARNING ? ROUTE_WAIT : ROUTE_UNREACHABLE;
    return has_rival(links, route) ? ROUTE_CONFLICT : ROUTE_FOUND;
}

RouteResult route_find_any_pool(PoolLinks *links) {
    pool_links_discover(links);

    Survey s = survey(links, SLICE_NONE);
    return s.any_ready ? ROUTE_FOUND : s.any_learning ? ROUTE_WAIT : ROUTE_UNREACHABLE;
}
