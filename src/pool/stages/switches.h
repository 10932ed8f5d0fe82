/* Hides and refuses the tools that the caller has switched off; see lib/auth/switches.h. */
#pragma once

#include "lib/base/slice.h"

/* `off` is from switches_find(), and `name` the tool's own name as a JSON value. */
bool switches_hide_tool(Slice off, Slice name);
