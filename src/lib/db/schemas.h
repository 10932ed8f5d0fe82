/* The tables of the two databases, which their programs fill and a backup reads. */
#pragma once

#include "lib/db/db.h"

extern const Schema portal_schema, usage_schema;

/* In PostgreSQL, it is told of each row that is written to the table of changes. */
#define CHANGES_CHANNEL "mcp_relay_changes"

/* Ends an INSERT into the table of usage. */
#define USAGE_ADD_UP \
    "ON CONFLICT (hour, owner, server, tool) DO UPDATE SET calls = usage.calls + excluded.calls, " \
    "errors = usage.errors + excluded.errors, microseconds = usage.microseconds + " \
    "excluded.microseconds"

/* Within a transaction. Nodes write the same rows in different orders, and would deadlock. */
void usage_take_turn(void);
