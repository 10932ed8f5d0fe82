/* Adds, changes or removes an entry in a pool file. Everything else is preserved, including
 * comments. */
#pragma once

#include "lib/config/document.h"
#include "lib/json/json-tree.h"

/* `d` is the parsed file, and `text` its bytes after document_decode(). */
void pool_edit_add(Buffer *out, const Document *d, Slice text, const char *name,
                   json_object *entry);
void pool_edit_remove(Buffer *out, const Document *d, Slice text, const char *name);

/* Adds a member to any object of any configuration file. */
void pool_edit_add_member(Buffer *out, const Document *d, Slice text, Slice object, const char *key,
                          json_object *value);

/* Replaces the value of one of an entry's keys. Returns false if it has no such key. */
bool pool_edit_set(Buffer *out, const Document *d, Slice text, const char *name, const char *key,
                   json_object *value);

/* Returns true if the file has the entry, even if it is disabled or skipped. */
bool pool_edit_has(const Document *d, const char *name);
