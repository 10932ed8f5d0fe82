/* The bars and the scale of the template "usage-chart". */
#pragma once

#include "lib/json/json-tree.h"

/* `rows` are by "hour" or by "day", as `step` says. The times are in seconds since 1970. */
void usage_chart_add(json_object *data, json_object *rows, const char *step, int64_t since,
                     int64_t until);
