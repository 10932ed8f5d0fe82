#include "lib/config/name-rules.h"

#include <fnmatch.h>
#include <stdio.h>
#include <syslog.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/settings.h"
#include "lib/config/spelling.h"
#include "lib/json/json-text.h"

/* With a stray space, a restricting rule would silently match nothing. */
const char *glob_check(const char *item) {
    return slice_trim(slice_of(item)).size < strlen(item) ? "has a space at one of its ends" : NULL;
}

const char *user_pattern_check(const char *item) {
    static const char *const prefixes[] = {USER_OAUTH, USER_OIDC, USER_NGINX, CLAIM_GROUP,
                                           CLAIM_SCOPE};

    if (glob_check(item))
        return glob_check(item);
    for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
        if (slice_starts_with(slice_of(item), slice_of(prefixes[i])))
            return NULL;
    return *item && !strchr(item, ':') ? NULL
                                       : "must be a user's name, or begin with " USER_OAUTH
                                         ", " USER_OIDC ", " USER_NGINX ", " CLAIM_GROUP
                                         " or " CLAIM_SCOPE;
}

void name_rules_clear(NameRules *rules) {
    strv_clear(&rules->allow);
    strv_clear(&rules->deny);
    rules->only_allowed = false;
}

static void read_globs(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, glob_check, field);
}

static const Setting name_rule_settings[] = {
    {"allow", read_globs, offsetof(NameRules, allow), .type = &type_one_or_list,
     .default_help = "all", .help = "Globs. Only the names that match one are open."},
    {"deny", read_globs, offsetof(NameRules, deny), .type = &type_one_or_list,
     .help = "Globs. The names that match one are closed."},
    {0},
};

const SettingType type_name_rules = {"filter", .item = &type_word, .tables = {name_rule_settings},
                                     .title = "A filter"};

void name_rules_read(Document *d, const char *key, Slice value, void *field) {
    NameRules *rules = field;
    Slice allow = jtext_is_array(value) ? value : jtext_find(value, "allow");

    name_rules_clear(rules);
    rules->only_allowed = allow.data && !slice_is(allow, "null");

    /* Some clients' files have a plain list under this key, which is an allow list. */
    if (jtext_is_array(value))
        read_globs(d, key, value, &rules->allow);
    else if (!slice_is(value, "null"))
        settings_read_strictly(d, name_rule_settings, key, value, rules);
}

static bool is_meant_as_rules(Slice value) {
    NearMiss miss = {0};

    if (jtext_is_array(value)) {
        Slice rest = jtext_inside(value), first = jtext_take_token(&rest);

        return !first.data || jtext_is_string(first);
    }
    if (!jtext_is_object(value))
        return slice_is(value, "null");
    for (Slice rest = jtext_inside(value), key; (key = jtext_take_token(&rest)).data;
         jtext_take_token(&rest)) {
        AUTO_FREE char *written = jtext_string_dup(key);

        near_miss_offer(&miss, written ?: "", "allow");
        near_miss_offer(&miss, written ?: "", "deny");
    }
    return miss.name || jtext_is_empty(value);
}

void name_rules_read_or_pass(Document *d, const char *key, Slice value, void *field) {
    if (is_meant_as_rules(value))
        name_rules_read(d, key, value, field);
    else
        document_warning(
            d, value,
            "%s is ignored, and hides nothing: here it takes {\"allow\": [...], \"deny\": [...]}",
            key);
}

bool name_rules_equal(const NameRules *a, const NameRules *b) {
    return a->only_allowed == b->only_allowed && strv_equal(a->allow, b->allow) &&
           strv_equal(a->deny, b->deny);
}

static bool read_exact(Slice value, size_t max, NameForms *name) {
    Slice text = jtext_string_content(value, name->exact, max);
    char *end = name->exact;

    /* U+FFFD replaces an unpaired surrogate, which parsers treat in different ways. */
    if (!text.data || !text_is_printable(text) || memmem(text.data, text.size, "\xef\xbf\xbd", 3))
        return false;
    slice_keep(&end, text);
    *end = *name->normal = '\0';
    return true;
}

/* The loose form is trimmed, and is compared case-insensitively. */
bool ruled_name_read(Slice value, NameForms *name) {
    if (!read_exact(value, RULED_NAME_MAX, name))
        return false;
    name->loose[text_fold(slice_of(name->exact), name->loose)] = '\0';
    return true;
}

/* Consumes one character, decoding %XX and treating a backslash as a slash. */
static char take_uri_character(Slice *uri) {
    char c = slice_take(uri, 1).data[0];

    if (c == '%' && uri->size >= 2 && hex_parse(slice_head(*uri, 2), &c))
        *uri = slice_skip(*uri, 2);
    return (char)(c == '\\' ? '/' : c);
}

static bool has_dot_segment(Slice uri) {
    for (Slice segment; uri.size > 0;) {
        slice_split(&uri, '/', &segment);
        if (slice_is(segment, ".") || slice_is(segment, ".."))
            return true;
    }
    return false;
}

/* Normalizes as a URL library would: no userinfo, no empty port, and no "localhost" for file:. */
static void write_normal(NameForms *name) {
    Slice rest = slice_of(name->loose), scheme, host = SLICE("");

    if (!slice_split(&rest, ':', &scheme))
        return;
    bool is_file = slice_is_nocase(scheme, "file");
    if (slice_eat(&rest, SLICE("//")))
        host = slice_take(&rest, strcspn(rest.data, "/"));
    else if (!is_file && rest.data[0] != '/')
        return;
    for (Slice user; memchr(host.data, '@', host.size);)
        slice_split(&host, '@', &user);
    while (host.size > 0 && strchr(":.", host.data[host.size - 1]))
        host.size--;
    if (is_file && slice_is_nocase(host, "localhost"))
        host.size = 0;
    while (slice_eat(&rest, SLICE("/")))
        continue;
    rest.size -= rest.size > 0 && rest.data[rest.size - 1] == '/';
    snprintf(name->normal, sizeof name->normal, "%.*s://%.*s%s%.*s", SLICE_ARGS(scheme),
             SLICE_ARGS(host), rest.size > 0 ? "/" : "", SLICE_ARGS(rest));
}

/* The loose form is also percent-decoded, with no query, fragment or double slash in its path. */
bool ruled_uri_read(Slice value, NameForms *name) {
    char decoded[RULED_URI_MAX];
    bool is_in_path = false;
    size_t size = 0;

    if (!read_exact(value, RULED_URI_MAX, name))
        return false;
    for (Slice rest = {name->exact, strcspn(name->exact, "?#")}; rest.size > 0;) {
        char c = take_uri_character(&rest);

        /* After a scheme there may be three slashes, around an empty host. */
        is_in_path |=
            size > 2 && decoded[size - 1] == '/' && (c != '/' || decoded[size - 3] == '/');
        if (!is_in_path || c != '/' || decoded[size - 1] != '/')
            decoded[size++] = c;
    }
    if (!text_is_printable((Slice){decoded, size}))
        return false;
    name->loose[text_fold((Slice){decoded, size}, name->loose)] = '\0';
    write_normal(name);
    return !has_dot_segment(slice_of(name->loose)) && !has_dot_segment(slice_of(name->exact));
}

const char *name_rules_find_allow(const NameRules *rules, const NameForms *name) {
    return strv_find_glob(rules->allow, name->exact, 0);
}

const char *name_rules_find_deny(const NameRules *rules, const NameForms *name) {
    const char *found = strv_find_glob(rules->deny, name->exact, FNM_CASEFOLD)
                            ?: strv_find_glob(rules->deny, name->loose, FNM_CASEFOLD);

    return found || !*name->normal ? found
                                   : strv_find_glob(rules->deny, name->normal, FNM_CASEFOLD);
}

bool name_rules_allow(const NameRules *rules, const NameForms *name) {
    return (!rules->only_allowed || name_rules_find_allow(rules, name)) &&
           !name_rules_find_deny(rules, name);
}

const char *user_patterns_find(char *const *patterns, const Caller *caller) {
    for (; patterns && *patterns; patterns++)
        if (user_matches(*patterns, caller->user, caller->claims))
            return *patterns;
    return NULL;
}

void user_patterns_write_scopes(Buffer *out, char *const *patterns) {
    for (; patterns && *patterns; patterns++) {
        Slice scope = slice_of(*patterns);

        if (slice_eat(&scope, SLICE(CLAIM_SCOPE)) && !strpbrk(scope.data, "*?["))
            buffer_printf(out, "%s%s", out->size > 0 ? " " : "", scope.data);
    }
}
