/*
 * Finds the id in a line that cannot be forwarded, because it is too large or not valid, so that
 * whoever waits for it can be told. It does not buffer the line, and accepts arbitrary bytes.
 */
#pragma once

#include "lib/base/slice.h"

typedef struct Salvage {
    size_t depth;
    bool in_string, escaped, in_id, closed;
    bool has_method, has_jsonrpc;
    uint8_t word_size, id_size;
    char word[8]; /* the start of the last string */
    char id[128];
} Salvage;

/* A zeroed Salvage is ready for a line. */
void salvage_feed(Salvage *s, Slice bytes);

/* The id as it was written, which need not be valid JSON; or an absent slice. */
Slice salvage_id(const Salvage *s);

static inline bool salvage_is_reply(const Salvage *s) {
    return !s->has_method && s->has_jsonrpc;
}
