/* The table of usage. These run in a job. */
#pragma once

#include "lib/db/db.h"

/* Files a removed user's counts under a name that says so. */
void usage_store_set_aside(const char *user, int64_t removed);

/* Adds what the tally has set aside, and deletes what is too old. A writer numbers its saves, so
 * that one which is repeated counts once. */
void usage_store_save(const char *writer, int64_t number);

/*
 * Takes "since" in seconds since 1970, "by", a list of "hour", "day", "user", "server" and "tool",
 * and perhaps one "user". Gives "usage", with those keys, "calls", "errors" and "seconds".
 */
void usage_store_ask(json_object *request, json_object *reply);
