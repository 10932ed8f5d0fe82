/* Adds an entry to a pool file, or takes one out. All else stays as it is, comments too. */
#pragma once

#include "lib/config/document.h"
#include "lib/json/json-tree.h"

/* `d` is the parsed file, and `text` its bytes after document_decode(). */
void pool_edit_add(Buffer *out, const Document *d, Slice text, const char *name,
                   json_object *entry);
void pool_edit_remove(Buffer *out, const Document *d, Slice text, const char *name);

/* Whether it has that entry, be it served or not. */
bool pool_edit_has(const Document *d, const char *name);
