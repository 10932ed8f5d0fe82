/* The state of all pools, for 'mcp-relay status --json' and the status program. */
#pragma once

#include "lib/control/control.h"

/*
 * Returns an array with an object for each pool whose socket is in `dir` below `runtime`. A pool
 * that does not answer in time has only "name" and "problem". On failure, returns NULL and sets
 * errno.
 */
json_object *pool_status_collect(const char *runtime, const char *dir, usec_t timeout);

int64_t pool_status_count_errors(json_object *server);

/* Writes how many processes and how much memory are left, or nothing if the pool has not said. */
void pool_status_write_room(Buffer *out, json_object *pool);

typedef struct ShortText {
    char text[24];
} ShortText;

/* Human-readable forms: "3.5 MiB", and "42s", "7m", "3h" or "12d". */
const char *format_size(int64_t bytes, ShortText *storage);
const char *format_age(double seconds, ShortText *storage);
