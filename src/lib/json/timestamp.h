/* Points in time, as commands and pages take and print them. All are seconds since 1970. */
#pragma once

#include "lib/json/json-tree.h"

/*
 * Takes an age such as "12h", or "2026-03-31" with an optional "14:30" or "14:30:15". That is local
 * time, unless it ends in "Z" or an offset.
 */
bool timestamp_parse(const char *text, int64_t *time);

typedef struct Timestamp {
    char text[32];
} Timestamp;

const char *timestamp_format_local(int64_t time, Timestamp *storage);
/* As in RFC 3339. */
const char *timestamp_format_utc(int64_t time, Timestamp *storage);

/* Replaces the number with timestamp_format_utc() of it. */
void timestamp_spell_out(json_object *row, const char *key);
