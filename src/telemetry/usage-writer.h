/* Has jobs save the tally and answer questions about usage. A question waits for a save. */
#pragma once

#include "lib/control/control.h"

int usage_writer_init(void);
void usage_writer_clear(void);

/* Until this, counts are only kept. The arguments are as for db_choose(). */
void usage_writer_open(const char *dir, const char *url);

/* After the tally has grown. */
void usage_writer_note_change(void);

/* As a control command: see usage_store_ask(). */
const char *usage_writer_ask(json_object *request, json_object *reply, ControlCall *call);

/* For a stop: what is counted gets one try, at once. If PostgreSQL fails, the file gets it. */
void usage_writer_finish(void);
