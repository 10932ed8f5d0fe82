/* A survey of the pools as one HTML page, with no script and nothing to fetch. */
#pragma once

#include "lib/json/json-tree.h"

/* `base` is the URL of the mount, as this caller reached it. */
void status_page_write(Buffer *out, json_object *pools, const char *base);
