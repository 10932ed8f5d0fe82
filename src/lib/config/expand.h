/* The two things a shell would do that the configuration does itself: variables and words. */
#pragma once

#include "lib/config/document.h"

#define VARIABLE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Replaces ${VAR}, ${env:VAR} and ${VAR:-default}; $${ stands for ${. NULL after a report. */
char *expand_variables(Document *d, const char *name, Slice place, const char *text);

/* document_text() and then expand_variables(). */
char *expand_value(Document *d, const char *name, Slice value);

/* Splits at spaces outside quotes and ${...}. Fails with -EINVAL if a quote is not closed. */
int expand_split_words(const char *text, char ***words);

/* Splits, and expands each word. Reports its failure. */
int expand_command(Document *d, const char *name, Slice place, const char *text, char ***argv);
