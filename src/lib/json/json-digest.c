#include "lib/json/json-digest.h"

#include <ctype.h>

#include "lib/base/text.h"
#include "lib/json/json-text.h"

#define DEPTH_MAX 16
#define SIZE_MAX_TO_READ (64 * KIB)

static Digest digest_of_string(Slice value) {
    AUTO_FREE char *storage = memchr(value.data, '\\', value.size) ? malloc(value.size) : NULL;

    return digest_of_list(
        (Slice[]){SLICE("\""),
                  storage ? jtext_string_content(value, storage, value.size) : jtext_inside(value)},
        2);
}

static int compare_keys(const void *a, const void *b) {
    return memcmp(a, b, sizeof(Digest));
}

static Digest digest_of_folded(Slice key) {
    AUTO_FREE char *text = jtext_string_dup(key);
    size_t size = text ? text_fold(slice_of(text), text) : 0;

    for (size_t i = 0; i < size; i++)
        text[i] = (char)tolower((unsigned char)text[i]);
    return digest_of((Slice){text, size});
}

/* If some parser treats two keys as equal, their order decides which value wins. */
static bool order_matters(Slice object) {
    AUTO_BUFFER Buffer keys = {0};

    for (Slice rest = jtext_inside(object), key; (key = jtext_take_token(&rest)).data;
         jtext_take_token(&rest)) {
        Digest folded = digest_of_folded(key);

        buffer_append(&keys, digest_slice(&folded));
    }
    const Digest *all = (const Digest *)keys.data;
    size_t n = keys.size / sizeof *all;

    if (n > 1)
        qsort(keys.data, n, sizeof *all, compare_keys);
    for (size_t i = 1; i < n; i++)
        if (digest_equal(&all[i - 1], &all[i]))
            return true;
    return keys.failed;
}

static int compare_members(const void *a, const void *b) {
    return memcmp(a, b, 2 * sizeof(Digest));
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static Digest digest_at(Slice value, const char *left_out, size_t max, unsigned depth) {
    bool is_object = jtext_is_object(value);
    AUTO_BUFFER Buffer parts = {0};

    if (jtext_is_string(value))
        return digest_of_string(value);
    if (depth == DEPTH_MAX || value.size > max || (!is_object && !jtext_is_array(value)))
        return digest_of(value);

    for (Slice rest = jtext_inside(value), token; (token = jtext_take_token(&rest)).data;) {
        Digest pair[2] = {digest_at(token, NULL, max, depth + 1)};

        if (is_object)
            pair[1] = digest_at(jtext_take_token(&rest), NULL, max, depth + 1);
        if (!is_object || !left_out || jtext_key_match(token, slice_of(left_out)) == JSON_KEY_OTHER)
            buffer_append(&parts, (Slice){(char *)pair, sizeof pair});
    }
    if (parts.failed)
        return digest_of(value);
    if (is_object && parts.size > 2 * sizeof(Digest) && !order_matters(value))
        qsort(parts.data, parts.size / (2 * sizeof(Digest)), 2 * sizeof(Digest), compare_members);
    return digest_of_list((Slice[]){slice_head(value, 1), buffer_slice(&parts)}, 2);
}

Digest jtext_digest(Slice value, const char *left_out) {
    return digest_at(value, left_out, SIZE_MAX_TO_READ, 0);
}

Digest jtext_digest_up_to(Slice value, size_t max) {
    return digest_at(value, NULL, max, 0);
}
