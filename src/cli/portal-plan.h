/* All that the portal needs of a configuration, for portal/store/plan.h. */
#pragma once

#include "cli/setup.h"

/* For a setup that has a portal and a publicUrl. NULL without memory. */
json_object *portal_plan_make(const Setup *setup);

/* Logs its failure. */
bool portal_plan_hand_over(const Setup *setup, const char *runtime);

/* If a portal runs, returns when it has told the front and the pools what its plan means for them.
 */
void portal_plan_await(const char *runtime);
