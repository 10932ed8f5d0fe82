/* The part of 'mcp-relay check' that covers sandboxes. */
#pragma once

#include "cli/common/relay-config.h"

/* Counts its errors and warnings in `relay->report`. */
void sandbox_check(RelayConfig *relay);

/* Prints what the server may access, as indented lines to follow its name. */
void sandbox_describe(const ServerConfig *server);

/* Points out the home directory that sandboxed servers no longer use, unless it is empty. */
void sandbox_report_old_home(const RelayConfig *relay, const PoolConfig *pool);

/* Returns true if the path is or contains a home directory. We never advise opening those. */
bool sandbox_holds_a_home(const char *path);
