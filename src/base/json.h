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

/* For a file of our own making. -EBADMSG if it is not JSON. */
int json_read_file(const char *path, json_object **value);

/* The member, if it is there and has that type; otherwise NULL. */
json_object *json_member(json_object *object, const char *key, json_type type);

/* Takes the value, also on failure. Either argument may be NULL from a failed allocation. */
bool json_put(json_object *object, const char *key, json_object *value);

/* These take a NULL object too, and give "" or 0 for a member that is not there. */
Slice json_get_bytes(json_object *object, const char *key);
const char *json_get_string(json_object *object, const char *key);
int64_t json_get_int(json_object *object, const char *key);
double json_get_double(json_object *object, const char *key);
bool json_get_bool(json_object *object, const char *key);

/* An absent value is left out. */
bool json_put_bytes(json_object *object, const char *key, Slice value);

/* For text from elsewhere: what is not printable is written as \xNN. */
bool json_put_text(json_object *object, const char *key, Slice value);

/* Lists of strings, as strv.h has them. The second appends to `list`. */
bool json_put_strv(json_object *object, const char *key, char *const *list);
bool json_get_strv(json_object *object, const char *key, char ***list);

/* As an array with a string for each line. */
void json_put_lines(json_object *object, const char *key, Slice lines);

bool json_put_int(json_object *object, const char *key, int64_t value);
bool json_put_seconds(json_object *object, const char *key, usec_t value);
bool json_put_bool(json_object *object, const char *key, bool value);

/* Each adds an empty container and returns it, or NULL. With no key, the parent is an array. */
json_object *json_add_object(json_object *parent, const char *key);
json_object *json_add_array(json_object *parent, const char *key);

/* Like json_put(). */
bool json_append(json_object *array, json_object *value);

/* 0 for what is not an array. */
size_t json_length(json_object *array);

#define JSON_FOREACH(item, array) \
    for (json_object *item##_all = (array), *item, **item##_once = &item##_all; item##_once; \
         item##_once = NULL) \
        for (size_t item##_i = 0; item##_i < json_length(item##_all) && \
                                  (item = json_object_array_get_idx(item##_all, item##_i)); \
             item##_i++)

void json_write(Buffer *out, json_object *value);

/* What is not UTF-8, such as the end of a text that was cut, becomes U+FFFD. */
void json_write_string(Buffer *out, const char *string);
