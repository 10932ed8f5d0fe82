/* Output that the 'tools' and 'update' commands share. */
#pragma once

#include "lib/json/json-tree.h"

/* Prints the result of tool_difference_find(). */
void tools_print_difference(json_object *differences);
