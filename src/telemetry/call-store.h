/* Writing the call record: what waits in memory, saving it, and deleting the oldest. */
#pragma once

#include "lib/contract/telemetry.h"
#include "telemetry/store.h"

extern const StoreOps call_store_ops;

/* Borrows `settings`. With `has_calls`, the next save deletes what those no longer allow. */
void call_store_configure(json_object *settings, bool has_calls);
void call_store_clear(void);

/* `bytes` is the record in its wire format. Returns true if so much waits that a save is urgent. */
bool call_store_add(Slice bytes);
/* For calls that a pool has had to drop. */
void call_store_note_gap(uint64_t n_calls);

/* Calls for which there was no room here, since the daemon started. */
uint64_t call_store_count_dropped(void);

/* Returns the time of the oldest call that may be kept, in microseconds since 1970. */
int64_t call_store_oldest_time(void);
