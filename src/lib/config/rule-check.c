#include "lib/config/rule-check.h"

#include "lib/base/strv.h"
#include "lib/config/ruling.h"
#include "lib/config/spelling.h"
#include "lib/json/json-text.h"

static bool is_for(const CallRule *rule, const ServerConfig *server, Slice tool) {
    Slice name = jtext_find(tool, "name");
    const Rename *rename = renames_find(&server->renames, name);
    NameForms forms;

    return ruled_name_read(name, &forms) &&
           rule_is_for_tool(rule, &forms, rename ? rename->name : NULL, tool_hint_of(tool));
}

static void finish_line(Buffer *lines, const char *written, char *const *candidates) {
    NearMiss miss = {0};

    for (char *const *name = candidates; name && *name; name++)
        near_miss_offer(&miss, written, *name);
    if (miss.name)
        buffer_printf(lines, "; did you mean \"%s\"?", miss.name);
    buffer_append_char(lines, '\n');
}

static void add_name(char ***names, Slice string) {
    AUTO_FREE char *name = jtext_string_dup(string);

    if (name && !strchr(name, '\n'))
        strv_push(names, slice_of(name));
}

static void check_glob(Buffer *lines, const CallRule *rule, char *glob, const ServerConfig *server,
                       Slice tools) {
    const CallRule alone = {.tools = (char *[]){glob, NULL}};
    AUTO_STRV char **names = NULL;

    for (Slice rest = jtext_items(tools), tool; (tool = jtext_take_token(&rest)).data;) {
        if (is_for(&alone, server, tool))
            return;
        add_name(&names, jtext_find(tool, "name"));
    }
    buffer_printf(lines, "%s: \"%s\" fits no tool", rule->name, glob);
    finish_line(lines, glob, names);
}

/*
 * Follows the path through `*schema`. Returns the part that it rules out, and adds what it has
 * there instead; or else NULL.
 */
static char *find_unknown_part(Slice *schema, Slice path, char ***known) {
    for (Slice part; path.size > 0;) {
        slice_split(&path, '.', &part);

        AUTO_FREE char *key = slice_dup(part);
        Slice type = jtext_find(*schema, "type"), properties = jtext_find(*schema, "properties"),
              others = jtext_find(*schema, "additionalProperties");
        bool is_item = slice_is(part, "*");
        if (!key || (jtext_is_string(type) &&
                     !jtext_string_is(type, is_item ? SLICE("array") : SLICE("object"))))
            return TAKE_PTR(key);
        *schema = is_item ? jtext_find(*schema, "items") : jtext_find(properties, key);
        if (schema->data)
            continue;
        /* References, alternatives and open objects may hold anything. */
        if (is_item || !jtext_is_object(properties) || jtext_is_object(others) ||
            slice_is(others, "true"))
            return NULL;
        for (Slice rest = jtext_inside(properties), name; (name = jtext_take_token(&rest)).data;
             jtext_take_token(&rest))
            add_name(known, name);
        return TAKE_PTR(key);
    }
    return NULL;
}

static bool has_argument(Slice tool, const ArgumentCheck *check) {
    AUTO_STRV char **known = NULL;
    Slice schema = jtext_find(tool, "inputSchema");
    AUTO_FREE char *part = find_unknown_part(&schema, slice_of(check->path), &known);

    return !part;
}

/* A missing argument that is optional does no harm if it is one of several ways to say a thing. */
static bool is_alternative(const CallRule *rule, const ArgumentCheck *check,
                           const ServerConfig *server, Slice tools, Slice tool) {
    Slice properties = jtext_find(jtext_find(tool, "inputSchema"), "properties");
    bool is_checked = jtext_is_object(properties) && jtext_is_empty(properties), is_real = false;

    for (size_t i = 0; i < rule->n_checks; i++)
        is_checked |= has_argument(tool, &rule->checks[i]);
    for (Slice rest = jtext_items(tools), other;
         !is_real && (other = jtext_take_token(&rest)).data;)
        is_real = is_for(rule, server, other) && has_argument(other, check);
    return is_checked && is_real;
}

static bool can_be_of_type(const ArgumentCheck *check, Slice type) {
    bool is_string = jtext_string_is(type, SLICE("string"));

    for (size_t i = 0; i < check->n_tests; i++)
        if (check->tests[i].is_string == is_string)
            return !jtext_array_has(JSON_LITERAL(["array","object"]), jtext_inside(type));
    return false;
}

static void check_argument(Buffer *lines, const CallRule *rule, const ArgumentCheck *check,
                           const ServerConfig *server, Slice tools) {
    for (Slice rest = jtext_items(tools), tool; (tool = jtext_take_token(&rest)).data;) {
        Slice schema = jtext_find(tool, "inputSchema"), name = jtext_find(tool, "name");
        AUTO_STRV char **known = NULL;

        if (!is_for(rule, server, tool))
            continue;

        AUTO_FREE char *part = find_unknown_part(&schema, slice_of(check->path), &known);
        Slice type = jtext_find(schema, "type");
        if (!part && jtext_is_string(type) && !can_be_of_type(check, type))
            buffer_printf(lines,
                          "%s: \"%s\" of the tool %.*s is of the type %.*s, which fails its "
                          "test%s\n",
                          rule->name, check->path, SLICE_ARGS(name), SLICE_ARGS(type),
                          jtext_string_is(type, SLICE("array")) ? "; add \".*\" for its items"
                                                                : "");
        if (!part || (check->is_optional && is_alternative(rule, check, server, tools, tool)))
            continue;
        buffer_printf(lines, "%s: the tool %.*s has no argument \"%s\", so %s", rule->name,
                      SLICE_ARGS(name), check->path,
                      check->is_optional ? "nothing is checked" : "every call fails the test");
        finish_line(lines, part, known);
    }
}

void rules_check_tools(Buffer *lines, const ServerConfig *server, Slice tools) {
    for (size_t i = 0; i < server->rules.count; i++) {
        const CallRule *rule = &server->rules.all[i];

        /* One in `defaults` may be meant for the tools of another server. */
        for (char **glob = rule->is_default ? NULL : rule->tools; glob && *glob; glob++)
            check_glob(lines, rule, *glob, server, tools);
        for (size_t k = 0; k < rule->n_checks; k++)
            if (!rule->is_default || !rule->checks[k].is_optional)
                check_argument(lines, rule, &rule->checks[k], server, tools);
    }
}
