/*
 * What the portal does with no request: it publishes, supplies the pools, refreshes people's tokens
 * at remote servers, and drops what has expired. Each of those is a job.
 */
#pragma once

#include "lib/json/json-tree.h"

int maintenance_init(void);
void maintenance_clear(void);

/* For a plan that is new: everything is published anew. */
void maintenance_restart(void);

/* Starts nothing more. */
void maintenance_stop(void);

/* In any job that may have changed something, last. The other is for when that job has ended. */
void maintenance_put_outcome(json_object *outcome);
void maintenance_take_outcome(json_object *outcome);
