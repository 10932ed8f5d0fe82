/*
 * Extracts values from JSON text that the scanner has already validated. String values keep their
 * quotes.
 */
#pragma once

#include "lib/base/buffer.h"

typedef enum JsonKeyMatch {
    JSON_KEY_OTHER,
    JSON_KEY_SAME,
    /* Go folds the case of keys by Unicode's rules, and C libraries cut them at \u0000. */
    JSON_KEY_LOOKALIKE,
} JsonKeyMatch;

/* `key` is ASCII. */
JsonKeyMatch jtext_key_match(Slice string, Slice key);

/* Unescapes a string, into `storage` if necessary. Absent if it is not a string or does not fit. */
Slice jtext_string_content(Slice value, char *storage, size_t capacity);

static inline bool jtext_is_string(Slice value) {
    return value.size > 0 && value.data[0] == '"';
}

static inline bool jtext_is_number(Slice value) {
    return value.size > 0 && (value.data[0] == '-' || char_is_digit(value.data[0]));
}

static inline bool jtext_is_object(Slice value) {
    return value.size > 0 && value.data[0] == '{';
}

static inline bool jtext_is_array(Slice value) {
    return value.size > 0 && value.data[0] == '[';
}

/*
 * Takes the next key or value off the inside of an object or array, together with the punctuation
 * before it. Absent at the end.
 */
Slice jtext_take_token(Slice *inside);

/* The inside of an array, for jtext_take_token(). Absent for any other value. */
static inline Slice jtext_items(Slice array) {
    return jtext_is_array(array) ? (Slice){array.data + 1, array.size - 2} : SLICE_NONE;
}

/* The first member with that key. Absent if there is none, or if `object` is not an object. */
Slice jtext_find(Slice object, const char *key);

static inline Slice jtext_inside(Slice container) {
    return (Slice){container.data + 1, container.size - 2};
}

/*
 * Like jtext_find(), but returns the last match, and sets *ambiguous if the key is duplicated or
 * another parser could match a different member.
 */
Slice jtext_find_only(Slice object, Slice key, bool *ambiguous);

/* Returns true if the value is a string with that content. */
bool jtext_string_is(Slice value, Slice content);
bool jtext_array_has(Slice array, Slice content);

/* For an object or an array. */
bool jtext_is_empty(Slice container);

/*
 * Unescapes a string into a C string. NULL if it is not a string, contains NUL, or out of memory.
 */
char *jtext_string_dup(Slice value);

/* Appends a string's content. Returns false if a lone surrogate in it has become U+FFFD. */
bool jtext_write_content(Buffer *out, Slice string);

/* Takes one character, escaped or not, off the inside of a string. */
uint32_t jtext_take_character(Slice *inside);

/* Takes as many whole characters as decode to at most `*size` bytes, and subtracts those. */
Slice jtext_take_content(Slice *inside, size_t *size);

/* Takes the next key or string at any depth, and what lies `before` it. Absent at the end. */
Slice jtext_take_string(Slice *json, Slice *before);

/* Copies a value without the escapes that JSON does not require, so that it can be searched. */
void jtext_write_plainly(Buffer *out, Slice json);
