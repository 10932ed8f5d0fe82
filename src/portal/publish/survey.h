/* The state of every server on this node, from the pools' replies to "status". */
#pragma once

#include "lib/json/json-tree.h"

/*
 * Returns "servers", each with its "pool", "errorCount", "version" and "newer"; and "troubles",
 * each with a "pool" and a "text". It "isIncomplete" if a pool does not answer.
 */
json_object *survey_take(bool with_errors);

/* Returns NULL if the survey has no such server. */
json_object *survey_find(json_object *survey, const char *server);
