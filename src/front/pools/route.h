/* From a path below the mount to a pool, a server and one of its endpoints. */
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
    ROUTE_WAIT,        /* a pool is about to say what it serves */
    ROUTE_UNREACHABLE, /* the server's pool, or one that might have the server */
    ROUTE_CONFLICT,    /* two pools have a server of that name */
    ROUTE_NO_DEFAULT,  /* the path names no server, and is not one that a hub has */
    ROUTE_UNKNOWN,
} RouteResult;

/* To a hub, `server` is valid until the next call. */
RouteResult route_find(PoolLinks *links, const FrontConfig *config, Slice path, Route *route);

/* For HEALTH_PATH: found if any pool is ready. */
RouteResult route_find_any_pool(PoolLinks *links);
