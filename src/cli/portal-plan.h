/* All that the portal needs of a configuration, for portal/store/plan.h. */
#pragma once

#include "cli/setup.h"

/* For a setup that has a portal and a publicUrl. NULL without memory. */
json_object *portal_plan_make(const Setup *setup);

/* Logs its failure. */
bool portal_plan_hand_over(const Setup *setup, const char *runtime);
