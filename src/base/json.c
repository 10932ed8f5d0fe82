#include "base/json.h"

json_object *json_parse(Slice text) {
    json_tokener *tokener = text.size > 0 && text.size < INT32_MAX ? json_tokener_new() : NULL;

    if (!tokener)
        return NULL;

    json_object *value = json_tokener_parse_ex(tokener, text.data, (int)text.size);
    json_tokener_free(tokener);
    return value;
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

void json_write(Buffer *out, json_object *value) {
    const char *text =
        value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;

    if (text)
        buffer_append(out, slice_of(text));
    else
        out->failed = true;
}

void json_write_string(Buffer *out, const char *string) {
    AUTO_JSON json_object *value = json_object_new_string(string);

    json_write(out, value);
}
