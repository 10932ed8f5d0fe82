/* Sends configuration to a running daemon. These functions log their failures, and the daemon's. */
#pragma once

#include "lib/json/json-tree.h"

typedef struct PoolReload {
    const char *runtime, *pool, *path;
    bool checked;        /* the daemon need not repeat the warnings */
    bool has_neighbours; /* there are other pools */
    bool has_auth;
    bool needs_pins; /* an installed pool cannot open its file of approved tools itself */
} PoolReload;

bool send_pool_config(const PoolReload *h);

/* A missing file means the default settings. */
/* Returns true if a successor now serves. A front of another contract refuses, with no message. */
bool send_front_upgrade(const char *runtime, const char *config, const char *tokens);

bool send_front_config(const char *runtime, const char *path, bool checked);
bool send_tokens(const char *runtime, const char *path);

/* Like send_tokens(), but returns the reply, which describes the "auth" setting; or NULL. */
json_object *send_tokens_and_ask(const char *runtime, const char *path);

bool send_telemetry_settings(const char *runtime, json_object *settings);

/* Has a pool send its buffered call records. An installed one also gets telemetry's directory. */
void flush_call_records(const char *runtime, const char *pool, bool is_installed);
