/* Runs mcp-relay-install for the pool, a few at a time. See contract/install.h. */
#pragma once

#include "pool/service/service.h"

typedef struct InstallJob InstallJob;

typedef struct InstallJobs {
    Pool *pool;
    Launcher *launcher;
    List all; /* the oldest first */
    Task start;
} InstallJobs;

void install_jobs_init(InstallJobs *jobs, Pool *pool, Launcher *launcher);
/* After the jobs. */
void install_jobs_clear(InstallJobs *jobs);
bool install_jobs_concern(const InstallJobs *jobs, const char *server);

/* An order with all that the entry says. NULL without memory. */
json_object *install_order_new(const Pool *pool, const ServerConfig *config, const char *action);
/* One with no more than the server's folder. */
json_object *install_order_new_bare(const Pool *pool, const char *server, const char *action);

/* The job is gone by then, and the owner's pointer to it NULL. A failure's result has an "error".
 */
typedef void (*InstallJobDone)(void *owner, json_object *result);

/* Takes the order, which may be NULL. `job` must stay where it is. */
int install_job_start(InstallJobs *jobs, json_object *order, InstallJobDone done, void *owner,
                      InstallJob **job);
void install_job_cancel(InstallJob **job);

const char *install_job_progress(const InstallJob *job);
bool install_job_has_order(const InstallJob *job, json_object *order);
