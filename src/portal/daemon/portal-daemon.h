/* The portal's first process. It holds the sockets and the plan, and starts a job for all else. */
#pragma once

/* Serves until told to stop and its jobs are over. With no plan yet, requests wait for one. Returns
 * the exit status. */
int portal_run(void);
