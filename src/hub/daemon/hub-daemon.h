/* The hub daemon: startup, control commands and shutdown. */
#pragma once

/* Serves until stopped and all calls have ended. `state` may be NULL. Returns the exit status. */
int hub_run(const char *pool_dir, const char *state, const char *telemetry);
