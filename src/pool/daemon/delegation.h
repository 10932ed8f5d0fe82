/* The cgroup that systemd delegates to a pool, below which each server process can get its own. */
#pragma once

/*
 * Moves the pool into a leaf cgroup, since a cgroup with controllers may have no processes, and
 * enables the memory and pids controllers. Returns the delegated path, which the caller frees; or
 * NULL if that fails, or if the host lacks those controllers.
 */
char *delegation_take(void);
