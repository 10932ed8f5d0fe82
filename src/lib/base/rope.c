#include "lib/base/rope.h"

#include <assert.h>

static void rope_add(Rope *rope, Slice part) {
    if (part.size == 0)
        return;
    rope->parts[rope->n_parts++] = part;
    rope->size += part.size;
}

Rope rope_of(Slice whole, Blob *blob) {
    return rope_splice(whole, blob, NULL, 0);
}

Rope rope_splice(Slice whole, Blob *blob, const RopeEdit *edits, size_t n_edits) {
    Rope rope = {.blob = blob};

    assert(n_edits <= ROPE_EDITS_MAX);
    for (;;) {
        const RopeEdit *next = NULL;

        for (size_t i = 0; i < n_edits; i++)
            if (edits[i].old.size > 0 && edits[i].old.data >= whole.data &&
                (!next || edits[i].old.data < next->old.data))
                next = &edits[i];
        if (!next)
            break;

        rope_add(&rope, slice_take(&whole, next->old.data - whole.data));
        rope_add(&rope, next->replacement);
        whole = slice_skip(whole, next->old.size);
    }
    rope_add(&rope, whole);
    return rope;
}

void rope_write(Buffer *out, const Rope *rope) {
    for (size_t i = 0; i < rope->n_parts; i++)
        buffer_append(out, rope->parts[i]);
}
