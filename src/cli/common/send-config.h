/* Gives a running daemon a configuration file. These log their failures, and the daemon's. */
#pragma once

#include "lib/json/json-tree.h"

typedef struct PoolReload {
    const char *runtime, *pool, *path;
    bool checked;        /* the daemon need not repeat the warnings */
    bool has_neighbours; /* there are other pools */
    bool has_auth;
    bool needs_pins; /* it is installed, and so cannot open its file of approved tools */
} PoolReload;

bool send_pool_config(const PoolReload *h);

/* A file that is not there stands for the defaults. */
bool send_front_config(const char *runtime, const char *path, bool checked);
bool send_tokens(const char *runtime, const char *path);

/* The same, with what the front says of its other logins; or NULL. */
json_object *send_tokens_and_ask(const char *runtime, const char *path);

bool send_telemetry_settings(const char *runtime, json_object *settings);

/* Has a pool send the call records that it holds. An installed one is also told where to. */
void flush_call_records(const char *runtime, const char *pool, bool is_installed);
