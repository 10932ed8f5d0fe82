/* Masks what the regular expressions of `mask` find in the strings of a JSON value. */
#pragma once

#include "lib/base/regex.h"

typedef struct MaskPatterns {
    Regex **all;
    size_t count;
} MaskPatterns;

void mask_patterns_clear(MaskPatterns *patterns);

/*
 * Returns false, and writes nothing, if nothing matches. Keys stay, and so does what the protocol
 * itself needs. A string for which a pattern runs out of work is masked whole.
 */
bool mask_patterns_write(Buffer *out, const MaskPatterns *patterns, Slice json);
