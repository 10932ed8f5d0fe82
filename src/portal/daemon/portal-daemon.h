/* The portal's main process. It holds the sockets and the settings, and forks jobs for all else. */
#pragma once

/*
 * Serves until told to stop and all jobs have ended. Requests wait until there are settings.
 * Returns the exit status.
 */
int portal_run(void);
