/*
 * Fills HTML templates from JSON. All data is escaped, and so can never inject markup.
 *
 *   {{key}}               the value as text; "." is the item of a list
 *   {{%key}}              the same, encoded for a URL's query
 *   {{!key}}              the same, with invisible characters escaped
 *   {{@key}}              a time in seconds since 1970, as an element that has the date in UTC
 *   {{#key}} ... {{/key}} for each item of a list, or once unless it is absent, false, 0 or empty
 *   {{^key}} ... {{/key}} otherwise
 *   {{>name}}             another template, if there is one
 *
 * A key is looked up in the innermost object first. Sections with the same key must not nest.
 */
#pragma once

#include "lib/json/json-tree.h"

/* A table ends with an entry that has no name. */
typedef struct Template {
    const char *name, *text;
} Template;

/* Returns NULL if there is no such template. */
const char *template_find(const Template *table, Slice name);

/* `find` returns the text of an included template, or NULL. */
void template_write(Buffer *out, const char *text, json_object *data,
                    const char *(*find)(const void *userdata, Slice name), const void *userdata);
