#include "protocol/json/json-digest.h"

#include "protocol/json/json-text.h"

#define DEPTH_MAX 16
#define SIZE_MAX_TO_READ (64 * KIB)

static Digest combine(const Digest *a, const Digest *b) {
    return digest_of_list((Slice[]){digest_slice(a), digest_slice(b)}, 2);
}

static Digest digest_of_string(Slice value) {
    AUTO_FREE char *storage = memchr(value.data, '\\', value.size) ? malloc(value.size) : NULL;

    return digest_of_list(
        (Slice[]){SLICE("\""),
                  storage ? json_string_content(value, storage, value.size) : json_inside(value)},
        2);
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static Digest digest_at(Slice value, const char *left_out, unsigned depth) {
    if (json_is_string(value))
        return digest_of_string(value);
    if (depth == DEPTH_MAX || value.size > SIZE_MAX_TO_READ ||
        (!json_is_object(value) && !json_is_array(value)))
        return digest_of(value);

    Digest sum = {{value.data[0]}};
    for (Slice rest = json_inside(value), item; (item = json_take_token(&rest)).data;) {
        Digest part = digest_at(item, NULL, depth + 1);

        if (json_is_array(value)) {
            sum = combine(&sum, &part);
            continue;
        }

        Digest member = digest_at(json_take_token(&rest), NULL, depth + 1);
        if (left_out && json_key_match(item, slice_of(left_out)) != JSON_KEY_OTHER)
            continue;
        member = combine(&part, &member);
        for (size_t i = 0; i < sizeof sum.bytes; i++)
            sum.bytes[i] += member.bytes[i];
    }
    return sum;
}

Digest json_digest(Slice value, const char *left_out) {
    return digest_at(value, left_out, 0);
}
