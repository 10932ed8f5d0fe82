#include "lib/base/quantity.h"

#include "lib/base/slice.h"

const Unit time_units[] = {
    {"", SECOND},         {"ms", MSEC},          {"s", SECOND}, {"m", 60 * SECOND},
    {"h", 3600 * SECOND}, {"d", 86400 * SECOND}, {0},
};

double quantity_parse(const char *text, const Unit *units) {
    char *suffix;
    double number = strtod(text, &suffix);

    if (!char_is_digit(text[0]) || strpbrk(text, "xX"))
        return -1;
    for (; units->suffix; units++)
        if (slice_is_nocase(slice_trim(slice_of(suffix)), units->suffix))
            return number * units->factor;
    return -1;
}

bool duration_parse(const char *text, usec_t *duration) {
    double value = quantity_parse(text, time_units);

    if (value < 0 || value > DURATION_MAX)
        return false;
    *duration = (usec_t)value;
    return true;
}
