#include "pool/core/access.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/strv.h"
#include "base/text.h"
#include "protocol/json/json-text.h"

#define TOOL_NAME_MAX 512

bool access_allows(const AccessConfig *access, const Caller *caller) {
    for (char **pattern = access->allow; pattern && *pattern; pattern++)
        if (user_fits(*pattern, caller->user, caller->claims))
            return true;
    return !access->only_allowed;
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

static bool any_fits(char *const *globs, const char *name, int flags) {
    for (; globs && *globs; globs++)
        if (fnmatch(*globs, name, FNM_NOESCAPE | flags) == 0)
            return true;
    return false;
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
