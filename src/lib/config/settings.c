#include "lib/config/settings.h"

#include <fnmatch.h>
#include <stdio.h>

#include "lib/base/digest.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/expand.h"
#include "lib/config/spelling.h"
#include "lib/json/json-digest.h"
#include "lib/json/json-text.h"

#define KEY_MAX 32
#define COUNT_MAX 1000000

const SettingType type_boolean = {"boolean", SCHEMA_OF("boolean")},
                  type_number = {"number", SCHEMA_QUANTITY("integer", "")},
                  type_duration = {"duration", SCHEMA_DURATION}, type_size = {"size", SCHEMA_SIZE},
                  type_string = {"string", SCHEMA_OF("string")},
                  type_word = {"string", SCHEMA_WORD}, type_list = {"list", .item = &type_word},
                  type_one_or_list = {"list", SCHEMA_OF("string"), .item = &type_word},
                  type_variables = {"object", .value = &type_word};

void settings_apply_defaults(Document *d, const Setting *table, void *target) {
    for (const Setting *s = table; s->key; s++)
        if (s->default_json)
            s->read(d, s->key, slice_of(s->default_json), (char *)target + s->offset);
}

static NearMiss find_nearest(const Setting *table, const char *written, bool only_restricting) {
    NearMiss miss = {0};

    for (const Setting *s = table; s->key; s++)
        if (s->restricts || !only_restricting)
            near_miss_offer(&miss, written, s->key);
    return miss;
}

const char *settings_find_restriction(const Setting *table, const char *written) {
    NearMiss miss = find_nearest(table, written, true);

    return miss.distance <= find_nearest(table, written, false).distance ? miss.name : NULL;
}

const char *settings_find_synonym(const Setting *table, const char *written) {
    static const char *const words[][2] = {
        {"tools", "@(allow|deny|denied|block|forbid|hid|only)*tool*"},
        {"tools", "tool*@(allow|deny|denied|block|list|filter)*"},
        {"allow", "@(allow|deny|denied|block)*@(user|group|list)*"},
        {"tools", "read?([-_])only*"},
        {"allow", "@(white|black)list*"},
        {"allow", "@(groups|roles)"},
        {"pin", "pin@(ned|ning|tool)*"},
        {"memoryMax", "@(max*mem|mem*limit)*"},
        {"sandbox", "sandbox*"},
        {"auth", "@(authenticat|authori[sz]|login)*"}};

    for (size_t i = 0; i < ELEMENTSOF(words); i++)
        if (settings_have(table, words[i][0]) && !settings_have(table, written) &&
            fnmatch(words[i][1], written, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return words[i][0];
    return NULL;
}

static void report_unknown(Document *d, int priority, const Setting *table,
                           const ConfigMember *member) {
    const char *restriction =
        settings_find_restriction(table, member->key) ?: settings_find_synonym(table, member->key);
    const char *suggestion = restriction ?: find_nearest(table, member->key, false).name;

    priority = restriction ? LOG_UNSAFE : priority;
    const char *effect = priority == LOG_WARNING ? "is ignored" : "is not safe to ignore here";
    if (suggestion)
        document_report(d, priority, member->place, "unknown key \"%s\" %s; did you mean \"%s\"?",
                        member->key, effect, suggestion);
    else
        document_report(d, priority, member->place, "unknown key \"%s\" %s", member->key, effect);
}

static void read_table(Document *d, int priority, const Setting *table, const char *name,
                       Slice object, void *target, SettingIsForeign is_foreign) {
    AUTO_MEMBERS ConfigMembers members = members_of(d, name, object);

    for (ConfigMember member; members_next(&members, &member);) {
        const Setting *s = table;

        while (s->key && strcmp(s->key, member.key) != 0)
            s++;
        if (!s->key && !(is_foreign && is_foreign(&member)))
            report_unknown(d, priority, table, &member);
        else if (s->read)
            s->read(d, s->key, member.value, (char *)target + s->offset);
    }
}

void settings_read(Document *d, const Setting *table, const char *name, Slice object,
                   void *target) {
    read_table(d, LOG_WARNING, table, name, object, target, NULL);
}

void settings_read_among(Document *d, const Setting *table, const char *name, Slice object,
                         void *target, SettingIsForeign is_foreign) {
    read_table(d, LOG_WARNING, table, name, object, target, is_foreign);
}

bool settings_have(const Setting *table, const char *key) {
    while (table->key && strcmp(table->key, key) != 0)
        table++;
    return table->key;
}

void settings_take_digests(const Setting *table, Slice object, char ***digests) {
    for (; table->key; table++) {
        Slice value = jtext_find(object, table->key);
        AUTO_BUFFER Buffer assignment = {0};
        DigestText text;

        if (!value.data)
            continue;
        Digest digest = jtext_digest(value, NULL);
        buffer_printf(&assignment, "%s=%s", table->key, digest_format(&digest, &text).data);
        if (!assignment.failed)
            strv_env_put(digests, assignment.data);
    }
}

static void write_keys_not_in(Buffer *out, char *const *digests, char *const *other, bool by_key) {
    for (; digests && *digests; digests++) {
        Slice key = {*digests, strcspn(*digests, "=")};

        if (by_key ? !strv_env_get(other, key) : !strv_contains(other, *digests))
            buffer_printf(out, "%s%.*s", out->size > 0 ? ", " : "", SLICE_ARGS(key));
    }
}

void settings_write_changed(Buffer *out, char *const *old_digests, char *const *new_digests) {
    write_keys_not_in(out, new_digests, old_digests, false);
    write_keys_not_in(out, old_digests, new_digests, true);
}

void settings_read_strictly(Document *d, const Setting *table, const char *name, Slice object,
                            void *target) {
    read_table(d, LOG_UNSAFE, table, name, object, target, NULL);
}

void setting_bool(Document *d, const char *key, Slice value, void *field) {
    if (slice_is(value, "true") || slice_is(value, "false"))
        *(bool *)field = slice_is(value, "true");
    else
        document_error(d, value, "%s must be true or false", key);
}

/* Like quantity_parse(), but returns -2 if an error has already been reported. */
static double read_quantity(Document *d, const char *key, Slice value, const Unit *units) {
    if (!jtext_is_string(value) && !jtext_is_number(value))
        return -1;

    AUTO_FREE char *text = expand_value(d, key, value);
    return text ? quantity_parse(text, units) : -2;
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
    double duration = read_quantity(d, key, value, time_units);

    if (duration >= 0 && duration <= DURATION_MAX)
        *(usec_t *)field = duration > 0 ? MAX((usec_t)duration, MSEC) : 0;
    else if (duration >= -1)
        document_error(d, value,
                       "%s must be a number of seconds, or like \"30s\", \"5m\" or \"2h\", and at "
                       "most ten years",
                       key);
}

static const Unit size_units[] = {{"", 1}, {"K", KIB}, {"M", MIB}, {"G", 1024 * MIB}, {0}};

static bool is_valid_size(double size) {
    return size >= KIB && size <= 1024 * MIB;
}

bool size_parse(const char *text, size_t *size) {
    double value = quantity_parse(text, size_units);

    if (is_valid_size(value))
        *size = (size_t)value;
    return is_valid_size(value);
}

void setting_size(Document *d, const char *key, Slice value, void *field) {
    double size = read_quantity(d, key, value, size_units);

    if (is_valid_size(size))
        *(size_t *)field = (size_t)size;
    else if (size >= -1)
        document_error(d, value,
                       "%s must be a number of bytes, or like \"64K\" or \"16M\", from 1K to 1G",
                       key);
}

void setting_memory(Document *d, const char *key, Slice value, void *field) {
    double size = slice_is(value, "null") ? 0 : read_quantity(d, key, value, size_units);

    if (slice_is(value, "null") || (size >= MIB && size <= 4096.0 * 1024 * MIB))
        *(uint64_t *)field = (uint64_t)size;
    else if (size >= -1)
        document_error(d, value, "%s must be a size such as \"512M\" or \"2G\", from 1M to 4096G",
                       key);
}

void setting_disk_size(Document *d, const char *key, Slice value, void *field) {
    double size = read_quantity(d, key, value, size_units);

    if (size >= KIB && size <= 4096.0 * 1024 * MIB)
        *(uint64_t *)field = (uint64_t)size;
    else if (size >= -1)
        document_error(d, value, "%s must be a size such as \"512M\" or \"2G\", from 1K to 4096G",
                       key);
}

void setting_text(Document *d, const char *key, Slice value, void *field) {
    char **text = field;

    free(TAKE_PTR(*text));
    if (jtext_is_string(value) && value.size > 2)
        *text = expand_value(d, key, value);
    else if (!slice_is(value, "null") && !jtext_is_string(value))
        document_error(d, value, "%s must be a string", key);
}

void setting_own_secret(Document *d, const char *key, Slice value, void *field) {
    setting_text(d, key, value, field);
    if (*(char **)field && !memmem(value.data, value.size, "${", 2))
        document_warning(d, value,
                         "%s is in the clear, where servers can read it; write ${NAME}, and the "
                         "line NAME=VALUE in relay.env",
                         key);
}

int setting_choose(Document *d, const char *key, Slice value, const char *const *choices) {
    AUTO_BUFFER Buffer all = {0};
    char storage[KEY_MAX];
    Slice given = jtext_string_content(value, storage, sizeof storage);

    for (int i = 0; choices[i]; i++) {
        if (slice_is(given, choices[i]))
            return i;
        buffer_printf(&all, "%s\"%s\"", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    document_error(d, value, "%s must be %s", key, buffer_string(&all));
    return -1;
}

void setting_list(Document *d, const char *key, Slice value, SettingItemCheck check, char ***list) {
    Slice rest = jtext_is_array(value) ? jtext_inside(value) : SLICE_NONE, item;

    strv_clear(list);
    if (!jtext_is_array(value) && !slice_is(value, "null"))
        document_error(d, value, "%s must be a list, in [ and ]", key);

    for (unsigned i = 0; (item = jtext_take_token(&rest)).data; i++) {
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

void setting_one_or_list(Document *d, const char *key, Slice value, SettingItemCheck check,
                         char ***list) {
    if (!jtext_is_string(value)) {
        setting_list(d, key, value, check, list);
        return;
    }

    AUTO_FREE char *text = expand_value(d, key, value);
    const char *mistake = text && check ? check(text) : NULL;
    strv_clear(list);
    if (mistake)
        document_error(d, value, "%s %s", key, mistake);
    else if (text)
        document_allocated(d, strv_push(list, slice_of(text)) == 0);
}

void setting_words(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, NULL, field);
}

static void read_variable(Document *d, const ConfigMember *member, char ***env) {
    AUTO_BUFFER Buffer name = {0}, assignment = {0};

    if (!*member->key || strchr(member->key, '=')) {
        document_error(d, member->place, "env: a name must not be empty or hold '='");
        return;
    }
    if (slice_is(member->value, "null")) {
        strv_env_remove(*env, slice_of(member->key));
        return;
    }

    buffer_printf(&name, "env.%s", member->key);
    d->per_process = true;
    AUTO_FREE char *text = expand_value(d, buffer_string(&name), member->value);
    d->per_process = false;
    if (!text)
        return;
    buffer_printf(&assignment, "%s=%s", member->key, text);
    document_allocated(d, !assignment.failed && strv_env_put(env, assignment.data) == 0);
}

void setting_env(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members =
        members_of(d, key, slice_is(value, "null") ? SLICE("{}") : value);

    for (ConfigMember member; members_next(&members, &member);)
        read_variable(d, &member, field);
}
