/* The sessions of the pools and the hub, joined with their processes, as people think of them. */
#pragma once

#include "lib/json/json-tree.h"

/*
 * Returns a row for each session, and for each process that no session uses. A session at the hub
 * stands for those that it has on its members. Besides the keys of the control command "sessions",
 * a row has its "pool", "servers", "pids", "memoryBytes" and "tool". `user` may be empty. Clears
 * *is_complete if a pool does not answer.
 */
json_object *session_rows_collect(const char *user, bool *is_complete);
