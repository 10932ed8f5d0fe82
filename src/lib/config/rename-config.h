/* A server's `rename` setting: other names and descriptions for its tools. */
#pragma once

#include "lib/config/document.h"
#include "lib/mcp/message.h"

typedef struct Rename {
    char *tool;               /* the server's own name for it */
    char *name, *description; /* NULL to keep the server's */
} Rename;

/* A zeroed one renames nothing. */
typedef struct Renames {
    Rename *all;
    size_t count;
} Renames;

/* For tables of settings. `field` is a Renames. */
void renames_read(Document *d, const char *key, Slice value, void *field);
void renames_clear(Renames *renames);

/* By the server's own name, and by the new one. Each takes a JSON value, and may give NULL. */
const Rename *renames_find(const Renames *renames, Slice tool);
const Rename *renames_find_new(const Renames *renames, Slice name);

/* If the request calls a tool by its new name, writes it with the server's own, and says so. */
bool renames_write_call(Buffer *out, const Renames *renames, const Message *request);
