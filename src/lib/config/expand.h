/* Shell-like variable expansion and word splitting, for configuration values. */
#pragma once

#include "lib/config/document.h"

#define VARIABLE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* What ${caller} expands to. It is no UTF-8, and so cannot be written in a file. */
#define CALLER_MARK '\xfd'

/* Takes NAME=VALUE. */
bool variable_is_named_as_secret(const char *assignment);
/* The same for a name alone, and for an option or a query's parameter. */
bool name_is_of_secret(Slice name);

/*
 * Expands ${VAR}, ${env:VAR} and ${VAR:-default}; $${ is a literal ${. Returns NULL after reporting
 * an error.
 */
char *expand_variables(Document *d, const char *name, Slice place, const char *text);

/* document_text() and then expand_variables(). */
char *expand_value(Document *d, const char *name, Slice value);

/* Splits at spaces outside quotes and ${...}. Fails with -EINVAL if a quote is not closed. */
int expand_split_words(const char *text, char ***words);

/* Splits the text into words, and expands each. Reports any error. */
int expand_command(Document *d, const char *name, Slice place, const char *text, char ***argv);
