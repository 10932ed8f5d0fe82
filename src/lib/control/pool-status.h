/* The state of all pools, as 'mcp-relay status --json' prints it and the status program shows it.
 */
#pragma once

#include "lib/control/control.h"

/*
 * An array with an object for each pool whose socket is in that folder of the runtime folder. One
 * that does not answer in time has only "name" and "problem". NULL, with errno, on failure.
 */
json_object *pool_status_collect(const char *runtime, const char *dir, usec_t timeout);

int64_t pool_status_count_errors(json_object *server);

typedef struct ShortText {
    char text[24];
} ShortText;

/* For people: "3.5 MiB", and "42s", "7m", "3h" or "12d". */
const char *format_size(int64_t bytes, ShortText *storage);
const char *format_age(double seconds, ShortText *storage);
