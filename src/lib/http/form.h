/* application/x-www-form-urlencoded, as in a query or the body of a form. */
#pragma once

#include "lib/base/buffer.h"

/* Percent-encodes all but letters, digits and "-._~". */
void form_write_text(Buffer *out, Slice text);

/* Prepends '&' unless `out` is empty or ends in '?'. A NULL or empty value is skipped. */
void form_add(Buffer *out, const char *name, const char *value);

/* Writes a URL so that form_add() can append to its query. */
void form_begin_query(Buffer *out, const char *url);

/*
 * The decoded value, which the caller frees. NULL if there is none, or if it is given twice, is
 * badly encoded or holds a NUL.
 */
char *form_get(Slice form, const char *name);

/* Returns true if the field is present, even if its value is invalid. */
bool form_has(Slice form, const char *name);
