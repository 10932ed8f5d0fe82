/* A server's `rules`: which tool calls are denied or need approval, by their arguments. */
#pragma once

#include "lib/base/regex.h"
#include "lib/config/settings.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/tool-hints.h"

typedef enum TestKind {
    TEST_IS,
    TEST_IN,
    TEST_GLOB,
    TEST_MATCHES,
    TEST_UNDER,
    TEST_MIN,
    TEST_MAX,
    TEST_KINDS,
} TestKind;

extern const char *const test_names[TEST_KINDS];

/* One value of a test. A list gives several of one kind, any of which will do. */
typedef struct ArgumentTest {
    TestKind kind;
    bool is_string, has_caller;
    char *text;   /* a string's content, with CALLER_MARK; or else JSON. A glob is a regex here */
    Regex *regex; /* unless it has the caller in it */
} ArgumentTest;

/* A member of `unless`. */
typedef struct ArgumentCheck {
    char *path;
    bool is_optional;
    ArgumentTest *tests;
    size_t n_tests;
} ArgumentCheck;

/* From the weakest to the strongest. */
typedef enum RuleEffect { RULE_PASSES, RULE_ASKS, RULE_DENIES } RuleEffect;

typedef struct CallRule {
    char name[32]; /* such as "rules[0]" or "defaults.rules[2]" */
    json_object *written;
    bool is_default;
    char **tools, **users, **except;
    ToolHint hint; /* the least that it applies to; TOOL_IS_UNKNOWN for any */
    ArgumentCheck *checks;
    size_t n_checks;
    RuleEffect effect;
    char *reason; /* with CALLER_MARK */
    char **approvers;
} CallRule;

typedef struct CallRules {
    CallRule *all;
    size_t count;
    bool has_asks, has_hints;
} CallRules;

/* A SettingRead callback. `field` is a CallRules. It adds to those from `defaults`. */
void call_rules_read(Document *d, const char *key, Slice value, void *field);
void call_rules_clear(CallRules *rules);

/* Appends the text with the caller's name for each CALLER_MARK; with `is_regex`, as a literal. */
void rule_text_write(Buffer *out, const char *text, Slice caller, bool is_regex);

extern const SettingType type_rules;
