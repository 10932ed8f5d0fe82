/* A server's `rename` setting: replacement names and descriptions for its tools. */
#pragma once

#include "lib/config/settings.h"
#include "lib/mcp/message.h"

typedef struct Rename {
    char *tool;               /* the server's own name for the tool */
    char *name, *description; /* NULL to keep the server's */
} Rename;

/* A zeroed Renames changes nothing. */
typedef struct Renames {
    Rename *all;
    size_t count;
} Renames;

/* A SettingRead callback. `field` is a Renames. */
void renames_read(Document *d, const char *key, Slice value, void *field);
void renames_clear(Renames *renames);

/* Look up by the server's own name, or by the new name, given as a JSON value. May return NULL. */
const Rename *renames_find(const Renames *renames, Slice tool);
const Rename *renames_find_new(const Renames *renames, Slice name);

/*
 * If the request calls a tool by its new name, writes the request with the server's own name and
 * returns true.
 */
bool renames_write_call(Buffer *out, const Renames *renames, const Message *request);

extern const SettingType type_renames;
