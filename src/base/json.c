#include "base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/strv.h"
#include "base/text.h"

json_object *json_parse(Slice text) {
    json_tokener *tokener = text.size > 0 && text.size < INT32_MAX ? json_tokener_new() : NULL;

    if (!tokener)
        return NULL;

    json_object *value = json_tokener_parse_ex(tokener, text.data, (int)text.size);
    json_tokener_free(tokener);
    return value;
}

int json_read_file(const char *path, json_object **value) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : (*value = json_object_from_fd(fd)) ? 0 : -EBADMSG;
}

json_object *json_member(json_object *object, const char *key, json_type type) {
    json_object *value;

    return json_object_object_get_ex(object, key, &value) && json_object_is_type(value, type)
               ? value
               : NULL;
}

bool json_put(json_object *object, const char *key, json_object *value) {
    if (object && value && json_object_object_add(object, key, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

Slice json_get_bytes(json_object *object, const char *key) {
    json_object *value = json_member(object, key, json_type_string);

    return (Slice){json_object_get_string(value), json_object_get_string_len(value)};
}

const char *json_get_string(json_object *object, const char *key) {
    return json_get_bytes(object, key).data ?: "";
}

int64_t json_get_int(json_object *object, const char *key) {
    return json_object_get_int64(json_member(object, key, json_type_int));
}

double json_get_double(json_object *object, const char *key) {
    return json_object_get_double(json_member(object, key, json_type_double));
}

bool json_get_bool(json_object *object, const char *key) {
    return json_object_get_boolean(json_member(object, key, json_type_boolean));
}

bool json_put_bytes(json_object *object, const char *key, Slice value) {
    return !value.data ||
           json_put(object, key, json_object_new_string_len(value.data, (int)value.size));
}

bool json_put_text(json_object *object, const char *key, Slice value) {
    AUTO_BUFFER Buffer escaped = {0};

    text_write_escaped(&escaped, value);
    return json_put_bytes(object, key, slice_of(buffer_string(&escaped)));
}

bool json_put_int(json_object *object, const char *key, int64_t value) {
    return json_put(object, key, json_object_new_int64(value));
}

bool json_put_seconds(json_object *object, const char *key, usec_t value) {
    char text[32];

    snprintf(text, sizeof text, "%.6f", usec_to_seconds(value));
    return json_put(object, key, json_object_new_double_s(usec_to_seconds(value), text));
}

bool json_put_bool(json_object *object, const char *key, bool value) {
    return json_put(object, key, json_object_new_boolean(value));
}

bool json_append(json_object *array, json_object *value) {
    if (array && value && json_object_array_add(array, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

static json_object *json_add(json_object *parent, const char *key, json_object *value) {
    return (key ? json_put(parent, key, value) : json_append(parent, value)) ? value : NULL;
}

json_object *json_add_object(json_object *parent, const char *key) {
    return json_add(parent, key, json_object_new_object());
}

json_object *json_add_array(json_object *parent, const char *key) {
    return json_add(parent, key, json_object_new_array());
}

size_t json_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

void json_write(Buffer *out, json_object *value) {
    const char *text =
        value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;

    if (text)
        buffer_append(out, slice_of(text));
    else
        out->failed = true;
}

void json_write_string(Buffer *out, const char *string) {
    AUTO_BUFFER Buffer valid = {0};
    uint32_t unused;

    for (Slice rest = slice_of(string); rest.size > 0;) {
        int size = utf8_decode(rest, &unused);
        Slice character = slice_take(&rest, MAX(size, 1));

        buffer_append(&valid, size > 0 ? character : SLICE("\xef\xbf\xbd"));
    }

    AUTO_JSON json_object *value = valid.failed ? NULL : json_object_new_string(valid.data ?: "");
    json_write(out, value);
}

void json_put_lines(json_object *object, const char *key, Slice lines) {
    json_object *array = json_add_array(object, key);

    for (Slice line; slice_split(&lines, '\n', &line);)
        json_append(array, json_object_new_string_len(line.data, (int)line.size));
}

bool json_put_strv(json_object *object, const char *key, char *const *list) {
    json_object *array = json_add_array(object, key);

    for (; array && list && *list; list++)
        if (!json_append(array, json_object_new_string(*list)))
            return false;
    return array;
}

bool json_get_strv(json_object *object, const char *key, char ***list) {
    JSON_FOREACH(item, json_member(object, key, json_type_array))
        if (strv_push(list, slice_of(json_object_get_string(item))) < 0)
            return false;
    return true;
}
