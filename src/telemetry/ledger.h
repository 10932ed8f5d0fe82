/* Has jobs save the tally and answer questions about usage. A question waits for a save. */
#pragma once

#include "control/control.h"

int ledger_init(void);
void ledger_clear(void);

/* Until this, counts are only kept. */
void ledger_open(void);

/* After the tally has grown. */
void ledger_note_news(void);

/* As a control command: see usage_store_ask(). */
const char *ledger_ask(json_object *request, json_object *reply, ControlCall *call);

/* For a stop: what is counted gets one try, at once. */
void ledger_finish(void);
