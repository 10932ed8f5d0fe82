/*
 * The input chooses some rules and calls. Both are written as JSON, with any escapes, and judged.
 * A model judges the choices themselves, and reads no JSON. The two must agree.
 */
#include <regex.h>

#include "choices.h"
#include "lib/config/pool-config.h"
#include "lib/config/ruling.h"

#define ITEMS_MAX 3
#define N_RULES 16
#define N_CALLS 128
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

typedef struct ModelRule {
    RuleEffect effect;
    size_t scope, n_checks;
    ModelCheck checks[2];
} ModelRule;

static ModelValue values[64];
static size_t n_values;
static const char *caller;

/* NOLINTNEXTLINE(misc-no-recursion) */
static void make_value(Buffer *json, ModelValue *v, unsigned depth) {
    v->type = depth == 0 ? MODEL_OBJECT : choose(depth < 3 ? MODEL_OBJECT + 1 : MODEL_LIST);
    if (v->type == MODEL_STRING)
        strncat(v->text, PICK("", "", "/h/", "/h/ann", "/h//a.n/", "ann"), 8);
    for (size_t n = v->type == MODEL_STRING ? choose(4) : 0; n > 0; n--)
        strncat(v->text, PICK("/", "/", "ann", "a.n", "..", ".", "a", "é", "\n", "1"), 8);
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
    static const char *const meanings[][3] = {{"\"*a\"", "^.*a$"},
                                              {"\"?1\"", "^([ -~\n]|é)1$"},
                                              {"\"${caller}*\"", "^ann", "^a[.]n"},
                                              {"\"a|1+\"", "^(a|1+)$"},
                                              {"\"/.*\"", "^/[^\n]*$"},
                                              {"\"${caller}+\"", "^(ann)+$", "^(a[.]n)+$"}};
    static regex_t compiled[ELEMENTSOF(meanings)][3];
    static bool is_compiled[ELEMENTSOF(meanings)][3];
    size_t i = 0;

    while (strcmp(meanings[i][0], pattern) != 0)
        i++;

    size_t k = meanings[i][2] && strchr(caller, '.') ? 2 : 1;
    if (!is_compiled[i][k])
        assert(regcomp(&compiled[i][k], meanings[i][k], REG_EXTENDED | REG_NOSUB) == 0);
    is_compiled[i][k] = true;
    return regexec(&compiled[i][k], text, 0, NULL, 0) == 0;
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

/* Writes a member of `unless`. */
static ModelCheck make_check(Buffer *json, const char *path) {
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
    return check;
}

static ModelRule make_rule(Buffer *json) {
    static const char *const scopes[] = {",\"tools\":\"write_*\"",
                                         ",\"tools\":[\"x\",\"re?d\"]",
                                         ",\"hint\":\"writes\"",
                                         ",\"hint\":\"destructive\"",
                                         ",\"users\":\"ann\"",
                                         ",\"except\":\"ann\"",
                                         "",
                                         ""};
    ModelRule rule = {choose(2) ? RULE_ASKS : RULE_DENIES};

    rule.scope = choose(ELEMENTSOF(scopes));
    rule.n_checks = (choose(5) + 2) / 3;
    buffer_printf(json, "{\"then\":\"%s\"%s", rule.effect == RULE_ASKS ? "ask" : "deny",
                  scopes[rule.scope]);
    for (size_t i = 0; i < rule.n_checks; i++) {
        buffer_printf(json, i == 0 ? ",\"unless\":{" : ",");
        rule.checks[i] = make_check(json, i == 0 ? PICK("a", "a", "a.b", "a.*", "a.*.b") : "b");
    }
    buffer_printf(json, rule.n_checks > 0 ? "}}" : "}");
    return rule;
}

static RuleEffect effect_of(const ModelRule *rule, const char *tool, ToolHint hint) {
    bool is_ann = strcmp(caller, "ann") == 0, is_let_off = rule->n_checks > 0;
    bool in_scope[] = {strncasecmp(tool, "write_", 6) == 0,
                       strcmp(tool, "read") == 0,
                       hint != TOOL_IS_READ_ONLY,
                       hint == TOOL_IS_DESTRUCTIVE,
                       is_ann,
                       !is_ann,
                       true,
                       true};

    for (size_t i = 0; i < rule->n_checks; i++)
        is_let_off &= model_passes(&rule->checks[i], rule->checks[i].path, values);
    return in_scope[rule->scope] && !is_let_off ? rule->effect : RULE_PASSES;
}

static void compare(const CallRules *rules, const RuleEffect *effects, const RuledCall *call) {
    CLEANUP(ruling_clear) Ruling ruling = {0};
    RuleEffect expected = RULE_PASSES;
    size_t n_asks = 0;

    for (size_t i = 0; i < rules->count; i++) {
        expected = MAX(expected, effects[i]);
        n_asks += effects[i] == RULE_ASKS;
    }
    rules_judge(rules, call, &ruling);
    assert(ruling.effect == expected);
    assert(expected != RULE_ASKS || ruling.asks.size == n_asks * sizeof(const CallRule *));
}

/* Tries each rule alone, since one that denies hides the others, and then three together. */
static void try_a_call(const CallRules *rules, const ModelRule *model) {
    const char *tool = PICK("write_file", "Write_file", "read", "reader");
    AUTO_BUFFER Buffer arguments = {0}, name = {0};
    ToolHint hint = TOOL_IS_READ_ONLY + choose(3);
    RuleEffect effects[N_RULES];

    memset(values, 0, sizeof values);
    n_values = 1;
    caller = PICK("ann", "a.n");
    write_any_way(&name, slice_of(tool));
    make_value(&arguments, values, 0);

    const RuledCall call = {&(Caller){.user = slice_of(caller)}, buffer_slice(&name), NULL,
                            buffer_slice(&arguments), .hint = hint};
    for (size_t i = 0; i < N_RULES; i++) {
        effects[i] = effect_of(&model[i], tool, hint);
        compare(&(CallRules){rules->all + i, 1}, effects + i, &call);
    }

    size_t first = choose(N_RULES - 2);
    compare(&(CallRules){rules->all + first, 3}, effects + first, &call);
}

static void fuzz(Slice input) {
    AUTO_BUFFER Buffer file = {0};
    CLEANUP(document_clear) Document d = {0};
    CLEANUP(pool_config_clear) PoolConfig pool = {0};
    ModelRule model[N_RULES];
    Report report = {0};

    choices_begin(input);
    buffer_printf(&file, "{\"mcpServers\":{\"s\":{\"command\":\"/bin/sh\",\"rules\":[");
    for (size_t i = 0; i < N_RULES; i++) {
        model[i] = make_rule(&file);
        buffer_printf(&file, i + 1 < N_RULES ? "," : "]}}}");
    }
    assert(document_parse(&d, "/pool.json", buffer_slice(&file), &report));
    pool_config_read(&d, &(PoolOptions){.name = "default"}, &pool);
    assert(report.n_errors == 0);
    for (size_t i = 0; i < N_CALLS; i++)
        try_a_call(&pool.servers->rules, model);
}
