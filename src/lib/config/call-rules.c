#include "lib/config/call-rules.h"

#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/config/expand.h"
#include "lib/config/name-rules.h"
#include "lib/config/settings.h"
#include "lib/json/json-text.h"

#define RULES_MAX 1000
#define PATH_PARTS_MAX 16

const char *const test_names[TEST_KINDS] = {"is", "in", "glob", "matches", "under", "min", "max"};

void rule_text_write(Buffer *out, const char *text, Slice caller, bool is_regex) {
    for (Slice rest = slice_of(text), part;;) {
        bool has_mark = slice_split(&rest, CALLER_MARK, &part);

        buffer_append(out, part);
        if (!has_mark)
            return;
        buffer_append(out, is_regex ? SLICE("(?:") : caller);
        if (is_regex) {
            regex_write_literal(out, caller);
            buffer_append_char(out, ')');
        }
    }
}

static char *read_text(Document *d, const char *key, Slice value) {
    d->in_rule = true;
    char *text = expand_value(d, key, value);
    d->in_rule = false;
    return text;
}

/* Returns the rest of the glob. */
static const char *write_class(Buffer *out, const char *glob) {
    bool is_negated = glob[1] == '!' || glob[1] == '^';
    const char *first = glob + 1 + is_negated, *close = *first ? strchr(first + 1, ']') : NULL;

    if (!close) {
        buffer_printf(out, "\\[");
        return glob + 1;
    }
    buffer_printf(out, is_negated ? "[^" : "[");
    for (; first < close; first++)
        if (*first == '-')
            buffer_append_char(out, '-');
        else
            regex_write_literal(out, (Slice){first, 1});
    buffer_append_char(out, ']');
    return close + 1;
}

/* As a regular expression, it takes a character for "?", and has the same limit on its work. */
static char *translate_glob(const char *glob) {
    AUTO_BUFFER Buffer out = {0};

    buffer_printf(&out, "(?s)");
    while (*glob)
        if (*glob == '[')
            glob = write_class(&out, glob);
        else if (*glob == '*' || *glob == '?')
            buffer_printf(&out, *glob++ == '*' ? ".*" : ".");
        else
            regex_write_literal(&out, (Slice){glob++, 1});
    return buffer_take(&out);
}

/* A name there would not be plain text. */
static bool has_caller_in_quote_or_class(const char *pattern) {
    bool in_quote = false, in_class = false;

    for (const char *c = pattern; *c; c++)
        if (*c == CALLER_MARK ? in_quote || in_class : *c == '\\' && c[1] == CALLER_MARK)
            return true;
        else if (*c == '\\' && c[1])
            in_quote = *++c == 'Q' || (in_quote && *c != 'E');
        else if (!in_quote && (*c == '[' || *c == ']'))
            in_class = *c == '[';
    return false;
}

static void compile(Document *d, Slice place, ArgumentTest *test) {
    AUTO_BUFFER Buffer pattern = {0}, fault = {0};

    rule_text_write(&pattern, test->text, SLICE("a"), true);
    if (test->has_caller && has_caller_in_quote_or_class(test->text))
        document_error(d, place, "%s: ${caller} cannot stand in [...] or \\Q...\\E",
                       test_names[test->kind]);
    else if (regex_compile(buffer_string(&pattern), true, &test->regex, &fault) < 0)
        document_error(d, place, "%s is not valid: %s", test_names[test->kind],
                       buffer_string(&fault));
    if (test->has_caller)
        regex_free(&test->regex);
}

static const char *type_fault(TestKind kind, Slice value) {
    if (kind == TEST_MIN || kind == TEST_MAX)
        return jtext_is_number(value) ? NULL : "must be a number";
    if (kind == TEST_IS || kind == TEST_IN)
        return jtext_is_array(value) || jtext_is_object(value)
                   ? "takes strings, numbers, true, false and null"
                   : NULL;
    return jtext_is_string(value) ? NULL : "must be a string, or a list of strings";
}

static void read_test(Document *d, ArgumentCheck *check, TestKind kind, Slice value) {
    const char *key = test_names[kind], *fault = type_fault(kind, value);
    AUTO_FREE char *text = fault                    ? NULL
                           : jtext_is_string(value) ? read_text(d, key, value)
                                                    : slice_dup(value);

    if (fault)
        document_error(d, value, "%s %s", key, fault);
    else if (text && kind == TEST_UNDER &&
             (!*text || MATCHES_ANY(text, "..", "../*", "*/../*", "*/..", "~*")))
        document_error(d, value, "under must be a directory, with no \"..\" or \"~\"");
    else if (text && kind == TEST_UNDER && strchr(text, '*'))
        document_warning(d, value, "under takes a directory, in which \"*\" is no wildcard");
    else if (text && MATCHES_ANY(text, "*$caller*", "*{caller}*"))
        document_warning(d, value, "%s: the caller's name is written ${caller}", key);
    if (!text)
        return;

    ArgumentTest *grown = reallocarray(check->tests, check->n_tests + 1, sizeof *grown);
    if (!document_allocated(d, grown))
        return;
    check->tests = grown;

    ArgumentTest test = {kind, jtext_is_string(value), strchr(text, CALLER_MARK)};
    test.text = kind == TEST_GLOB ? translate_glob(text) : TAKE_PTR(text);
    if (!document_allocated(d, test.text))
        return;
    if (kind == TEST_GLOB || kind == TEST_MATCHES)
        compile(d, value, &test);
    grown[check->n_tests++] = test;
}

static void read_tests(Document *d, const char *key, Slice value, void *check) {
    TestKind kind = TEST_IS;

    while (strcmp(test_names[kind], key) != 0)
        kind++;
    if (kind == TEST_IN && !jtext_is_array(value))
        document_error(d, value, "in must be a list, in [ and ]");
    else if (kind == TEST_IS || kind == TEST_MIN || kind == TEST_MAX || !jtext_is_array(value))
        read_test(d, check, kind, value);
    else if (jtext_is_empty(value))
        document_error(d, value, "%s must not be an empty list", key);
    else
        for (Slice rest = jtext_inside(value), item; (item = jtext_take_token(&rest)).data;)
            read_test(d, check, kind, item);
}

static bool is_valid_path(Slice path) {
    for (size_t n = 1;; n++) {
        Slice part;
        bool has_more = slice_split(&path, '.', &part);

        if (part.size == 0 || n > PATH_PARTS_MAX || (n == 1 && slice_is(part, "*")))
            return false;
        if (!has_more)
            return true;
    }
}

static const SettingType type_bound = {"number", SCHEMA_OF("number")},
                         type_scalar = {"value", SCHEMA_WORD};

static const Setting test_settings[] = {
    {"is", read_tests, .type = &type_scalar,
     .help = "It is that string, number, boolean or `null`."},
    {"in", read_tests, .type = &type_list, .help = "It is one of those."},
    {"glob", read_tests, .type = &type_one_or_list,
     .help = "It matches one of these globs as a whole. `*` also matches `/`, `..`, `,` and line "
             "breaks, so use `under` for a path."},
    {"matches", read_tests, .type = &type_one_or_list,
     .help = "It matches one of these PCRE2 patterns as a whole. `.` matches no line break without "
             "`(?s)`."},
    {"under", read_tests, .type = &type_one_or_list,
     .help = "It is one of these directories, or a path within one."},
    {"min", read_tests, .type = &type_bound, .help = "It is at least that."},
    {"max", read_tests, .type = &type_bound, .help = "It is at most that."},
    {"optional", setting_bool, offsetof(ArgumentCheck, is_optional), .type = &type_boolean,
     .default_help = "`false`", .help = "The argument may be missing."},
    {0},
};

static const SettingType type_tests = {"object", .tables = {test_settings},
                                       .title = "The tests of an argument"},
                         type_unless = {"object", .value = &type_tests, .value_name = "ARGUMENT"};

static void read_check(Document *d, const ConfigMember *m, ArgumentCheck *check) {
    bool has_test = false;

    for (size_t i = 0; i < TEST_KINDS; i++)
        has_test |= jtext_find(m->value, test_names[i]).data != NULL;
    document_allocated(d, (check->path = strdup(m->key)));
    if (!is_valid_path(slice_of(m->key)))
        document_error(
            d, m->place,
            "unless: \"%s\" must name an argument, such as \"path\", \"options.mode\" or "
            "\"to.*\"",
            m->key);
    if (jtext_is_object(m->value))
        settings_read_strictly(d, test_settings, m->key, m->value, check);
    if (!has_test)
        document_error(
            d, m->value,
            "unless: \"%s\" needs an object with a test, such as {\"is\": \"x\"}: is, in, "
            "glob, matches, under, min or max",
            m->key);
}

static void read_unless(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members = members_of(d, key, value);
    CallRule *rule = field;

    if (jtext_is_object(value) && jtext_is_empty(value))
        document_error(d, value, "unless is empty, so the rule would never apply");
    for (ConfigMember m; members_next(&members, &m);) {
        ArgumentCheck *grown = reallocarray(rule->checks, rule->n_checks + 1, sizeof *grown);

        if (!document_allocated(d, grown))
            return;
        rule->checks = grown;
        grown[rule->n_checks] = (ArgumentCheck){0};
        read_check(d, &m, &grown[rule->n_checks++]);
    }
}

static void read_list(Document *d, const char *key, Slice value, SettingItemCheck check,
                      char ***list) {
    setting_one_or_list(d, key, value, check, list);
    if (jtext_is_array(value) && jtext_is_empty(value))
        document_error(d, value, "%s must not be an empty list", key);
}

static void read_tools(Document *d, const char *key, Slice value, void *field) {
    read_list(d, key, value, glob_check, field);
}

static void read_users(Document *d, const char *key, Slice value, void *field) {
    read_list(d, key, value, user_pattern_check, field);
}

static void read_except(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, user_pattern_check, field);
}

static const SettingType type_hint = {.choices = (const char *[]){"destructive", "writes", NULL}},
                         type_effect = {.choices = (const char *[]){"deny", "ask", NULL}};

static void read_hint(Document *d, const char *key, Slice value, void *field) {
    *(ToolHint *)field = setting_choose(d, key, value, type_hint.choices) == 0 ? TOOL_IS_DESTRUCTIVE
                                                                               : TOOL_ONLY_ADDS;
}

static void read_effect(Document *d, const char *key, Slice value, void *field) {
    *(RuleEffect *)field =
        setting_choose(d, key, value, type_effect.choices) == 1 ? RULE_ASKS : RULE_DENIES;
}

static void read_reason(Document *d, const char *key, Slice value, void *field) {
    d->in_rule = true;
    setting_text(d, key, value, field);
    d->in_rule = false;
}

static const Setting rule_settings[] = {
    {"tools", read_tools, offsetof(CallRule, tools), .type = &type_one_or_list,
     .default_help = "all", .help = "Globs over a tool's own or new name, in any letter case."},
    {"hint", read_hint, offsetof(CallRule, hint), .type = &type_hint,
     .help = "`\"writes\"` is for tools without `readOnlyHint`, and `\"destructive\"` for those of "
             "them whose `destructiveHint` is not false. A tool with no annotations is both."},
    {"users", read_users, offsetof(CallRule, users), .type = &type_one_or_list,
     .default_help = "everyone", .help = "User patterns: whose calls it is for."},
    {"except", read_except, offsetof(CallRule, except), .type = &type_one_or_list,
     .help = "User patterns: whose calls it is not for."},
    {"unless", read_unless, 0, .type = &type_unless,
     .help = "Arguments and their tests. A call that passes all of them is let through. In a name, "
             "dots lead into objects and `*` is every item of a list, as in `edits.*.path`; an "
             "empty list passes."},
    {"then", read_effect, offsetof(CallRule, effect), .type = &type_effect,
     .help = "`\"deny\"` gives a tool error, so that a model can correct its call. `\"ask\"` holds "
             "the call for approval. Required."},
    {"reason", read_reason, offsetof(CallRule, reason), .type = &type_string,
     .help = "Told to the caller and the approver."},
    {"approvers", read_users, offsetof(CallRule, approvers), .type = &type_one_or_list,
     .default_help = "the caller, in their client", .see = "authorization.md#approvals",
     .help = "User patterns, which never match the caller; or `self`."},
    {0},
};

static const SettingType type_rule = {"object", .tables = {rule_settings}, .title = "A rule"};
const SettingType type_rules = {"list", .item = &type_rule};

static void read_rule(Document *d, Slice value, CallRule *rule) {

    settings_read_strictly(d, rule_settings, rule->name, value, rule);
    rule->written = jtree_parse(value);
    if (jtext_is_object(value) && !jtext_find(value, "then").data)
        document_error(d, value, "%s needs \"then\": \"deny\" or \"ask\"", rule->name);
    else if (rule->approvers && rule->effect == RULE_DENIES)
        document_error(d, value, "%s has approvers, and so needs \"then\": \"ask\"", rule->name);
}

void call_rules_read(Document *d, const char *key, Slice value, void *field) {
    CallRules *rules = field;
    size_t number = 0;

    if (!jtext_is_array(value) && !slice_is(value, "null"))
        document_error(d, value, "%s must be a list, in [ and ]", key);
    for (Slice rest = jtext_items(value), item; (item = jtext_take_token(&rest)).data; number++) {
        if (number == RULES_MAX) {
            document_error(d, item, "there may be at most %d %s", RULES_MAX, key);
            return;
        }

        CallRule *grown = reallocarray(rules->all, rules->count + 1, sizeof *grown);
        if (!document_allocated(d, grown))
            return;
        rules->all = grown;

        CallRule *rule = &grown[rules->count++];
        *rule = (CallRule){.is_default = d->muted, .effect = RULE_DENIES};
        snprintf(rule->name, sizeof rule->name, "%srules[%zu]", d->muted ? "defaults." : "",
                 number);
        read_rule(d, item, rule);
        rules->has_asks |= rule->effect == RULE_ASKS;
        rules->has_hints |= rule->hint != TOOL_IS_UNKNOWN;
    }
}

static void check_clear(ArgumentCheck *check) {
    for (size_t i = 0; i < check->n_tests; i++) {
        free(check->tests[i].text);
        regex_free(&check->tests[i].regex);
    }
    free(check->tests);
    free(check->path);
}

void call_rules_clear(CallRules *rules) {
    for (size_t i = 0; i < rules->count; i++) {
        CallRule *rule = &rules->all[i];

        while (rule->n_checks > 0)
            check_clear(&rule->checks[--rule->n_checks]);
        free(rule->checks);
        free(rule->reason);
        jtree_unref(&rule->written);
        strv_clear(&rule->tools);
        strv_clear(&rule->users);
        strv_clear(&rule->except);
        strv_clear(&rule->approvers);
    }
    free(rules->all);
    *rules = (CallRules){0};
}
