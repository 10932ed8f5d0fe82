/*
 * Runs the jobs that save the usage counts and answer usage queries. A query first waits until
 * pending counts are saved.
 */
#pragma once

#include "lib/control/control.h"

int usage_writer_init(void);
void usage_writer_clear(void);

/* Until this call, counts are only kept in memory. The arguments are as for db_choose(). */
void usage_writer_open(const char *dir, const char *url);

/* Call after adding counts, to schedule a save. */
void usage_writer_note_change(void);

/* Handles the "usage" control command; see usage_store_query(). */
const char *usage_writer_query(json_object *request, json_object *reply, ControlCall *call);

/* For shutdown: tries once, right now, to save the counts. Falls back from PostgreSQL to SQLite. */
void usage_writer_finish(void);
