/* Numbers with a unit, such as "30s" or "64M". */
#pragma once

#include "lib/base/clock.h"

#define DURATION_MAX (3650.0 * 24 * 3600 * SECOND)

/* A table ends with an entry that has no suffix. */
typedef struct Unit {
    const char *suffix;
    double factor;
} Unit;

extern const Unit time_units[];

/* Returns the number times its unit's factor, or -1 if the text is malformed. */
double quantity_parse(const char *text, const Unit *units);
bool duration_parse(const char *text, usec_t *duration);
