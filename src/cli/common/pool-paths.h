/*
 * The path options of a pool that we start ourselves: where it keeps its servers' directories, and
 * what it must hide from them.
 */
#pragma once

#include "cli/common/relay-config.h"
#include "cli/common/workspace.h"

/* Appends options for mcp-relay-pool. If `state` is NULL, nothing outlasts the workspace. */
int pool_paths_add(char ***argv, const RelayConfig *relay, const PoolConfig *pool,
                   const Workspace *workspace, const char *state);

/* For a pool that only probes: it shares the packages in `state`, but none of the data. */
int pool_paths_add_packages(char ***argv, const PoolConfig *pool, const char *state);

/* Lists the files and directories of a configuration, whether or not they exist. */
int pool_paths_list_configuration(const RelayConfig *relay, char ***paths);
