/* The usage table. These functions block, and so run in a job. */
#pragma once

#include "lib/db/db.h"

/* Moves a removed user's counts to the name "USER (removed DATE)". */
void usage_store_rename_removed(const char *user, int64_t removed);

/*
 * Adds the snapshot of usage_counts_begin_saving(), and deletes expired rows. Each writer numbers
 * its saves, so that a repeated save counts only once.
 */
void usage_store_save(const char *writer, int64_t number);

/*
 * The request has "since", in seconds since 1970; "by", a list of "hour", "day", "user", "server"
 * and "tool"; and optionally a "user". The reply has "usage": rows with those keys, "calls",
 * "errors" and "seconds".
 */
void usage_store_query(json_object *request, json_object *reply);
