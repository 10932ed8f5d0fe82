#include "lib/mcp/tool-difference.h"

#include "lib/base/text.h"
#include "lib/json/json-digest.h"
#include "lib/json/json-text.h"

#define DEPTH_MAX 8

/* Objects beyond this are compared as a whole, since finding each member would take too long. */
#define OBJECT_SIZE_MAX (256 * KIB)

/* An object with ambiguous keys is shown whole, so that no member can hide behind another. */
static bool can_be_taken_apart(Slice object) {
    bool ambiguous = !jtext_is_object(object) || object.size > OBJECT_SIZE_MAX;

    for (Slice rest = ambiguous ? SLICE_NONE : jtext_inside(object), key;
         !ambiguous && (key = jtext_take_token(&rest)).data; jtext_take_token(&rest)) {
        AUTO_FREE char *name = jtext_string_dup(key);

        ambiguous = !name;
        jtext_find_only(object, slice_of(name), &ambiguous);
    }
    return !ambiguous;
}

static void compare(Slice old, Slice new, const char *path, unsigned depth, json_object *out);

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void compare_members(Slice old, Slice new, bool those_of_old, const char *path,
                            unsigned depth, json_object *out) {
    for (Slice rest = jtext_inside(those_of_old ? old : new), key;
         (key = jtext_take_token(&rest)).data; jtext_take_token(&rest)) {
        AUTO_FREE char *name = jtext_string_dup(key);
        AUTO_BUFFER Buffer below = {0};
        bool unused = false;
        Slice was = jtext_find_only(old, slice_of(name), &unused),
              is = jtext_find_only(new, slice_of(name), &unused);

        buffer_printf(&below, "%s%s%s", path, *path ? "." : "", name ?: "");
        if (!those_of_old || !is.data)
            compare(was, is, buffer_string(&below), depth + 1, out);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void compare(Slice old, Slice new, const char *path, unsigned depth, json_object *out) {
    Digest first = jtext_digest(old, NULL), second = jtext_digest(new, NULL);

    if (digest_equal(&first, &second))
        return;
    if (depth < DEPTH_MAX && can_be_taken_apart(old) && can_be_taken_apart(new)) {
        compare_members(old, new, false, path, depth, out);
        compare_members(old, new, true, path, depth, out);
        return;
    }

    json_object *difference = jtree_add_object(out, NULL);
    jtree_put_bytes(difference, "path", slice_of(path));
    jtree_put_bytes(difference, "was", old);
    jtree_put_bytes(difference, "is", new);
}

void tool_difference_find(Slice old, Slice new, json_object *differences) {
    compare(old.data ? old : SLICE("{}"), new, "", 0, differences);
}
