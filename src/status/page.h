/* The pools' status as one HTML page, with no scripts and no external resources. */
#pragma once

#include "lib/json/json-tree.h"

/* `base` is the URL of the relay's mount point, as this caller reached it. */
void status_page_write(Buffer *out, json_object *pools, const char *base);
