/* The schemas of the portal's and of telemetry's databases, shared by those and by backup. */
#pragma once

#include "lib/db/db.h"

extern const Schema portal_schema, usage_schema, calls_schema, approvals_schema;

/* The PostgreSQL channel that is notified of each write to the table "changes". */
#define CHANGES_CHANNEL "mcp_relay_changes"

/* The conflict clause that adds an INSERT's counts to an existing row of the table "usage". */
#define USAGE_ADD_UP \
    "ON CONFLICT (hour, owner, server, tool) DO UPDATE SET calls = usage.calls + excluded.calls, " \
    "errors = usage.errors + excluded.errors, microseconds = usage.microseconds + " \
    "excluded.microseconds"

/*
 * Locks the table "usage"; call within a transaction. Nodes write the same rows in different
 * orders, and would otherwise deadlock.
 */
void usage_lock(void);
