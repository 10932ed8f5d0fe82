/*
 * Replaces secrets in a message with markers that name them, and changes no other byte.
 *
 * A secret is found however JSON has escaped it, also in JSON within a string, up to three levels
 * deep. Other encodings, such as base64, are not undone.
 */
#pragma once

#include "lib/base/buffer.h"

/* A shorter value may well stand in a text by chance. */
#define MASK_SIZE_MIN 16
/* A marker is this, a name, and "]". */
#define MASK_MARKER "[masked by mcp-relay: "

#define MARKER_CAUSE "it holds the marker of a masked secret, or of a cut text (mask)"

typedef struct Mask Mask;

/* Makes the mask if `*mask` is NULL. Ignores a secret that is too short, or is there already. */
int mask_add(Mask **mask, Slice name, Slice secret);
/* Forgets all secrets of that name, but the `n` that were added last. */
void mask_keep_latest(Mask *mask, const char *name, size_t n);
void mask_free(Mask **mask);

/* Returns false, and writes nothing, if the text has no secret. `mask` may be NULL. */
bool mask_write(Buffer *out, const Mask *mask, Slice text, bool is_json);

/* For a line of a log, which may be cut off: puts stars in the place of each secret. */
void mask_overwrite(const Mask *mask, char *text, size_t size);

/* Also finds JSON_CUT_MARK, since that too stands for what must not be written over. */
bool mask_marker_is_in(Slice json);
