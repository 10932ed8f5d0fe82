/* Conveniences for json-c, which builds and reads the relay's own small documents. */
#pragma once

#include <json.h>

#include "base/buffer.h"

static inline void json_unref(json_object **object) {
    json_object_put(TAKE_PTR(*object));
}

#define AUTO_JSON CLEANUP(json_unref)

/* NULL unless the text is one JSON value. */
json_object *json_parse(Slice text);

/* The member, if it is there and has that type; otherwise NULL. */
json_object *json_member(json_object *object, const char *key, json_type type);

/* Takes the value, also on failure. Either argument may be NULL from a failed allocation. */
bool json_put(json_object *object, const char *key, json_object *value);

void json_write(Buffer *out, json_object *value);
void json_write_string(Buffer *out, const char *string);
