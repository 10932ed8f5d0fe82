/* Where a pool that we start ourselves keeps its servers' folders, and what it must hide from them.
 */
#pragma once

#include "cli/common/relay-config.h"
#include "cli/common/workspace.h"

/* Adds options for mcp-relay-pool. With no `state`, nothing outlasts the workspace. */
int pool_paths_add(char ***argv, const RelayConfig *relay, const PoolConfig *pool,
                   const Workspace *workspace, const char *state);

/* For one that only probes: it shares the packages of that state, and none of its data. */
int pool_paths_add_packages(char ***argv, const PoolConfig *pool, const char *state);

/* The files and folders of a configuration, whether or not they are there. */
int pool_paths_list_configuration(const RelayConfig *relay, char ***paths);
