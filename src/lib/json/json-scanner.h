/*
 * Validates JSON strictly (RFC 8259, in UTF-8), and records the offsets of the members named in a
 * table.
 *
 * It allocates nothing and builds nothing. The caller keeps the text in one growing buffer and
 * passes all of it each time; a call costs only as much as was added since the last.
 */
#pragma once

#include "lib/base/slice.h"

#define JSON_DEPTH_MAX 512
#define JSON_FIELDS_MAX 41
#define JSON_FIELD_DEPTH_MAX 4

/* Entry 0 of a table stands for the whole value. Parents come before their children. */
typedef struct JsonField {
    uint8_t parent;
    Slice key; /* absent: any key */
} JsonField;

typedef struct JsonMatch {
    uint32_t key, value, end; /* offsets into the text */
} JsonMatch;

#define JSON_BIT(field) ((uint64_t)1 << (field))

typedef struct JsonMatches {
    uint64_t seen;
    uint64_t ambiguous; /* duplicated, or spelled so that only some parsers match the key */
    JsonMatch at[JSON_FIELDS_MAX];
} JsonMatches;

typedef enum JsonScan {
    JSON_SCAN_MORE,
    JSON_SCAN_ITEM, /* `found` describes the whole value or, if that is an array, one element */
    JSON_SCAN_DONE,
    JSON_SCAN_INVALID, /* see `fault` and `position` */
} JsonScan;

typedef struct JsonScanner {
    const JsonField *fields;
    const char *fault;
    uint32_t position, key_start;
    uint32_t start, end; /* of the whole value */
    uint16_t depth;
    uint8_t n_fields, state;
    bool is_array, in_key, key_is_plain;
    bool saw_line_break;                    /* between tokens; the caller may clear it */
    uint8_t open[JSON_FIELD_DEPTH_MAX + 1]; /* the field being read at each level */
    uint8_t in_object[JSON_DEPTH_MAX / 8];
    JsonMatches found;
} JsonScanner;

void jtext_scanner_init(JsonScanner *s, const JsonField *fields, size_t n_fields);

/* Call again after each item. `complete` means that no more text will follow. */
JsonScan jtext_scanner_run(JsonScanner *s, Slice text, bool complete);

/* Returns true if the text is exactly one JSON value, with nothing around it. */
bool jtext_is_valid(Slice text);
