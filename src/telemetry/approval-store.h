/* The table of approvals: a pool's side of it. See lib/contract/approval.h. */
#pragma once

#include "lib/contract/approval.h"
#include "telemetry/store.h"

extern const StoreOps approval_store_ops;

/* Answers "await". The reply also lists those that are "new", and need somebody else. */
void approvals_await(json_object *request, json_object *reply);

/* The rest is for a job. A row is a scratch object with the table's columns, and "needs" parsed. */

/* Begins a transaction, and deletes what has expired. */
void approvals_begin(void);

/* `condition` is SQL, with `value` as $1. Leaves out what has expired. */
json_object *approvals_select(const char *condition, const char *value, bool with_arguments);

/* Stores that `by` has met the needs at these indices, which may approve it. `how` is for the log.
 */
void approval_meet(json_object *row, const bool *is_met, const char *by, const char *how);
void approval_deny(json_object *row, const char *by, const char *how);
