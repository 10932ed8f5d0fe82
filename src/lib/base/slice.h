/* A borrowed byte string, not NUL-terminated. An "absent" slice has data == NULL. */
#pragma once

#include <string.h>
#include <strings.h>

#include "lib/base/macro.h"

typedef struct Slice {
    const char *data;
    size_t size;
} Slice;

#define SLICE(literal) ((Slice){"" literal, sizeof(literal) - 1})
#define SLICE_NONE ((Slice){NULL, 0})

/* The arguments for "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).size, (slice).data ? (slice).data : ""

static inline Slice slice_of(const char *string) {
    return (Slice){string, string ? strlen(string) : 0};
}

static inline Slice slice_head(Slice s, size_t size) {
    return (Slice){s.data, MIN(s.size, size)};
}

static inline Slice slice_skip(Slice s, size_t size) {
    size = MIN(s.size, size);
    return size > 0 ? (Slice){s.data + size, s.size - size} : s;
}

/* Removes up to `size` bytes from the front and returns them. */
static inline Slice slice_take(Slice *s, size_t size) {
    Slice head = slice_head(*s, size);

    *s = slice_skip(*s, size);
    return head;
}

static inline bool slice_equal(Slice a, Slice b) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): an absent slice has the size 0. */
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_equal_nocase(Slice a, Slice b) {
    return a.size == b.size && (a.size == 0 || strncasecmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_is(Slice s, const char *string) {
    return slice_equal(s, slice_of(string));
}

static inline bool slice_is_nocase(Slice s, const char *string) {
    return slice_equal_nocase(s, slice_of(string));
}

static inline bool slice_starts_with(Slice s, Slice prefix) {
    return slice_equal(slice_head(s, prefix.size), prefix);
}

/* Removes the prefix if it is there. */
static inline bool slice_eat(Slice *s, Slice prefix) {
    if (!slice_starts_with(*s, prefix))
        return false;
    *s = slice_skip(*s, prefix.size);
    return true;
}

/*
 * Moves the text before the first separator (all of it, if there is none) to `head`, and drops the
 * separator. Returns true if there was a separator.
 */
static inline bool slice_split(Slice *s, char separator, Slice *head) {
    const char *found = s->size > 0 ? memchr(s->data, separator, s->size) : NULL;

    *head = slice_take(s, found ? (size_t)(found - s->data) : s->size);
    *s = slice_skip(*s, 1);
    return found;
}

static inline bool char_is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static inline bool char_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline Slice slice_trim(Slice s) {
    while (s.size > 0 && char_is_space(s.data[0]))
        s = slice_skip(s, 1);
    while (s.size > 0 && char_is_space(s.data[s.size - 1]))
        s.size--;
    return s;
}

static inline char *slice_dup(Slice s) {
    return strndup(s.data ? s.data : "", s.size);
}

static inline void slice_copy_to(void *destination, Slice s) {
    if (s.size > 0)
        memcpy(destination, s.data, s.size);
}

/* Moves `size` bytes from the front into `object`. Returns false if the slice is too short. */
static inline bool slice_take_into(Slice *s, void *object, size_t size) {
    if (s->size < size)
        return false;
    slice_copy_to(object, slice_take(s, size));
    return true;
}

/* Copies `s` to *storage (they may overlap) and advances *storage. Absent stays absent. */
static inline Slice slice_keep(char **storage, Slice s) {
    Slice kept = {*storage, s.size};

    if (!s.data)
        return SLICE_NONE;
    memmove(*storage, s.data, s.size);
    *storage += s.size;
    return kept;
}
