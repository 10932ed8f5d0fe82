/* Masks what the regular expressions of `mask` find in the strings of a JSON value. */
#pragma once

#include "lib/base/regex.h"

typedef struct MaskPatterns {
    Regex **all;
    size_t count;
} MaskPatterns;

void mask_patterns_clear(MaskPatterns *patterns);

/*
 * Returns false, and writes nothing, if nothing matches. In a message, what the protocol itself
 * needs stays. A string for which a pattern runs out of work is masked from there on.
 */
bool mask_patterns_write(Buffer *out, const MaskPatterns *patterns, Slice json, bool is_message);

/* For a line of a log, which need not be UTF-8: puts stars in the place of each match. */
void mask_patterns_overwrite(const MaskPatterns *patterns, char *text, size_t size);
