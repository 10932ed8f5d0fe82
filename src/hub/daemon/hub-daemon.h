/* The hub as a program: its commands, and its start and end. */
#pragma once

/* Serves until told to stop and done with its calls. `state` may be NULL. Returns the exit status.
 */
int hub_run(const char *pool_dir, const char *state, const char *telemetry);
