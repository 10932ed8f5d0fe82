/* The front's top-level object. It holds requests in flight, and no state that a restart loses. */
#pragma once

#include "front/auth/authenticator.h"
#include "front/http/http-server.h"
#include "lib/base/loop.h"
#include "lib/link/pool-link.h"

typedef struct Front {
    FrontConfig *config;
    SharedSettings shared;
    HttpServer *http;
    Authenticator *authenticator;
    PoolLinks pools;
    List awaiting_auth, awaiting_pools; /* of McpRequest */
    List uploaders;
    Task resume;
    bool stopping;
    bool has_successor; /* it is stopping, but the service is not */
    Task stop_step;
} Front;

/* Borrows its arguments. front_clear() must be called even after a failure. */
int front_init(Front *front, FrontConfig *config, const char *pool_dir, const AuthPaths *paths);
void front_clear(Front *front);

/* Call once at startup, and whenever `config` or `shared.draining` has changed. */
void front_apply_config(Front *front);

/* front_stop() lets calls finish, then ends the loop. front_stop_now() fails them instead. */
void front_stop(Front *front);
void front_stop_now(Front *front);
