#include "lib/json/json-tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

json_object *jtree_parse(Slice text) {
    json_tokener *tokener = text.size > 0 && text.size < INT32_MAX ? json_tokener_new() : NULL;

    if (!tokener)
        return NULL;

    json_object *value = json_tokener_parse_ex(tokener, text.data, (int)text.size);
    json_tokener_free(tokener);
    return value;
}

int jtree_read_file(const char *path, json_object **value) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : (*value = json_object_from_fd(fd)) ? 0 : -EBADMSG;
}

json_object *jtree_member(json_object *object, const char *key, json_type type) {
    json_object *value;

    return json_object_object_get_ex(object, key, &value) && json_object_is_type(value, type)
               ? value
               : NULL;
}

bool jtree_put(json_object *object, const char *key, json_object *value) {
    if (object && value && json_object_object_add(object, key, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

Slice jtree_get_bytes(json_object *object, const char *key) {
    json_object *value = jtree_member(object, key, json_type_string);

    return (Slice){json_object_get_string(value), json_object_get_string_len(value)};
}

const char *jtree_get_string(json_object *object, const char *key) {
    return jtree_get_bytes(object, key).data ?: "";
}

int64_t jtree_get_int(json_object *object, const char *key) {
    return json_object_get_int64(jtree_member(object, key, json_type_int));
}

double jtree_get_double(json_object *object, const char *key) {
    return json_object_get_double(jtree_member(object, key, json_type_double));
}

bool jtree_get_bool(json_object *object, const char *key) {
    return json_object_get_boolean(jtree_member(object, key, json_type_boolean));
}

bool jtree_put_bytes(json_object *object, const char *key, Slice value) {
    return !value.data ||
           jtree_put(object, key, json_object_new_string_len(value.data, (int)value.size));
}

bool jtree_put_text(json_object *object, const char *key, Slice value) {
    AUTO_BUFFER Buffer escaped = {0};

    text_write_escaped(&escaped, value);
    return jtree_put_bytes(object, key, slice_of(buffer_string(&escaped)));
}

bool jtree_put_int(json_object *object, const char *key, int64_t value) {
    return jtree_put(object, key, json_object_new_int64(value));
}

bool jtree_put_seconds(json_object *object, const char *key, usec_t value) {
    char text[32];

    snprintf(text, sizeof text, "%.6f", usec_to_seconds(value));
    return jtree_put(object, key, json_object_new_double_s(usec_to_seconds(value), text));
}

bool jtree_put_bool(json_object *object, const char *key, bool value) {
    return jtree_put(object, key, json_object_new_boolean(value));
}

bool jtree_append(json_object *array, json_object *value) {
    if (array && value && json_object_array_add(array, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

static json_object *add_container(json_object *parent, const char *key, json_object *value) {
    return (key ? jtree_put(parent, key, value) : jtree_append(parent, value)) ? value : NULL;
}

json_object *jtree_add_object(json_object *parent, const char *key) {
    return add_container(parent, key, json_object_new_object());
}

json_object *jtree_add_array(json_object *parent, const char *key) {
    return add_container(parent, key, json_object_new_array());
}

size_t jtree_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

void jtree_write(Buffer *out, json_object *value) {
    const char *text =
        value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;

    if (text)
        buffer_append(out, slice_of(text));
    else
        out->failed = true;
}

void jtree_put_lines(json_object *object, const char *key, Slice lines) {
    json_object *array = jtree_add_array(object, key);

    for (Slice line; slice_split(&lines, '\n', &line);)
        jtree_append(array, json_object_new_string_len(line.data, (int)line.size));
}

bool jtree_put_strv(json_object *object, const char *key, char *const *list) {
    json_object *array = jtree_add_array(object, key);

    for (; array && list && *list; list++)
        if (!jtree_append(array, json_object_new_string(*list)))
            return false;
    return array;
}

bool jtree_get_strv(json_object *object, const char *key, char ***list) {
    JTREE_FOREACH(item, jtree_member(object, key, json_type_array))
        if (strv_push(list, slice_of(json_object_get_string(item))) < 0)
            return false;
    return true;
}

bool jtree_put_verbatim(json_object *object, const char *key, Slice json) {
    char *text = slice_dup(json);
    json_object *value = text ? json_object_new_object() : NULL;

    if (value)
        json_object_set_serializer(value, json_object_userdata_to_json_string, text,
                                   json_object_free_userdata);
    else
        free(text);
    return jtree_put(object, key, value);
}
