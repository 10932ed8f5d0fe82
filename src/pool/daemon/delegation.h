/* The cgroup that systemd delegates to a pool, below which each server process can get its own. */
#pragma once

/*
 * Moves the pool into a leaf, since a cgroup with controllers may have no processes, and turns
 * those for memory and tasks on. Returns the path, or NULL where the host has no such controllers.
 */
char *delegation_take(void);
