/*
 * PCRE2 regular expressions on UTF-8, with a limit on their work.
 *
 * PCRE2's own match limit counts only backtracking points, each of which may scan the whole text
 * again. So every step, and every byte that a step moves over, is charged to a budget instead.
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct Regex Regex;

/* What a step costs of a budget. A byte costs 1. */
#define REGEX_STEP ((size_t)16)

/* With `is_whole`, only the whole text can match. `fault` may be NULL; it gets PCRE2's message. */
int regex_compile(const char *pattern, bool is_whole, Regex **regex, Buffer *fault);
void regex_free(Regex **regex);

/* Appends a pattern that matches just this text. */
void regex_write_literal(Buffer *pattern, Slice text);

/*
 * Looks for a match from the offset `from` on, in valid UTF-8. Returns 1 with the match in `found`,
 * which may be NULL; 0; or -E2BIG once `*budget` is spent. Only a whole text may match as empty.
 */
int regex_find(const Regex *regex, Slice text, size_t from, size_t *budget, Slice *found);
