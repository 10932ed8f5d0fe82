/* Conveniences for json-c, which builds and reads the relay's own small documents. */
#pragma once

#include <json.h>

#include "lib/base/buffer.h"

static inline void jtree_unref(json_object **object) {
    json_object_put(TAKE_PTR(*object));
}

#define AUTO_JTREE CLEANUP(jtree_unref)

/* NULL unless the text is one JSON value. */
json_object *jtree_parse(Slice text);

/* Only for files that the relay wrote itself. Returns -EBADMSG if the file is not JSON. */
int jtree_read_file(const char *path, json_object **value);

/* The member, if it is there and has that type; otherwise NULL. */
json_object *jtree_member(json_object *object, const char *key, json_type type);

/* Takes ownership of `value`, even on failure. `object` or `value` may be a failed allocation. */
bool jtree_put(json_object *object, const char *key, json_object *value);

/* These accept a NULL object. A missing member yields an absent slice, "", 0 or false. */
Slice jtree_get_bytes(json_object *object, const char *key);
const char *jtree_get_string(json_object *object, const char *key);
int64_t jtree_get_int(json_object *object, const char *key);
double jtree_get_double(json_object *object, const char *key);
bool jtree_get_bool(json_object *object, const char *key);

/* An absent value is left out. */
bool jtree_put_bytes(json_object *object, const char *key, Slice value);

/* For untrusted text: unprintable bytes are written as \xNN. */
bool jtree_put_text(json_object *object, const char *key, Slice value);

/* For valid JSON that is only to be written out again: it keeps its numbers, keys and depth. */
bool jtree_put_verbatim(json_object *object, const char *key, Slice json);

/* String vectors (see strv.h). jtree_get_strv() appends to `list`. */
bool jtree_put_strv(json_object *object, const char *key, char *const *list);
bool jtree_get_strv(json_object *object, const char *key, char ***list);

/* As an array with a string for each line. */
void jtree_put_lines(json_object *object, const char *key, Slice lines);

bool jtree_put_int(json_object *object, const char *key, int64_t value);
bool jtree_put_seconds(json_object *object, const char *key, usec_t value);
bool jtree_put_bool(json_object *object, const char *key, bool value);

/* Each adds an empty container and returns it, or NULL. With no key, the parent is an array. */
json_object *jtree_add_object(json_object *parent, const char *key);
json_object *jtree_add_array(json_object *parent, const char *key);

/* Like jtree_put(). */
bool jtree_append(json_object *array, json_object *value);

/* Returns 0 if the value is not an array. */
size_t jtree_length(json_object *array);

#define JTREE_FOREACH(item, array) \
    for (json_object *item##_all = (array), *item, **item##_once = &item##_all; item##_once; \
         item##_once = NULL) \
        for (size_t item##_i = 0; item##_i < jtree_length(item##_all) && \
                                  (item = json_object_array_get_idx(item##_all, item##_i)); \
             item##_i++)

void jtree_write(Buffer *out, json_object *value);
