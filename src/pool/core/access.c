#include "pool/core/access.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/strv.h"
#include "base/text.h"
#include "protocol/json/json-text.h"

#define TOOL_NAME_MAX 512

static const char *allowed_by(const AccessConfig *access, const Caller *caller) {
    for (char **pattern = access->allow; pattern && *pattern; pattern++)
        if (user_fits(*pattern, caller->user, caller->claims))
            return *pattern;
    return NULL;
}

bool access_allows(const AccessConfig *access, const Caller *caller) {
    return !access->only_allowed || allowed_by(access, caller);
}

void access_write_scopes(Buffer *out, const AccessConfig *access) {
    for (char **pattern = access->allow; pattern && *pattern; pattern++) {
        Slice scope = slice_of(*pattern);

        if (slice_eat(&scope, SLICE(CLAIM_SCOPE)) && !strpbrk(scope.data, "*?["))
            buffer_printf(out, "%s%s", out->size > 0 ? " " : "", scope.data);
    }
}

static const UserRule *rule_for(const AccessConfig *access, const Caller *caller) {
    for (size_t i = 0; i < access->n_users; i++)
        if (user_fits(access->users[i].pattern, caller->user, caller->claims))
            return &access->users[i];
    return NULL;
}

static const char *any_fits(char *const *globs, const char *name, int flags) {
    for (; globs && *globs; globs++)
        if (fnmatch(*globs, name, FNM_NOESCAPE | flags) == 0)
            return *globs;
    return NULL;
}

/* As it is, and as a careless server might take it: with no spaces at its ends, and in any case. */
typedef struct ToolName {
    char exact[TOOL_NAME_MAX + 1], loose[TOOL_NAME_MAX + 1];
} ToolName;

static bool tool_name_read(Slice value, ToolName *name) {
    Slice text = json_string_content(value, name->exact, TOOL_NAME_MAX);
    char *end = name->exact;

    /* U+FFFD is what half a surrogate pair has become, which each parser takes in its own way. */
    if (!text.data || !text_is_printable(text) || memmem(text.data, text.size, "\xef\xbf\xbd", 3))
        return false;
    text = slice_keep(&end, text);
    *end = '\0';
    name->loose[text_fold(text, name->loose)] = '\0';
    return true;
}

static bool rules_allow(const ToolRules *rules, const ToolName *name) {
    return (!rules->only_allowed || any_fits(rules->allow, name->exact, 0)) &&
           !any_fits(rules->deny, name->exact, FNM_CASEFOLD) &&
           !any_fits(rules->deny, name->loose, FNM_CASEFOLD);
}

static bool restricts(const AccessConfig *access, const UserRule *rule) {
    return tool_rules_restrict(&access->tools) || (rule && tool_rules_restrict(&rule->tools));
}

static bool allows_tool(const AccessConfig *access, const UserRule *rule, Slice value) {
    ToolName name;

    return tool_name_read(value, &name) && rules_allow(&access->tools, &name) &&
           (!rule || rules_allow(&rule->tools, &name));
}

bool access_allows_request(const AccessConfig *access, const Caller *caller,
                           const Message *request) {
    if (request->method != METHOD_TOOL_CALL)
        return true;

    const UserRule *rule = rule_for(access, caller);
    return !restricts(access, rule) || allows_tool(access, rule, message_get(request, FIELD_NAME));
}

static void write_allowed(Buffer *out, const AccessConfig *access, const UserRule *rule,
                          Slice tools) {
    Slice rest = json_is_array(tools) ? json_inside(tools) : SLICE_NONE;
    bool first = true;

    buffer_append_char(out, '[');
    for (Slice tool; (tool = json_take_token(&rest)).data;) {
        bool ambiguous = false;

        if (!allows_tool(access, rule, json_find_only(tool, SLICE("name"), &ambiguous)) ||
            ambiguous)
            continue;
        buffer_append(out, first ? SLICE("") : SLICE(","));
        buffer_append(out, tool);
        first = false;
    }
    buffer_append_char(out, ']');
}

void access_filter_tools(const AccessConfig *access, const Caller *caller, Splice *s) {
    const UserRule *rule = rule_for(access, caller);
    bool ambiguous = false;

    if (!restricts(access, rule))
        return;

    Slice tools = json_find_only(message_get(s->message, FIELD_RESULT), SLICE("tools"), &ambiguous);
    if (tools.data)
        write_allowed(splice_replace(s, tools), access, rule, tools);
    /* The client might read the list that we have not. */
    s->text.failed |= ambiguous;
}

static bool rules_equal(const ToolRules *a, const ToolRules *b) {
    return a->only_allowed == b->only_allowed && strv_equal(a->allow, b->allow) &&
           strv_equal(a->deny, b->deny);
}

bool access_gives_same_tools(const AccessConfig *a, const AccessConfig *b, const Caller *caller) {
    const UserRule none = {0}, *first = rule_for(a, caller) ?: &none,
                   *second = rule_for(b, caller) ?: &none;

    return rules_equal(&a->tools, &b->tools) && rules_equal(&first->tools, &second->tools);
}

void access_explain_server(const AccessConfig *access, const Caller *caller, json_object *out) {
    const char *pattern = allowed_by(access, caller);
    const UserRule *rule = rule_for(access, caller);
    AUTO_BUFFER Buffer text = {0};

    if (pattern)
        buffer_printf(&text, "allow has \"%s\"", pattern);
    else
        buffer_printf(&text, "%s",
                      access->only_allowed ? "nothing in allow fits" : "there is no allow");
    json_put_bool(out, "allowed", access_allows(access, caller));
    json_put_text(out, "rule", buffer_slice(&text));
    if (rule)
        json_put_text(out, "usersEntry", slice_of(rule->pattern));
}

/* Replaces the text if these rules say anything of the tool. `where` is the path to them. */
static bool explain_rules(Buffer *text, const char *where, const ToolRules *rules,
                          const ToolName *name) {
    const char *allow = any_fits(rules->allow, name->exact, 0);
    const char *deny = any_fits(rules->deny, name->exact, FNM_CASEFOLD)
                           ?: any_fits(rules->deny, name->loose, FNM_CASEFOLD);

    if (deny || rules->only_allowed)
        buffer_reset(text);
    if (deny || allow)
        buffer_printf(text, "%stools.%s has \"%s\"", where, deny ? "deny" : "allow", deny ?: allow);
    else if (rules->only_allowed)
        buffer_printf(text, "nothing in %stools.allow fits", where);
    return rules_allow(rules, name);
}

void access_explain_tool(const AccessConfig *access, const Caller *caller, const char *tool,
                         json_object *out) {
    const UserRule *rule = rule_for(access, caller);
    AUTO_BUFFER Buffer value = {0}, where = {0}, text = {0};
    ToolName name;

    json_write_string(&value, tool);
    buffer_printf(&text, "nothing limits it");
    if (rule)
        buffer_printf(&where, "users.\"%s\".", rule->pattern);
    if (tool_name_read(buffer_slice(&value), &name) &&
        explain_rules(&text, "", &access->tools, &name) && rule)
        explain_rules(&text, buffer_string(&where), &rule->tools, &name);
    json_put_text(out, "name", slice_of(tool));
    json_put_bool(out, "allowed",
                  !restricts(access, rule) || allows_tool(access, rule, buffer_slice(&value)));
    json_put_text(out, "rule", buffer_slice(&text));
}

void access_keep_private(const AccessConfig *access, Splice *s) {
    if (access->only_allowed || access->n_users > 0 || access->header_env)
        splice_add(s, message_replace(s->message, FIELD_RESULT_CACHE_SCOPE, SLICE("\"private\"")));
}

static int add_header(char ***env, Slice headers, const char *header, const char *variable) {
    AUTO_BUFFER Buffer assignment = {0};

    for (Slice line, name; slice_split(&headers, '\n', &line);)
        if (slice_split(&line, ':', &name) && slice_is(name, header)) {
            buffer_printf(&assignment, "%s=%.*s", variable, SLICE_ARGS(line));
            return assignment.failed ? -ENOMEM : strv_env_put(env, assignment.data);
        }
    return -ENOKEY;
}

int access_credentials(const AccessConfig *access, const Caller *caller, Credentials *c) {
    const UserRule *rule = rule_for(access, caller);
    int r = rule && rule->env ? strv_extend(&c->env, rule->env) : 0;

    for (size_t i = 0; r == 0 && access->header_env && access->header_env[i]; i++)
        r = add_header(&c->env, caller->headers, access->header_env[i],
                       access->header_variables[i]);
    for (char **assignment = c->env; assignment && *assignment; assignment++)
        c->digest = digest_of_list((Slice[]){digest_slice(&c->digest), slice_of(*assignment)}, 2);
    return r;
}

void credentials_clear(Credentials *credentials) {
    strv_clear(&credentials->env);
}
