/* What differs between two definitions of a tool, for a person to read. */
#pragma once

#include "lib/json/json-tree.h"

/*
 * Adds an object for each value that differs, with its "path", and what it "was" and "is" as JSON
 * text. "was" is omitted for an added value, and "is" for a removed one. `old` may be absent.
 */
void tool_difference_find(Slice old, Slice new, json_object *differences);
