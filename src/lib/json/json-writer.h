/*
 * Writes JSON text into a Buffer as it goes, with the commas, quotes and escapes. It builds no
 * tree.
 *
 *     jwrite_to(out, J_OBJECT(NULL, J_STRING("name", name), J_ARRAY("ids", J_INT(NULL, 1))));
 *
 * Each token takes the key of its member, or NULL for an item of an array or a value on its own.
 * Tokens with keys outside any object make a run of members, which J_RUN() or a Splice can insert.
 * Running out of memory sets the buffer's `failed`.
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct JsonWriter {
    Buffer *out; /* NULL discards everything */
    bool needs_comma;
} JsonWriter;

typedef enum JsonTokenKind {
    JSON_TOKEN_END,
    JSON_TOKEN_OPEN,
    JSON_TOKEN_CLOSE,
    JSON_TOKEN_KEY,
    JSON_TOKEN_TEXT,
    JSON_TOKEN_INT,
    JSON_TOKEN_RAW,
    JSON_TOKEN_WITHOUT,
    JSON_TOKEN_BREAK,
    JSON_TOKEN_IF,
    JSON_TOKEN_END_IF,
} JsonTokenKind;

typedef struct JsonToken {
    JsonTokenKind kind;
    bool failed;
    const char *key;
    Slice text;
    union {
        int64_t number;
        const char *omitted;
    };
} JsonToken;

#define JSON_TOKEN(...) ((JsonToken){__VA_ARGS__})

/* A NULL or absent value is left out, with its key. Invalid UTF-8 becomes U+FFFD. */
#define J_STRING(name, string) J_TEXT(name, slice_of(string))
#define J_TEXT(name, slice) JSON_TOKEN(JSON_TOKEN_TEXT, .key = (name), .text = (slice))
#define J_INT(name, value) JSON_TOKEN(JSON_TOKEN_INT, .key = (name), .number = (int64_t)(value))
#define J_BOOL(name, value) J_RAW(name, (value) ? SLICE("true") : SLICE("false"))

/* A value that is JSON already. An absent one is left out. J_BUFFER propagates `failed`. */
#define J_RAW(name, json) JSON_TOKEN(JSON_TOKEN_RAW, .key = (name), .text = (json))
#define J_BUFFER(name, buffer) \
    JSON_TOKEN(JSON_TOKEN_RAW, (buffer)->failed, (name), buffer_slice(buffer))

/* Members or items that have their commas already. There may be none. */
#define J_RUN(json) J_RAW(NULL, json)

/* A member whose key is a JSON string from jtext_take_token(). A value must follow J_KEY. */
#define J_KEY(json) JSON_TOKEN(JSON_TOKEN_KEY, .text = (json))
#define J_MEMBER(key_json, json) J_KEY(key_json), J_RAW(NULL, json)

/* Copies an object, omitting `left_out` and its lookalike keys. Writes {} for a non-object. */
#define J_WITHOUT(name, object, left_out) \
    JSON_TOKEN(JSON_TOKEN_WITHOUT, .key = (name), .text = (object), .omitted = (left_out))

#define J_OBJECT(name, ...) J_BEGIN_OBJECT(name), __VA_ARGS__ __VA_OPT__(, ) J_END_OBJECT
#define J_ARRAY(name, ...) J_BEGIN_ARRAY(name), __VA_ARGS__ __VA_OPT__(, ) J_END_ARRAY

/* For a container that is filled by several calls. */
#define J_BEGIN_OBJECT(name) JSON_TOKEN(JSON_TOKEN_OPEN, .key = (name), .number = '{')
#define J_BEGIN_ARRAY(name) JSON_TOKEN(JSON_TOKEN_OPEN, .key = (name), .number = '[')
#define J_END_OBJECT JSON_TOKEN(JSON_TOKEN_CLOSE, .number = '}')
#define J_END_ARRAY JSON_TOKEN(JSON_TOKEN_CLOSE, .number = ']')

/* The tokens are evaluated either way, but written only if the condition holds. */
#define J_IF(condition, ...) \
    JSON_TOKEN(JSON_TOKEN_IF, .number = !!(condition)), __VA_ARGS__, JSON_TOKEN(JSON_TOKEN_END_IF)

/* Puts the next member or item on a new line, for files that people may read. */
#define J_BREAK JSON_TOKEN(JSON_TOKEN_BREAK)

void jwrite_tokens(JsonWriter *w, const JsonToken *tokens);

#define jwrite(w, ...) \
    jwrite_tokens((w), (const JsonToken[]){__VA_ARGS__, JSON_TOKEN(JSON_TOKEN_END)})

/*
 * These use a temporary writer. jwrite_line() adds a newline. jwrite_append() continues the run of
 * members or items that the buffer already holds.
 */
#define jwrite_to(out, ...) jwrite(&(JsonWriter){out}, __VA_ARGS__)
#define jwrite_line(out, ...) (jwrite_to(out, __VA_ARGS__), buffer_append_char(out, '\n'))
#define jwrite_append(run, ...) jwrite((&(JsonWriter){run, (run)->size > 0}), __VA_ARGS__)

static inline void jwrite_string(Buffer *out, const char *string) {
    jwrite_to(out, J_STRING(NULL, string ?: ""));
}

/* For JSON that has nothing variable in it. */
#define JSON_LITERAL(...) ((Slice){#__VA_ARGS__, sizeof(#__VA_ARGS__) - 1})
