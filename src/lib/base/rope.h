/* An edited message, as slices of the original with replacements between them. Owns no memory. */
#pragma once

#include "lib/base/buffer.h"

#define ROPE_EDITS_MAX 6

typedef struct Rope {
    Slice parts[2 * ROPE_EDITS_MAX + 1];
    size_t n_parts, size;
    Blob *blob; /* holds the original, if a queue may keep a reference to it */
} Rope;

typedef struct RopeEdit {
    Slice old; /* inside the original; an absent slice makes the edit do nothing */
    Slice replacement;
} RopeEdit;

Rope rope_of(Slice whole, Blob *blob);

/* Appends a copy of the whole rope. */
void rope_write(Buffer *out, const Rope *rope);

/* The edits may come in any order, and must not overlap. */
Rope rope_splice(Slice whole, Blob *blob, const RopeEdit *edits, size_t n_edits);
