/*
 * Collects edits to one message, and owns their replacement text. The message is not copied.
 *
 * Edits must not overlap, and there may be ROPE_EDITS_MAX in all. So to change many items, replace
 * their whole array.
 */
#pragma once

#include "lib/mcp/message.h"

typedef struct Splice {
    const Message *message;
    size_t n_edits;
    RopeEdit edits[ROPE_EDITS_MAX];
    struct {
        size_t start; /* in `text`, or SIZE_MAX if the edit has its replacement already */
        bool wants_comma;
    } written[ROPE_EDITS_MAX];
    Buffer text;
} Splice;

void splice_init(Splice *s, const Message *m);
void splice_clear(Splice *s);

#define AUTO_SPLICE CLEANUP(splice_clear)

/* A no-op edit does not count against ROPE_EDITS_MAX. */
void splice_add(Splice *s, RopeEdit edit);

/* These return the buffer for the replacement of `old`, or for members to prepend to `object`. */
Buffer *splice_replace(Splice *s, Slice old);
Buffer *splice_prepend(Splice *s, Slice object);

/* Prepends members to params and to params._meta, and creates either object if it is missing. */
void splice_prepend_params(Splice *s, Slice in_params, Slice in_meta);

/* Fails if out of memory or edits. The rope borrows from both the splice and the message. */
bool splice_finish(Splice *s, Rope *rope);
