/* Maps a path below the mount point to a pool, a server and one of its endpoints. */
#pragma once

#include "lib/config/front-config.h"
#include "lib/contract/link.h"
#include "lib/link/pool-link.h"

#define HEALTH_PATH "/healthz"
#define ENDPOINT_HEALTH ENDPOINT_COUNT

typedef struct Route {
    PoolLink *link;
    const CatalogEntry *server;
    Endpoint endpoint;
    bool is_hub;
    Slice base; /* "/NAME", or empty if the path names no server */
} Route;

typedef enum RouteResult {
    ROUTE_FOUND,
    ROUTE_WAIT,        /* a pool has yet to send its catalog */
    ROUTE_UNREACHABLE, /* the server's pool is down, or a pool that might have it */
    ROUTE_CONFLICT,    /* two pools have a server of that name */
    ROUTE_NO_DEFAULT,  /* the path names no server, and is not a hub's path */
    ROUTE_UNKNOWN,
} RouteResult;

/* For a hub, `route->server` is valid only until the next call. */
RouteResult route_find(PoolLinks *links, const FrontConfig *config, Slice path, Route *route);

/* For HEALTH_PATH: returns ROUTE_FOUND if any pool is ready. */
RouteResult route_find_any_pool(PoolLinks *links);
