/* Learns from this node's front when apps and tokens were last used, and stores that. */
#pragma once

#include "lib/json/json-tree.h"

/* Brings the "used" of these grants up to date, without storing it. */
void uses_add_latest(json_object *grants);

/* Stores what is new once a minute, and never returns. */
_Noreturn void uses_keep_storing(void);
