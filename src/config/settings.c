#include "config/settings.h"

#include <ctype.h>
#include <stdio.h>

#include "base/strv.h"
#include "base/text.h"
#include "config/expand.h"
#include "protocol/json-text.h"

#define KEY_MAX 32
#define COUNT_MAX 1000000
#define DURATION_MAX (3650.0 * 24 * 3600 * SECOND)

typedef struct Unit {
    const char *suffix;
    double factor;
} Unit;

void settings_apply_defaults(Document *d, const Setting *table, void *target) {
    for (const Setting *s = table; s->key; s++)
        if (s->default_json)
            s->read(d, s->key, slice_of(s->default_json), (char *)target + s->offset);
}

/* Lower case, and without the marks that other naming styles put between words. */
static size_t simplify(const char *key, char simple[static KEY_MAX]) {
    size_t size = 0;

    for (; *key && size < KEY_MAX; key++)
        if (!strchr("-_ ", *key))
            simple[size++] = (char)tolower((unsigned char)*key);
    return size;
}

/* How many letters must be added, dropped, changed or swapped with a neighbour. */
static unsigned distance(const char *one, const char *other) {
    char a[KEY_MAX], b[KEY_MAX];
    size_t n = simplify(one, a), m = simplify(other, b);
    unsigned cost[KEY_MAX + 1][KEY_MAX + 1];

    for (size_t i = 0; i <= n; i++)
        for (size_t j = 0; j <= m; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (unsigned)(i + j);
                continue;
            }
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                             cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[n][m];
}

static void warn_unknown(Document *d, const Setting *table, const Member *member) {
    unsigned best = strlen(member->key) > 5 ? 3 : 2;
    const char *suggestion = NULL;

    for (const Setting *s = table; s->key; s++) {
        unsigned steps = distance(member->key, s->key);

        if (steps < best) {
            best = steps;
            suggestion = s->key;
        }
    }
    if (suggestion)
        document_warning(d, member->place, "unknown key \"%s\" is ignored; did you mean \"%s\"?",
                         member->key, suggestion);
    else
        document_warning(d, member->place, "unknown key \"%s\" is ignored", member->key);
}

void settings_read(Document *d, const Setting *table, const char *name, Slice object,
                   void *target) {
    AUTO_MEMBERS Members members = members_of(d, name, object);

    for (Member member; members_next(&members, &member);) {
        const Setting *s = table;

        while (s->key && strcmp(s->key, member.key) != 0)
            s++;
        if (!s->key)
            warn_unknown(d, table, &member);
        else if (s->read)
            s->read(d, s->key, member.value, (char *)target + s->offset);
    }
}

void setting_bool(Document *d, const char *key, Slice value, void *field) {
    if (slice_is(value, "true") || slice_is(value, "false"))
        *(bool *)field = slice_is(value, "true");
    else
        document_error(d, value, "%s must be true or false", key);
}

/* A number with one of the units, times its factor. -1 for a bad form, -2 after a report. */
static double read_quantity(Document *d, const char *key, Slice value, const Unit *units) {
    if (!json_is_string(value) && !json_is_number(value))
        return -1;

    AUTO_FREE char *text = expand_value(d, key, value);
    if (!text)
        return -2;

    char *suffix;
    double number = strtod(text, &suffix);
    if (!char_is_digit(text[0]) || strpbrk(text, "xX"))
        return -1;
    for (; units->suffix; units++)
        if (slice_is_nocase(slice_trim(slice_of(suffix)), units->suffix))
            return number * units->factor;
    return -1;
}

static void read_whole(Document *d, const char *key, Slice value, int least, unsigned *field) {
    double count = read_quantity(d, key, value, (const Unit[]){{"", 1}, {0}});

    if (count >= least && count <= COUNT_MAX && count == (unsigned)count)
        *field = (unsigned)count;
    else if (count >= -1)
        document_error(d, value, "%s must be a whole number from %d to %d", key, least, COUNT_MAX);
}

void setting_count(Document *d, const char *key, Slice value, void *field) {
    read_whole(d, key, value, 1, field);
}

void setting_number(Document *d, const char *key, Slice value, void *field) {
    read_whole(d, key, value, 0, field);
}

void setting_duration(Document *d, const char *key, Slice value, void *field) {
    static const Unit units[] = {
        {"", SECOND},         {"ms", MSEC},          {"s", SECOND}, {"m", 60 * SECOND},
        {"h", 3600 * SECOND}, {"d", 86400 * SECOND}, {0},
    };
    double duration = read_quantity(d, key, value, units);

    if (duration >= 0 && duration <= DURATION_MAX)
        *(usec_t *)field = duration > 0 ? MAX((usec_t)duration, MSEC) : 0;
    else if (duration >= -1)
        document_error(d, value,
                       "%s must be a number of seconds, or like \"30s\", \"5m\" or \"2h\", and at "
                       "most ten years",
                       key);
}

void setting_size(Document *d, const char *key, Slice value, void *field) {
    static const Unit units[] = {{"", 1}, {"K", KIB}, {"M", MIB}, {"G", 1024 * MIB}, {0}};
    double size = read_quantity(d, key, value, units);

    if (size >= KIB && size <= 1024 * MIB)
        *(size_t *)field = (size_t)size;
    else if (size >= -1)
        document_error(d, value,
                       "%s must be a number of bytes, or like \"64K\" or \"16M\", from 1K to 1G",
                       key);
}

void setting_text(Document *d, const char *key, Slice value, void *field) {
    char **text = field;

    free(TAKE_PTR(*text));
    if (json_is_string(value) && value.size > 2)
        *text = expand_value(d, key, value);
    else if (!slice_is(value, "null") && !json_is_string(value))
        document_error(d, value, "%s must be a string", key);
}

void setting_not_available(Document *d, const char *key, Slice value, void *field) {
    document_warning(d, value, "%s is not available in this release, and is ignored", key);
}

void setting_not_enforced(Document *d, const char *key, Slice value, void *field) {
    document_error(d, value, "%s is not available in this release, and is not safe to ignore", key);
}

int setting_choose(Document *d, const char *key, Slice value, const char *const *choices) {
    AUTO_BUFFER Buffer all = {0};
    char storage[KEY_MAX];
    Slice given = json_string_content(value, storage, sizeof storage);

    for (int i = 0; choices[i]; i++) {
        if (slice_is(given, choices[i]))
            return i;
        buffer_printf(&all, "%s\"%s\"", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    document_error(d, value, "%s must be %s", key, buffer_string(&all));
    return -1;
}

void setting_list(Document *d, const char *key, Slice value, SettingItemCheck check, char ***list) {
    Slice rest = json_is_array(value) ? json_inside(value) : SLICE_NONE, item;

    strv_clear(list);
    if (!json_is_array(value) && !slice_is(value, "null"))
        document_error(d, value, "%s must be a list, in [ and ]", key);

    for (unsigned i = 0; (item = json_take_token(&rest)).data; i++) {
        char name[KEY_MAX + 16];

        snprintf(name, sizeof name, "%s[%u]", key, i);
        AUTO_FREE char *text = expand_value(d, name, item);
        const char *mistake = text && check ? check(text) : NULL;

        if (mistake)
            document_error(d, item, "%s %s", name, mistake);
        else if (text)
            document_allocated(d, strv_push(list, slice_of(text)) == 0);
    }
}
