#include "lib/mcp/list-item.h"

#include <fnmatch.h>
#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"

#define SCHEMA_DEPTH_MAX 64

/*
 * A member is checked by `fits`, or is an object with `members` (an array of them if `is_array`).
 */
typedef struct Shape {
    const char *key;
    bool (*fits)(Slice value);
    const struct Shape *members;
    bool is_array, is_required;
} Shape;

static bool is_bool(Slice value) {
    return slice_is(value, "true") || slice_is(value, "false");
}

static bool is_string(Slice value) {
    return jtext_is_string(value);
}

static bool is_object(Slice value) {
    return jtext_is_object(value);
}

static bool fits_glob(Slice value, const char *glob) {
    char text[64];

    snprintf(text, sizeof text, "%.*s", SLICE_ARGS(value));
    return value.size < sizeof text && fnmatch(glob, text, FNM_EXTMATCH) == 0;
}

static bool are_all(Slice array, bool (*fits)(Slice value)) {
    for (Slice rest = jtext_items(array), item; (item = jtext_take_token(&rest)).data;)
        if (!fits(item))
            return false;
    return jtext_is_array(array);
}

static bool is_role(Slice value) {
    return fits_glob(value, "\"@(user|assistant)\"");
}

static bool is_theme(Slice value) {
    return fits_glob(value, "\"@(light|dark)\"");
}

static bool is_task_support(Slice value) {
    return fits_glob(value, "\"@(required|optional|forbidden)\"");
}

static bool is_size(Slice value) {
    return fits_glob(value, "+([0-9])?(.0)");
}

static bool is_priority(Slice value) {
    return fits_glob(value, "@(0?(.+([0-9]))|1?(.+(0))|+([0-9.])[eE]-+([0-9]))");
}

static bool is_time(Slice value) {
    return fits_glob(value, "\"+([0-9])-+([0-9])-+([0-9])T+([0-9:.])@(Z|[+-]+([0-9]):+([0-9]))\"");
}

static bool are_roles(Slice value) {
    return are_all(value, is_role);
}

static bool are_strings(Slice value) {
    return are_all(value, is_string);
}

static bool is_type(Slice value) {
    return fits_glob(value, "\"@(object|array|string|number|integer|boolean|null)\"");
}

/* A client can resolve only a $ref that points within the schema. */
static bool leads_somewhere(Slice root, Slice reference) {
    AUTO_FREE char *text = jtext_string_dup(reference);
    char *rest = text && *text == '#' ? text + 1 : NULL;

    if (!rest || *rest != '/' || strpbrk(rest, "~%"))
        return rest;
    for (const char *key; root.data && !jtext_is_array(root) && (key = strsep(&rest, "/"));)
        root = *key ? jtext_find(root, key) : root;
    return root.data;
}

/* The TypeScript client compiles each output schema as it lists, and throws on these defects. */
/* NOLINTNEXTLINE(misc-no-recursion): SCHEMA_DEPTH_MAX bounds it. */
static bool compiles(Slice root, Slice value, unsigned depth) {
    bool has_keys = jtext_is_object(value);
    Slice rest = depth < SCHEMA_DEPTH_MAX && (has_keys || jtext_is_array(value))
                     ? jtext_inside(value)
                     : SLICE_NONE;

    for (Slice key, member; (key = jtext_take_token(&rest)).data;) {
        member = has_keys ? jtext_take_token(&rest) : key;
        if (has_keys && fits_glob(key, "\"@(default|const|enum|examples|example)\""))
            continue;
        if (!has_keys || !jtext_is_string(member)) {
            if (!compiles(root, member, depth + 1))
                return false;
        } else if ((slice_is(key, "\"$ref\"") && !leads_somewhere(root, member) &&
                    !jtext_find(root, "$id").data) ||
                   (slice_is(key, "\"type\"") && !is_type(member)) ||
                   (slice_is(key, "\"pattern\"") && (memmem(member.data, member.size, "(?P<", 4) ||
                                                     memmem(member.data, member.size, "(?i)", 4))))
            return false;
    }
    return true;
}

static bool is_output_schema(Slice value) {
    return jtext_is_object(value) && compiles(value, value, 0) &&
           (!jtext_find(value, "required").data || are_strings(jtext_find(value, "required")));
}

static bool is_object_type(Slice value) {
    return jtext_string_is(value, SLICE("object"));
}

#define COMMON \
    {"title", is_string}, {"description", is_string}, {"_meta", is_object}, { \
        "icons", NULL, icon, true \
    }
#define REQUIRED(key) \
    { key, is_string, .is_required = true }

static const Shape icon[] = {
    REQUIRED("src"), {"mimeType", is_string}, {"sizes", are_strings}, {"theme", is_theme}, {0}};
static const Shape hints[] = {{"title", is_string},         {"readOnlyHint", is_bool},
                              {"destructiveHint", is_bool}, {"idempotentHint", is_bool},
                              {"openWorldHint", is_bool},   {0}};
static const Shape execution[] = {{"taskSupport", is_task_support}, {0}};
static const Shape input[] = {{"type", is_object_type, .is_required = true},
                              {"properties", is_object},
                              {"required", are_strings},
                              {"$schema", is_string},
                              {0}};
static const Shape argument[] = {
    REQUIRED("name"), {"title", is_string}, {"description", is_string}, {"required", is_bool}, {0}};
static const Shape notes[] = {
    {"audience", are_roles}, {"priority", is_priority}, {"lastModified", is_time}, {0}};

static const Shape tool[] = {REQUIRED("name"),
                             {"inputSchema", NULL, input, .is_required = true},
                             {"outputSchema", is_output_schema},
                             {"annotations", NULL, hints},
                             {"execution", NULL, execution},
                             COMMON,
                             {0}};
static const Shape prompt[] = {REQUIRED("name"), {"arguments", NULL, argument, true}, COMMON, {0}};
static const Shape resource[] = {REQUIRED("uri"),
                                 REQUIRED("name"),
                                 {"mimeType", is_string},
                                 {"size", is_size},
                                 {"annotations", NULL, notes},
                                 COMMON,
                                 {0}};
static const Shape template[] = {
    REQUIRED("uriTemplate"),      REQUIRED("name"), {"mimeType", is_string},
    {"annotations", NULL, notes}, COMMON,           {0}};

typedef struct ItemRepair {
    JsonWriter out;
    const char *defect;
} ItemRepair;

/* If a shape's first member is required, it has no default, except for a schema's "type". */
static bool can_be_repaired(const Shape *shapes, Slice object) {
    return jtext_is_object(object) && (!shapes->is_required || shapes == input ||
                                       jtext_is_string(jtext_find(object, shapes->key)));
}

static void put_missing(ItemRepair *repair, const Shape *shapes, const Shape *missing,
                        Slice object) {
    repair->defect = repair->defect ?: missing->key;
    if (missing->members)
        jwrite(&repair->out, J_OBJECT(missing->key, J_STRING("type", "object")));
    else
        jwrite(&repair->out, shapes == input
                                 ? J_STRING(missing->key, "object")
                                 : J_RAW(missing->key, jtext_find(object, shapes->key)));
}

static void put_object(ItemRepair *repair, const Shape *shapes, Slice object);

/* NOLINTNEXTLINE(misc-no-recursion): the tables bound it. */
static void put_array(ItemRepair *repair, const Shape *shape, Slice array) {
    jwrite(&repair->out, J_BEGIN_ARRAY(NULL));
    for (Slice rest = jtext_items(array), item; (item = jtext_take_token(&rest)).data;)
        if (can_be_repaired(shape->members, item))
            put_object(repair, shape->members, item);
        else
            repair->defect = repair->defect ?: shape->key;
    jwrite(&repair->out, J_END_ARRAY);
}

/* NOLINTNEXTLINE(misc-no-recursion): the tables bound it. */
static void put_object(ItemRepair *repair, const Shape *shapes, Slice object) {
    unsigned seen = 0;

    jwrite(&repair->out, J_BEGIN_OBJECT(NULL));
    for (Slice rest = jtext_inside(object), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        const Shape *s = shapes;

        while (s->key && !jtext_string_is(key, slice_of(s->key)))
            s++;
        if (s->key && !(s->fits       ? s->fits(value)
                        : s->is_array ? jtext_is_array(value)
                                      : jtext_is_object(value))) {
            repair->defect = repair->defect ?: s->key;
            continue;
        }
        seen |= 1U << (s - shapes);
        jwrite(&repair->out, J_KEY(key));
        if (!s->members)
            jwrite(&repair->out, J_RAW(NULL, value));
        else if (s->is_array)
            put_array(repair, s, value);
        else
            put_object(repair, s->members, value);
    }
    for (const Shape *s = shapes; s->key; s++)
        if (s->is_required && !(seen & 1U << (s - shapes)))
            put_missing(repair, shapes, s, object);
    jwrite(&repair->out, J_END_OBJECT);
}

/* Returns true if the text begins with a \uDxxx escape whose second digit is in `digits`. */
static bool begins_with_surrogate(Slice text, const char *digits) {
    return text.size >= 6 && slice_starts_with(text, SLICE("\\u")) &&
           (text.data[2] | 0x20) == 'd' && strchr(digits, text.data[3]);
}

/*
 * A server that truncates an emoji leaves a lone surrogate, and the Python SDK rejects any message
 * that contains one.
 */
static const char *find_lone_surrogate(Slice json) {
    for (const char *at; json.size > 0 && (at = memchr(json.data, '\\', json.size));) {
        json = slice_skip(json, (size_t)(at - json.data));
        if (!begins_with_surrogate(json, "89abcdefABCDEF"))
            json = slice_skip(json, 2);
        else if (begins_with_surrogate(json, "89abAB") &&
                 begins_with_surrogate(slice_skip(json, 6), "cdefCDEF"))
            json = slice_skip(json, 12);
        else
            return at;
    }
    return NULL;
}

static void replace_lone_surrogates(Buffer *text, size_t start) {
    for (const char *at;
         !text->failed && (at = find_lone_surrogate(slice_skip(buffer_slice(text), start)));) {
        start = (size_t)(at - text->data);
        slice_copy_to(text->data + start, SLICE("\\ufffd"));
    }
}

ItemDefect list_item_repair(Buffer *out, ListKind kind, Slice item) {
    static const Shape *const shapes[LIST_KINDS] = {tool, prompt, resource, template};
    Slice name = jtext_find(item, shapes[kind]->key);
    size_t start = out ? out->size : 0;
    ItemRepair repair = {{out}};

    if (!can_be_repaired(shapes[kind], item) || slice_is(name, "\"\"") || find_lone_surrogate(name))
        return (ItemDefect){shapes[kind]->key, true};
    put_object(&repair, shapes[kind], item);
    if (out)
        replace_lone_surrogates(out, start);
    return (ItemDefect){repair.defect ?: find_lone_surrogate(item) ? "text" : NULL};
}
