/* The front as a whole. It holds what is in flight, and nothing that a restart would lose. */
#pragma once

#include "base/listener.h"
#include "config/front-config.h"
#include "front/login.h"
#include "protocol/link/catalog.h"

typedef struct Front {
    FrontConfig *config;
    Terms terms;
    Logins logins;
    const char *pool_folder;
    usec_t next_scan;

    uint64_t n_requests;

    Listener *listener;
    List connections;
    List pools;   /* of PoolLink */
    List waiting; /* requests that cannot be routed until a pool has answered */
    Task resume;

    TimerQueue slow_calls, keepalives;
    Alarm stop_deadline;
    Task stop_step;
    bool stopping;
} Front;

/* Serves until told to stop and done with its calls. Takes the tokens. Returns the exit status. */
int front_run(FrontConfig *config, Tokens *tokens, const char *pool_folder,
              const char *keys_socket);

/* To be called when a connection has closed or a pool has spoken. */
void front_continue_stop(Front *front);

#define FRONT_STOPPING "the relay is shutting down"
