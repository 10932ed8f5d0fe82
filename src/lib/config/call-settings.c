#include "lib/config/call-settings.h"

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/config/settings.h"
#include "lib/json/json-text.h"

#define APPROVAL_WAIT_MAX (HOUR_SECONDS * SECOND)

const SettingType type_recording = {.schema = SCHEMA_IS("false"),
                                    .choices = (const char *[]){"arguments", "all", NULL}},
                  type_result_size = {"size", SCHEMA_IS("false"), .also = &type_size},
                  type_mask = {"boolean or list", SCHEMA_OF("boolean"), .also = &type_list};

static bool is_off(Slice value) {
    return slice_is(value, "false") || slice_is(value, "null");
}

void approval_wait_read(Document *d, const char *key, Slice value, void *field) {
    setting_duration(d, key, value, field);
    if (*(usec_t *)field > APPROVAL_WAIT_MAX)
        document_error(d, value, "%s must be an hour at most", key);
}

void recording_read(Document *d, const char *key, Slice value, void *field) {
    *(Recording *)field =
        is_off(value) ? RECORDS_NO_BODY
                      : RECORDS_ARGUMENTS + setting_choose(d, key, value, type_recording.choices);
}

void result_size_read(Document *d, const char *key, Slice value, void *field) {
    *(size_t *)field = 0;
    if (!is_off(value))
        setting_size(d, key, value, field);
}

static void add_pattern(Document *d, const char *key, Slice place, const char *pattern,
                        MaskPatterns *patterns) {
    Regex **grown = reallocarray(patterns->all, patterns->count + 1, sizeof(Regex *));
    AUTO_BUFFER Buffer fault = {0};

    if (!document_allocated(d, grown))
        return;
    patterns->all = grown;
    if (regex_compile(pattern, false, &grown[patterns->count], &fault) == 0)
        patterns->count++;
    else
        document_error(d, place, "%s has a regular expression that is not valid: %s", key,
                       buffer_string(&fault));
}

void mask_config_read(Document *d, const char *key, Slice value, void *field) {
    AUTO_STRV char **patterns = NULL;
    MaskConfig *mask = field;

    mask->is_on = !slice_is(value, "false");
    if (!mask->is_on)
        mask_patterns_clear(&mask->patterns);
    else if (jtext_is_array(value))
        setting_list(d, key, value, NULL, &patterns);
    else if (!slice_is(value, "true"))
        document_error(d, value, "%s must be true, false, or a list of regular expressions", key);
    if (mask->patterns.count == 0)
        mask->digest = mask->is_on ? (Digest){0} : digest_of(value);
    for (char **pattern = patterns; pattern && *pattern; pattern++) {
        add_pattern(d, key, value, *pattern, &mask->patterns);
        mask->digest =
            digest_of_list((Slice[]){digest_slice(&mask->digest), slice_of(*pattern)}, 2);
    }
}
