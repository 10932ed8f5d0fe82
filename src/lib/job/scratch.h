/*
 * Scratch memory, which lasts until the job ends or calls scratch_release(). Each request and each
 * command has its own process, which exits if out of memory, so none of these functions fails.
 */
#pragma once

#include "lib/json/json-tree.h"

const char *scratch_printf(const char *format, ...) PRINTF_LIKE(1, 2);

/* These take ownership of their argument. NULL stays NULL. */
const char *scratch_take(char *text);
const char *scratch_take_buffer(Buffer *text);
json_object *scratch_json(json_object *value);

void scratch_release(void);

/* Releases only what has been taken since the mark, as at the end of a loop's turn. */
typedef struct ScratchMark {
    size_t texts, values;
} ScratchMark;

ScratchMark scratch_mark(void);
void scratch_release_to(ScratchMark mark);

static inline const char *scratch_number(int64_t number) {
    return scratch_printf("%jd", (intmax_t)number);
}

static inline json_object *scratch_object(void) {
    return scratch_json(json_object_new_object());
}

const char *scratch_json_text(json_object *value);

/* The SHA-256 of the text, in hexadecimal. */
const char *scratch_hash(const char *text);

static inline void jtree_put_string(json_object *object, const char *key, const char *text) {
    jtree_put_bytes(object, key, slice_of(text));
}

/* Adds a reference to the value. */
static inline void jtree_share(json_object *object, const char *key, json_object *value) {
    jtree_put(object, key, json_object_get(value));
}
