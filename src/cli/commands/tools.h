#pragma once

#include "lib/json/json-tree.h"

/* Of tool_difference_find(). */
void tools_print_difference(json_object *differences);
