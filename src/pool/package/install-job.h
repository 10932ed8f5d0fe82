/* Runs mcp-relay-install for the pool, a few jobs at a time. See lib/contract/install.h. */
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
/* Call only when no job is left. */
void install_jobs_clear(InstallJobs *jobs);
bool install_jobs_concern(const InstallJobs *jobs, const char *server);

/* Returns an order with all of the entry's settings, or NULL if out of memory. */
json_object *install_order_new(const Pool *pool, const ServerConfig *config, const char *action);
/* Returns an order with only the action, the server and its directory, or NULL. */
json_object *install_order_new_bare(const Pool *pool, const char *server, const char *action);

/* Called once the job is freed and the owner's pointer is NULL. A failure has an "error". */
typedef void (*InstallJobDone)(void *owner, json_object *result);

/* Takes ownership of `order`; NULL gives -ENOMEM. `job` must stay valid: it is reset at the end. */
int install_job_start(InstallJobs *jobs, json_object *order, InstallJobDone done, void *owner,
                      InstallJob **job);
void install_job_cancel(InstallJob **job);

const char *install_job_progress(const InstallJob *job);
bool install_job_has_order(const InstallJob *job, json_object *order);
