/* Reads small things out of JSON text that the scanner has accepted. Strings keep their quotes. */
#pragma once

#include "base/slice.h"

typedef enum JsonKeyMatch {
    JSON_KEY_OTHER,
    JSON_KEY_SAME,
    /* Go folds the case of keys by Unicode's rules, and C libraries cut them at \u0000. */
    JSON_KEY_LOOKALIKE,
} JsonKeyMatch;

/* `key` is ASCII. */
JsonKeyMatch json_key_match(Slice string, Slice key);

/* The content of a string, in `storage` if need be. Absent if it is no string or does not fit. */
Slice json_string_content(Slice value, char *storage, size_t capacity);

static inline bool json_is_string(Slice value) {
    return value.size > 0 && value.data[0] == '"';
}

static inline bool json_is_number(Slice value) {
    return value.size > 0 && (value.data[0] == '-' || char_is_digit(value.data[0]));
}

static inline bool json_is_object(Slice value) {
    return value.size > 0 && value.data[0] == '{';
}

static inline bool json_is_array(Slice value) {
    return value.size > 0 && value.data[0] == '[';
}

/*
 * Takes the next key or value off the inside of an object or array, together with the punctuation
 * before it. Absent at the end.
 */
Slice json_take_token(Slice *inside);

/* The first member with that key. Absent if there is none, or if this is no object. */
Slice json_find(Slice object, const char *key);

static inline Slice json_inside(Slice container) {
    return (Slice){container.data + 1, container.size - 2};
}
