/* Has jobs save the tally and answer questions about usage. A question waits for a save. */
#pragma once

#include "control/control.h"

int ledger_init(void);
void ledger_clear(void);

/* Until this, counts are only kept. The arguments are as for db_choose(). */
void ledger_open(const char *folder, const char *url);

/* After the tally has grown. */
void ledger_note_news(void);

/* As a control command: see usage_store_ask(). */
const char *ledger_ask(json_object *request, json_object *reply, ControlCall *call);

/* For a stop: what is counted gets one try, at once. If PostgreSQL fails, the file gets it. */
void ledger_finish(void);
