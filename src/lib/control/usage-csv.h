/* The rows of usage as CSV. */
#pragma once

#include "lib/json/json-tree.h"

/* `keys` are the columns before the counts, and end with NULL. */
void usage_csv_write(Buffer *out, json_object *rows, char *const *keys);
