#include "protocol/mcp/tool-difference.h"

#include "base/text.h"
#include "protocol/json/json-digest.h"
#include "protocol/json/json-text.h"

#define DEPTH_MAX 8

/* Objects beyond this are compared as a whole, since finding each member would take too long. */
#define OBJECT_SIZE_MAX (256 * KIB)

/* Unless no two of its keys could pass for each other, nothing of it may go unshown. */
static bool can_be_taken_apart(Slice object) {
    bool ambiguous = !json_is_object(object) || object.size > OBJECT_SIZE_MAX;

    for (Slice rest = ambiguous ? SLICE_NONE : json_inside(object), key;
         !ambiguous && (key = json_take_token(&rest)).data; json_take_token(&rest)) {
        AUTO_FREE char *name = json_string_dup(key);

        ambiguous = !name;
        json_find_only(object, slice_of(name), &ambiguous);
    }
    return !ambiguous;
}

static void compare(Slice old, Slice new, const char *path, unsigned depth, json_object *out);

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void compare_members(Slice old, Slice new, bool those_of_old, const char *path,
                            unsigned depth, json_object *out) {
    for (Slice rest = json_inside(those_of_old ? old : new), key;
         (key = json_take_token(&rest)).data; json_take_token(&rest)) {
        AUTO_FREE char *name = json_string_dup(key);
        AUTO_BUFFER Buffer below = {0};
        bool unused = false;
        Slice was = json_find_only(old, slice_of(name), &unused),
              is = json_find_only(new, slice_of(name), &unused);

        buffer_printf(&below, "%s%s%s", path, *path ? "." : "", name ?: "");
        if (!those_of_old || !is.data)
            compare(was, is, buffer_string(&below), depth + 1, out);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void compare(Slice old, Slice new, const char *path, unsigned depth, json_object *out) {
    Digest first = json_digest(old, NULL), second = json_digest(new, NULL);

    if (digest_equal(&first, &second))
        return;
    if (depth < DEPTH_MAX && can_be_taken_apart(old) && can_be_taken_apart(new)) {
        compare_members(old, new, false, path, depth, out);
        compare_members(old, new, true, path, depth, out);
        return;
    }

    json_object *difference = json_add_object(out, NULL);
    json_put_bytes(difference, "path", slice_of(path));
    json_put_bytes(difference, "was", old);
    json_put_bytes(difference, "is", new);
}

void tool_difference_find(Slice old, Slice new, json_object *differences) {
    compare(old.data ? old : SLICE("{}"), new, "", 0, differences);
}
