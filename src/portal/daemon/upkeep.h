/*
 * What the portal does with no request: it publishes, supplies the pools, refreshes people's tokens
 * at remote servers, and drops what has expired. Each of those is a job.
 */
#pragma once

#include "base/json.h"

int upkeep_init(void);
void upkeep_clear(void);

/* For a plan that is new: everything is published anew. */
void upkeep_restart(void);

/* Starts nothing more. */
void upkeep_stop(void);

/* In any job that may have changed something, last. The other is for when that job has ended. */
void upkeep_leave_word(json_object *outcome);
void upkeep_take_word(json_object *outcome);
