#include "lib/json/timestamp.h"

#include <time.h>

#include "lib/base/quantity.h"
#include "lib/base/slice.h"

bool timestamp_parse(const char *text, int64_t *seconds) {
    struct tm parts = {.tm_isdst = -1};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    usec_t age;

    if (!rest) {
        /* A bare number may be meant as a year. */
        if (!duration_parse(text, &age) || char_is_digit(text[strlen(text) - 1]))
            return false;
        *seconds = MAX(time(NULL) - (int64_t)(age / SECOND), 0);
        return true;
    }
    if (*rest == ' ' || *rest == 'T')
        rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':')
        rest = strptime(rest + 1, "%S", &parts);

    bool has_zone = rest && *rest;
    if (has_zone)
        rest = strptime(rest, "%z", &parts);
    if (!rest || *rest)
        return false;

    /* Both conversions would turn 30 February into a day of March. */
    struct tm given = parts;
    *seconds = has_zone ? timegm(&parts) - given.tm_gmtoff : mktime(&parts);
    return parts.tm_mon == given.tm_mon && parts.tm_year < 8000;
}

const char *timestamp_format_local(int64_t seconds, Timestamp *storage) {
    struct tm parts;

    *storage = (Timestamp){0};
    if (localtime_r(&(time_t){seconds}, &parts))
        strftime(storage->text, sizeof storage->text, "%F %T", &parts);
    return storage->text;
}

const char *timestamp_format_utc(int64_t seconds, Timestamp *storage) {
    struct tm parts;

    *storage = (Timestamp){0};
    if (gmtime_r(&(time_t){seconds}, &parts))
        strftime(storage->text, sizeof storage->text, "%FT%TZ", &parts);
    return storage->text;
}

void timestamp_spell_out(json_object *row, const char *key) {
    jtree_put_bytes(row, key,
                    slice_of(timestamp_format_utc(jtree_get_int(row, key), &(Timestamp){0})));
}
