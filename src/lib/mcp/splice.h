/* Collects the changes to one message, with the text that they put in. A large message is not
 * copied. */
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

/* An edit that does nothing takes no room. */
void splice_add(Splice *s, RopeEdit edit);

/* These return where to write what replaces `old`, or the members that go first in the object. */
Buffer *splice_replace(Splice *s, Slice old);
Buffer *splice_prepend(Splice *s, Slice object);

/* Puts members into params and into its _meta, and makes those two if need be. */
void splice_prepend_params(Splice *s, Slice in_params, Slice in_meta);

/* False without memory. The rope is valid for as long as the splice and the message. */
bool splice_finish(Splice *s, Rope *rope);
