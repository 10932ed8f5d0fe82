#include "lib/http/param-headers.h"

#include <ctype.h>
#include <errno.h>

#include "lib/base/strv.h"
#include "lib/http/stateless.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

#define RULES_MAX 1024
#define DEPTH_MAX 8
#define NAME_MAX_SIZE 256

typedef struct Rule {
    List node;
    Slice tool, header;
    Slice path[DEPTH_MAX];
    size_t depth;
    char storage[];
} Rule;

void param_rules_init(ParamRules *rules) {
    list_init(&rules->all);
    rules->count = 0;
}

static void rules_forget(ParamRules *rules, Slice tool) {
    LIST_FOREACH(Rule, rule, &rules->all, node)
        if (!tool.data || slice_equal(rule->tool, tool)) {
            list_remove(&rule->node);
            rules->count--;
            free(rule);
        }
}

void param_rules_clear(ParamRules *rules) {
    rules_forget(rules, SLICE_NONE);
}

/* The slices of `draft` are JSON strings, except `tool`. The rule gets unescaped copies. */
static void rules_add(ParamRules *rules, const Rule *draft) {
    size_t size = draft->tool.size + draft->header.size;

    for (size_t i = 0; i < draft->depth; i++)
        size += draft->path[i].size;

    Rule *rule = rules->count < RULES_MAX && size < 4 * KIB ? malloc(sizeof *rule + size) : NULL;
    if (!rule)
        return;

    char *at = rule->storage;
    *rule = *draft;
    rule->tool = slice_keep(&at, draft->tool);
    rule->header = slice_keep(&at, jtext_string_content(draft->header, at, draft->header.size));
    for (size_t i = 0; i < draft->depth; i++)
        rule->path[i] =
            slice_keep(&at, jtext_string_content(draft->path[i], at, draft->path[i].size));
    list_init(&rule->node);
    list_append(&rules->all, &rule->node);
    rules->count++;
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void learn_schema(ParamRules *rules, Rule *draft, Slice schema) {
    Slice properties = jtext_find(schema, "properties");

    draft->header = jtext_find(schema, "x-mcp-header");
    if (draft->depth > 0 && jtext_is_string(draft->header) && draft->header.size > 2)
        rules_add(rules, draft);
    if (draft->depth == DEPTH_MAX || !jtext_is_object(properties))
        return;

    for (Slice rest = jtext_inside(properties), key; (key = jtext_take_token(&rest)).data;) {
        draft->path[draft->depth++] = key;
        learn_schema(rules, draft, jtext_take_token(&rest));
        draft->depth--;
    }
}

static bool mentions_header(Slice text) {
    return text.size > 0 && memmem(text.data, text.size, "x-mcp-header", 12);
}

void param_rules_update(ParamRules *rules, Slice result) {
    if (rules->count == 0 && !mentions_header(result))
        return;

    Slice tools = jtext_find(result, "tools");
    Slice rest = jtext_is_array(tools) ? jtext_inside(tools) : SLICE_NONE;
    for (Slice tool; (tool = jtext_take_token(&rest)).data;) {
        char name[NAME_MAX_SIZE];
        Rule draft = {.tool = jtext_string_content(jtext_find(tool, "name"), name, sizeof name)};

        if (!draft.tool.data)
            continue;
        rules_forget(rules, draft.tool);
        if (mentions_header(tool))
            learn_schema(rules, &draft, jtext_find(tool, "inputSchema"));
    }
}

static bool is_same_name(Slice given, Slice header) {
    for (size_t i = 0; i < MIN(given.size, header.size); i++)
        if (given.data[i] != (header.data[i] == '-' ? '_' : toupper((unsigned char)header.data[i])))
            return false;
    return given.size == header.size;
}

/* By default nginx drops a header with any other character in its name. */
static bool always_arrives(Slice header) {
    for (size_t i = 0; i < header.size; i++)
        if (!isalnum((unsigned char)header.data[i]) && header.data[i] != '-')
            return false;
    return true;
}

/* Returns a description of the mismatch, or NULL. */
static const char *rule_check(const Rule *rule, const Message *call, Slice headers) {
    Slice value = message_get(call, FIELD_ARGUMENTS);
    bool ambiguous = call->found->ambiguous & JSON_BIT(FIELD_ARGUMENTS), seen = false;
    bool required =
        always_arrives(rule->header) || slice_starts_with(headers, SLICE(PARAM_HEADERS_COMPLETE));

    for (size_t i = 0; i < rule->depth; i++)
        value = jtext_find_only(value, rule->path[i], &ambiguous);
    if (ambiguous)
        return "stands for an argument that is given twice or in another letter case";

    for (Slice line, name; slice_split(&headers, '\n', &line);)
        if (slice_split(&line, ':', &name) && is_same_name(name, rule->header)) {
            if (!stateless_header_matches(line, value))
                return "is not the argument in the body";
            seen = true;
        }
    /* An argument of the wrong type has no header. Refusing it is left to the server. */
    required &=
        value.data && !slice_is(value, "null") && !jtext_is_object(value) && !jtext_is_array(value);
    return required && !seen ? "is missing" : NULL;
}

bool param_rules_check(const ParamRules *rules, const Message *call, Slice headers, Buffer *why) {
    Slice tool = message_get(call, FIELD_NAME);
    const char *mistake;

    if (slice_is(headers, PARAM_HEADERS_NOT_KNOWN))
        return true;
    LIST_FOREACH(Rule, rule, &rules->all, node)
        if (jtext_string_is(tool, rule->tool) && (mistake = rule_check(rule, call, headers))) {
            buffer_printf(why, "Header mismatch: Mcp-Param-%.*s %s", SLICE_ARGS(rule->header),
                          mistake);
            return false;
        }
    return true;
}

int param_rules_add_headers(const ParamRules *rules, const Message *call, char ***headers) {
    LIST_FOREACH(Rule, rule, &rules->all, node) {
        Slice value = message_get(call, FIELD_ARGUMENTS);
        AUTO_BUFFER Buffer name = {0};
        bool ambiguous = false;

        if (!jtext_string_is(message_get(call, FIELD_NAME), rule->tool) ||
            !header_name_is_valid(rule->header))
            continue;
        for (size_t i = 0; i < rule->depth; i++)
            value = jtext_find_only(value, rule->path[i], &ambiguous);
        buffer_printf(&name, "Mcp-Param-%.*s", SLICE_ARGS(rule->header));
        if (name.failed || stateless_add_header(headers, buffer_slice(&name), value) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool has_primitive_type(Slice schema) {
    Slice type = jtext_find(schema, "type");
    size_t n = 0;

    /* A list is how a parameter that may be null is written. */
    for (Slice rest = jtext_is_array(type) ? jtext_items(type) : type, name;
         (name = jtext_take_token(&rest)).data;)
        if (jtext_string_is(name, SLICE("string")) || jtext_string_is(name, SLICE("integer")) ||
            jtext_string_is(name, SLICE("boolean")))
            n++;
        else if (!jtext_string_is(name, SLICE("null")))
            return false;
    return n > 0;
}

static const char *fault_of_annotation(Slice schema, char ***seen) {
    AUTO_FREE char *header = jtext_string_dup(jtext_find(schema, "x-mcp-header"));

    if (!header || !header_name_is_valid(slice_of(header)))
        return "is no header's name";
    if (!has_primitive_type(schema))
        return "is on a parameter that is no string, integer or boolean";
    for (char *c = header; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (strv_length(*seen) == RULES_MAX || strv_contains(*seen, header))
        return "is given twice";
    strv_push(seen, slice_of(header));
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static const char *fault_of_schema(Slice schema, size_t depth, char ***seen) {
    static const char misplaced[] = "is not on a parameter that \"properties\" alone lead to";
    const char *fault = NULL;

    for (Slice rest = jtext_is_object(schema) ? jtext_inside(schema) : SLICE_NONE, key;
         !fault && (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if (jtext_string_is(key, SLICE("x-mcp-header")))
            fault = depth == 0 ? misplaced : fault_of_annotation(schema, seen);
        else if (jtext_string_is(key, SLICE("properties")) && jtext_is_object(value) &&
                 depth < DEPTH_MAX)
            for (Slice members = jtext_inside(value); !fault && jtext_take_token(&members).data;)
                fault = fault_of_schema(jtext_take_token(&members), depth + 1, seen);
        else if (!jtext_is_string(value) && mentions_header(value))
            fault = misplaced;
    }
    return fault;
}

const char *param_headers_fault_of_tool(Slice tool) {
    AUTO_STRV char **seen = NULL;

    return mentions_header(tool) ? fault_of_schema(jtext_find(tool, "inputSchema"), 0, &seen)
                                 : NULL;
}
