/* The front's parts, joined. It holds what is in flight, and nothing that a restart would lose. */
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
    List awaiting_keys, awaiting_pools; /* requests */
    List uploaders;
    Task resume;
    bool stopping;
    Task stop_step;
} Front;

/* It borrows its arguments, and must be cleared also after a failure. */
int front_init(Front *front, FrontConfig *config, const char *pool_dir, const AuthPaths *paths);
void front_clear(Front *front);

/* To be called when `config` or `shared.draining` has changed, and at first. */
void front_apply_config(Front *front);

/* Lets the calls finish, and then ends the loop. The second answers them with errors instead. */
void front_stop(Front *front);
void front_stop_now(Front *front);
