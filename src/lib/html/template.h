/*
 * Fills HTML templates from JSON. Nothing that comes from the data is ever markup.
 *
 *   {{key}}               the value as text; "." is the item of a list
 *   {{%key}}              the same, encoded for a URL's query
 *   {{!key}}              the same, with characters that show as nothing made visible
 *   {{@key}}              a time in seconds since 1970, as a date in UTC
 *   {{#key}} ... {{/key}} for each item of a list, or once unless it is absent, false, 0 or empty
 *   {{^key}} ... {{/key}} otherwise
 *   {{>name}}             another template, if there is one
 *
 * A key is looked for in the innermost object first. Sections with one key must not nest.
 */
#pragma once

#include "lib/json/json-tree.h"

/* A table ends with an entry that has no name. */
typedef struct Template {
    const char *name, *text;
} Template;

/* NULL if there is none. */
const char *template_find(const Template *table, Slice name);

/* `find` gives another template's text, or NULL. */
void template_write(Buffer *out, const char *text, json_object *data,
                    const char *(*find)(const void *userdata, Slice name), const void *userdata);
