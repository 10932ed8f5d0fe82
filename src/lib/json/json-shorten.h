/* Makes a large JSON value smaller, and keeps its shape: every member stays, with its type. */
#pragma once

#include "lib/base/buffer.h"

/* What a string ends in if it is cut. */
#define JSON_CUT_MARK "[cut by mcp-relay]"

/*
 * Appends the value in at most `max` bytes. No string gets more than half of what is left, so a
 * long one cannot crowd out those after it. With `drops_items`, arrays lose their last items.
 * Returns false if that is not enough. It has then written a little over `max` bytes of no value.
 */
bool jtext_write_shortened(Buffer *out, Slice value, size_t max, bool drops_items);
