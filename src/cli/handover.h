/* Gives a running daemon a configuration file. These log their failures, and the daemon's. */
#pragma once

#include "base/json.h"

typedef struct PoolHandover {
    const char *runtime, *pool, *path;
    bool checked;        /* the daemon need not repeat the warnings */
    bool has_neighbours; /* there are other pools */
    bool has_login;
    const char *pins; /* the folder of approvals, if the pool cannot open its own file there */
} PoolHandover;

bool handover_to_pool(const PoolHandover *h);

/* A file that is not there stands for the defaults. */
bool handover_to_front(const char *runtime, const char *path, bool checked);
bool handover_tokens(const char *runtime, const char *path);

/* The same, with what the front says of its other logins; or NULL. */
json_object *handover_tokens_and_ask(const char *runtime, const char *path);

bool handover_to_telemetry(const char *runtime, json_object *plan);

/* Has a pool send the call records that it holds. An installed one is also told where to. */
void handover_records(const char *runtime, const char *pool, bool is_installed);
