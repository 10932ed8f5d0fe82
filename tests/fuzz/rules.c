/*
 * The input chooses some rules and a call. Both are written as JSON, with any escapes, and judged.
 * A model judges the choices themselves, and reads no JSON. The two must agree.
 */
#include <regex.h>

#include "choices.h"
#include "lib/config/pool-config.h"
#include "lib/config/ruling.h"

#define ITEMS_MAX 3
#define PICK(...) \
    (((const char *[]){__VA_ARGS__})[choose(ELEMENTSOF(((const char *[]){__VA_ARGS__})))])

typedef struct ModelValue {
    enum { MODEL_STRING, MODEL_NUMBER, MODEL_LITERAL, MODEL_LIST, MODEL_OBJECT } type;
    char text[64];
    const char *key;
    struct ModelValue *items;
    size_t n_items;
} ModelValue;

typedef struct ModelCheck {
    const char *path;
    bool is_optional;
    const char *wanted[TEST_KINDS];
} ModelCheck;

static ModelValue values[64];
static size_t n_values;
static const char *caller;

/* NOLINTNEXTLINE(misc-no-recursion) */
static void make_value(Buffer *json, ModelValue *v, unsigned depth) {
    v->type = depth == 0 ? MODEL_OBJECT : choose(depth < 3 ? MODEL_OBJECT + 1 : MODEL_LIST);
    for (size_t n = v->type == MODEL_STRING ? choose(7) : 0; n > 0; n--)
        strncat(v->text, PICK("/", "/h/", "ann", "a.n", "..", ".", "a", "é", "\n", "1"), 8);
    if (v->type == MODEL_NUMBER || v->type == MODEL_LITERAL)
        strncat(v->text,
                v->type == MODEL_NUMBER ? PICK("1", "1.0", "10e-1", "-0", "2.5", "3", "1e9")
                                        : PICK("true", "false", "null"),
                8);
    if (v->type == MODEL_STRING)
        write_any_way(json, slice_of(v->text));
    else
        buffer_append(json, slice_of(v->type < MODEL_LIST    ? v->text
                                     : v->type == MODEL_LIST ? "[ "
                                                             : "{"));
    if (v->type < MODEL_LIST)
        return;
    v->items = values + n_values;
    n_values += v->n_items = choose(ITEMS_MAX + 1);
    for (size_t i = 0; i < v->n_items; i++) {
        buffer_append(json, slice_of(i > 0 ? PICK(",", " ,\t") : ""));
        if (v->type == MODEL_OBJECT) {
            write_any_way(json, slice_of(v->items[i].key = PICK("a", "b", "c", "a", "b", "A")));
            buffer_append(json, slice_of(PICK(":", " : ")));
        }
        make_value(json, &v->items[i], depth + 1);
    }
    buffer_append_char(json, v->type == MODEL_LIST ? ']' : '}');
}

/* Keeps the segments that mean something, each after a slash. False if one may lead upward. */
static bool normalize(const char *path, Buffer *out) {
    for (Slice rest = slice_of(path), segment; rest.size > 0;) {
        slice_split(&rest, '/', &segment);
        if (segment.size > 0 && !slice_is(segment, "."))
            buffer_printf(out, "/%.*s", SLICE_ARGS(segment));
        while (slice_eat(&segment, SLICE("é")) || slice_eat(&segment, SLICE("\n")))
            continue;
        if (!slice_eat(&segment, SLICE("..")))
            continue;
        while (slice_eat(&segment, SLICE("é")) || slice_eat(&segment, SLICE("\n")))
            continue;
        if (segment.size == 0)
            return false;
    }
    buffer_append_char(out, '/');
    return true;
}

static bool is_under(const char *path, const char *wanted) {
    AUTO_BUFFER Buffer given = {0}, dir = {0};

    buffer_printf(&dir, "/h/%s%s", strchr(wanted, '$') ? caller : "",
                  strchr(wanted, '$') ? "/" : "");
    return *path == '/' && normalize(path, &given) &&
           slice_starts_with(buffer_slice(&given), buffer_slice(&dir));
}

/* What each pattern means, for the C library's own regular expressions. */
static bool fits(const char *text, const char *pattern) {
    const char *const meanings[][2] = {
        {"\"*a\"", "^.*a$"},
        {"\"?1\"", "^([ -~\n]|é)1$"},
        {"\"${caller}*\"", strchr(caller, '.') ? "^a[.]n" : "^ann"},
        {"\"a|1+\"", "^(a|1+)$"},
        {"\"/.*\"", "^/[^\n]*$"},
        {"\"${caller}+\"", strchr(caller, '.') ? "^(a[.]n)+$" : "^(ann)+$"}};
    size_t i = 0;
    regex_t regex;

    while (strcmp(meanings[i][0], pattern) != 0)
        i++;
    assert(regcomp(&regex, meanings[i][1], REG_EXTENDED | REG_NOSUB) == 0);

    bool is_match = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return is_match;
}

static bool passes(TestKind kind, const char *wanted, const ModelValue *v) {
    double number = strtod(v->text, NULL);
    bool is_string = v->type == MODEL_STRING, is_number = v->type == MODEL_NUMBER;

    switch (kind) {
    case TEST_IS:
        return *wanted == '"' ? is_string && strcmp(v->text, caller) == 0
                              : is_number && number == 1;
    case TEST_IN:
        return is_string   ? strcmp(v->text, "1") == 0
               : is_number ? number == 2.5
                           : v->type == MODEL_LITERAL && strcmp(v->text, "false") != 0;
    case TEST_UNDER:
        return is_string && is_under(v->text, wanted);
    case TEST_MIN:
        return is_number && number >= strtod(wanted, NULL);
    case TEST_MAX:
        return is_number && number <= strtod(wanted, NULL);
    default:
        return is_string && fits(v->text, wanted);
    }
}

/* Each part of `path` is one character. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool model_passes(const ModelCheck *check, const char *path, const ModelValue *v) {
    const char *rest = *path && path[1] ? path + 2 : "";
    size_t n_found = 0;
    bool ok = true;

    for (TestKind kind = 0; !*path && kind < TEST_KINDS; kind++)
        ok &= !check->wanted[kind] || passes(kind, check->wanted[kind], v);
    if (!*path || v->type != (*path == '*' ? MODEL_LIST : MODEL_OBJECT))
        return ok && !*path;
    for (const ModelValue *item = v->items; item < v->items + v->n_items; item++)
        if (*path == '*')
            ok &= model_passes(check, rest, item);
        else if (strncasecmp(item->key, path, 1) == 0)
            ok &= ++n_found == 1 && *item->key == *path && model_passes(check, rest, item);
    return ok && (*path == '*' || n_found > 0 || check->is_optional);
}

/* Writes a member of `unless`, and returns true if the arguments pass it. */
static bool make_check(Buffer *json, const char *path) {
    const char *all[TEST_KINDS] = {PICK("\"${caller}\"", "1"),
                                   "[\"1\", 2.5, true, null]",
                                   PICK("\"*a\"", "\"?1\"", "\"${caller}*\""),
                                   PICK("\"a|1+\"", "\"/.*\"", "\"${caller}+\""),
                                   PICK("\"/h/${caller}\"", "\"/h/\""),
                                   PICK("0", "2.5"),
                                   PICK("1", "3")};
    ModelCheck check = {path, choose(2)};
    size_t first = choose(TEST_KINDS), second = choose(4 * (size_t)TEST_KINDS);

    buffer_printf(json, "\"%s\":{\"optional\":%s", path, check.is_optional ? "true" : "false");
    for (TestKind kind = 0; kind < TEST_KINDS; kind++)
        if (kind == first || kind == second)
            buffer_printf(json, ",\"%s\":%s", test_names[kind], check.wanted[kind] = all[kind]);
    buffer_append_char(json, '}');
    return model_passes(&check, path, values);
}

/* Writes a rule, and returns its effect on the call. */
static RuleEffect make_rule(Buffer *json, const char *tool, ToolHint hint) {
    RuleEffect effect = choose(2) ? RULE_ASKS : RULE_DENIES;
    size_t scope = choose(8), n_checks = choose(3);
    const struct {
        const char *text;
        bool applies;
    } scopes[8] = {{"", true},
                   {"", true},
                   {",\"tools\":\"write_*\"", strncasecmp(tool, "write_", 6) == 0},
                   {",\"tools\":[\"x\",\"re?d\"]", strcmp(tool, "read") == 0},
                   {",\"hint\":\"writes\"", hint != TOOL_IS_READ_ONLY},
                   {",\"hint\":\"destructive\"", hint == TOOL_IS_DESTRUCTIVE},
                   {",\"users\":\"ann\"", strcmp(caller, "ann") == 0},
                   {",\"except\":\"ann\"", strcmp(caller, "ann") != 0}};
    bool is_let_off = n_checks > 0;

    buffer_printf(json, "{\"then\":\"%s\"%s", effect == RULE_ASKS ? "ask" : "deny",
                  scopes[scope].text);
    for (size_t i = 0; i < n_checks; i++) {
        buffer_printf(json, i == 0 ? ",\"unless\":{" : ",");
        is_let_off &= make_check(json, i == 0 ? PICK("a", "a", "a.b", "a.*", "a.*.b") : "b");
    }
    buffer_printf(json, n_checks > 0 ? "}}" : "}");
    return scopes[scope].applies && !is_let_off ? effect : RULE_PASSES;
}

static void fuzz(Slice input) {
    AUTO_BUFFER Buffer arguments = {0}, name = {0}, file = {0};
    CLEANUP(document_clear) Document d = {0};
    CLEANUP(pool_config_clear) PoolConfig pool = {0};
    CLEANUP(ruling_clear) Ruling ruling = {0};
    RuleEffect expected = RULE_PASSES;
    Report report = {0};
    size_t n_asks = 0;

    choices = input;
    memset(values, 0, sizeof values);
    n_values = 1;
    caller = PICK("ann", "a.n");

    const char *tool = PICK("write_file", "Write_file", "read", "reader");
    ToolHint hint = TOOL_IS_READ_ONLY + choose(3);
    write_any_way(&name, slice_of(tool));
    make_value(&arguments, values, 0);
    buffer_printf(&file, "{\"mcpServers\":{\"s\":{\"command\":\"/bin/sh\",\"rules\":[");
    for (size_t n = 1 + choose(3); n > 0; n--) {
        RuleEffect effect = make_rule(&file, tool, hint);

        expected = MAX(expected, effect);
        n_asks += effect == RULE_ASKS;
        buffer_printf(&file, n > 1 ? "," : "]}}}");
    }
    assert(document_parse(&d, "/pool.json", buffer_slice(&file), &report));
    pool_config_read(&d, &(PoolOptions){.name = "default"}, &pool);
    assert(report.n_errors == 0);
    rules_judge(&pool.servers->rules,
                &(RuledCall){&(Caller){.user = slice_of(caller)}, buffer_slice(&name), NULL,
                             buffer_slice(&arguments), .hint = hint},
                &ruling);
    assert(ruling.effect == expected);
    assert(expected != RULE_ASKS || ruling.asks.size == n_asks * sizeof(const CallRule *));
}
