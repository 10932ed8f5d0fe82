/* A tool call's arguments for a person to read: all of them, with nothing invisible. */
#pragma once

#include "lib/json/json-tree.h"

/*
 * Appends an object for each argument, with its "name" and "text". A string "isText", and keeps its
 * line breaks and tabs. Any other value is JSON.
 */
void arguments_describe(json_object *list, Slice arguments);

/* The same as lines. Each further line of a text is indented, so it cannot pass for an argument. */
void arguments_write_lines(Buffer *out, Slice arguments);
