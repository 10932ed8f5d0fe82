#include "lib/config/policy-check.h"

#include <fnmatch.h>

#include "lib/auth/user.h"
#include "lib/base/strv.h"
#include "lib/config/spelling.h"
#include "lib/json/json-text.h"

static bool is_glob(const char *pattern) {
    return strpbrk(pattern, "*?[");
}

static bool has_prefix(const char *pattern, const char *prefix) {
    return slice_starts_with(slice_of(pattern), slice_of(prefix));
}

static bool is_claim(const char *pattern) {
    return has_prefix(pattern, CLAIM_GROUP) || has_prefix(pattern, CLAIM_SCOPE);
}

/* Returns true if everyone who matches `narrow` evidently matches `wide` too. */
static bool covers(const char *wide, const char *narrow) {
    return strcmp(wide, "*") == 0 ||
           (is_claim(wide) == is_claim(narrow) && !strpbrk(wide, "?[") &&
            fnmatch(wide, narrow, FNM_NOESCAPE) == 0 && !strchr(wide, ':') == !strchr(narrow, ':'));
}

/* Any user may be in a group, so a claim pattern may overlap with anything. */
static bool may_overlap(const char *a, const char *b) {
    return covers(a, b) || covers(b, a) || is_claim(a) || is_claim(b);
}

static bool may_be_allowed(const AccessConfig *access, const char *pattern) {
    for (char **allowed = access->allow; allowed && *allowed; allowed++)
        if (may_overlap(*allowed, pattern) || is_glob(pattern) ||
            user_matches(*allowed, slice_of(pattern), SLICE_NONE))
            return true;
    return !access->only_allowed;
}

static void check_user_rule(Document *d, Slice place, const AccessConfig *access,
                            const UserRule *rule) {
    for (const UserRule *earlier = access->users; earlier < rule; earlier++)
        if (covers(earlier->pattern, rule->pattern)) {
            document_warning(d, place,
                             "users: \"%s\" can never apply, since \"%s\" stands before it and "
                             "only the first that fits counts",
                             rule->pattern, earlier->pattern);
            return;
        }
    if (!may_be_allowed(access, rule->pattern))
        document_warning(d, place,
                         "users: \"%s\" can never apply, since allow does not let that user in",
                         rule->pattern);

    /* Warn only if the entry has env: an empty entry can only be meant to lift the limit. */
    for (const UserRule *later = rule + 1;
         rule->env && !rule->names_tools && later < access->users + access->n_users; later++)
        if (name_rules_restrict(&later->tools) && may_overlap(rule->pattern, later->pattern)) {
            document_warning(
                d, place,
                "users: \"%s\" lifts the limit on tools in \"%s\", since only the first entry that "
                "fits counts; repeat its tools there, or write \"tools\": null if that is meant",
                rule->pattern, later->pattern);
            return;
        }
}

static void check_tool_rules(Document *d, Slice place, const NameRules *rules,
                             const NameRules *above) {
    for (char **allowed = rules->allow; allowed && *allowed; allowed++)
        for (char **denied = above->deny; denied && *denied; denied++)
            if (!is_glob(*allowed) && fnmatch(*denied, *allowed, FNM_NOESCAPE | FNM_CASEFOLD) == 0)
                document_warning(d, place,
                                 "tools: allowing \"%s\" has no effect, since \"%s\" denies it",
                                 *allowed, *denied);
}

static void check_against_defaults(Document *d, Slice tools, Slice defaults, const NameRules *own) {
    Slice deny = jtext_find(jtext_find(defaults, "tools"), "deny");
    Slice rest = jtext_is_array(deny) ? jtext_inside(deny) : deny;
    char storage[128];

    /* With an allow list or null, the author has not overlooked the denies in `defaults`. */
    for (Slice item;
         jtext_is_object(tools) && !own->only_allowed && (item = jtext_take_token(&rest)).data;) {
        AUTO_FREE char *glob = slice_dup(jtext_string_content(item, storage, sizeof storage));

        if (glob && !strv_contains(own->deny, glob))
            document_warning(
                d, tools, "tools replaces that of defaults, and so lifts its deny of \"%s\"", glob);
    }
}

void policy_check_rules(Document *d, const ConfigMember *entry, Slice defaults,
                        const AccessConfig *access) {
    Slice users = jtext_find(entry->value, "users");
    Slice place = users.data ? users : entry->place;

    if (d->report->n_errors > 0)
        return;
    check_tool_rules(d, entry->place, &access->tools, &access->tools);
    check_against_defaults(d, jtext_find(entry->value, "tools"), defaults, &access->tools);
    for (size_t i = 0; i < access->n_users; i++) {
        const UserRule *rule = &access->users[i];

        check_user_rule(d, place, access, rule);
        check_tool_rules(d, place, &rule->tools, &rule->tools);
        check_tool_rules(d, place, &rule->tools, &access->tools);
    }
}

static bool has_token(const Tokens *tokens, const char *pattern, NearMiss *miss) {
    for (size_t i = 0; i < tokens->count; i++)
        if (user_matches(pattern, slice_of(tokens->all[i].user), SLICE_NONE))
            return true;
    for (size_t i = 0; i < tokens->count; i++)
        near_miss_offer(miss, pattern, tokens->all[i].user);
    return false;
}

/* Returns why no caller can match the pattern, or NULL. */
static const char *why_nobody(const char *pattern, const AuthConfig *auth, const Tokens *file,
                              NearMiss *miss) {
    if (strcmp(pattern, "*") == 0)
        return NULL;
    if (auth->mode != AUTH_REQUIRED)
        return user_matches(pattern, SLICE(USER_ANONYMOUS), SLICE_NONE)
                   ? NULL
                   : "there is no login (auth)";
    if (has_prefix(pattern, CLAIM_GROUP))
        return auth->has_portal || (auth->oauth.issuer && auth->oauth.groups_claim)
                   ? NULL
                   : "no login has groups (auth.oauth)";
    if (has_prefix(pattern, CLAIM_SCOPE))
        return auth->oauth.issuer ? NULL : "no login has scopes (auth.oauth)";
    for (char **link = auth->links; link && *link; link += 2) {
        if (strcmp(pattern, link[0]) == 0)
            return "that login goes by another name (auth.links)";
        if (user_matches(pattern, slice_of(link[1]), SLICE_NONE))
            return NULL;
    }
    if (has_prefix(pattern, USER_OAUTH))
        return auth->oauth.issuer ? NULL : "OAuth is off (auth.oauth)";
    if (has_prefix(pattern, USER_OIDC))
        return auth->has_oidc ? NULL : "there is no provider (auth.portal.oidc)";
    if (has_prefix(pattern, USER_NGINX))
        return auth->nginx_user ? NULL : "nginx's login is off (auth.nginxUser)";
    /* The portal's users are added and removed without a reload. */
    return auth->has_portal || has_token(&auth->tokens, pattern, miss) ||
                   has_token(file, pattern, miss)
               ? NULL
               : "no such user has a token";
}

static void check_user_pattern(Document *d, const char *key, const char *pattern,
                               const AuthConfig *auth, const Tokens *file) {
    NearMiss miss = {0};
    const char *why = why_nobody(pattern, auth, file, &miss);

    if (why && miss.name)
        document_warning(d, SLICE_NONE, "%s: \"%s\" fits nobody: %s; did you mean \"%s\"?", key,
                         pattern, why, miss.name);
    else if (why)
        document_warning(d, SLICE_NONE, "%s: \"%s\" fits nobody: %s", key, pattern, why);
}

void policy_check_users(Document *d, const AccessConfig *access, const AuthConfig *auth,
                        const Tokens *file) {
    for (char **pattern = access->allow; pattern && *pattern; pattern++)
        check_user_pattern(d, "allow", *pattern, auth, file);
    for (size_t i = 0; i < access->n_users; i++)
        check_user_pattern(d, "users", access->users[i].pattern, auth, file);
}

void policy_check_rule_users(Document *d, const CallRules *rules, const AuthConfig *auth,
                             const Tokens *file) {
    for (const CallRule *rule = rules->all; rule < rules->all + rules->count; rule++) {
        char **lists[] = {rule->users, rule->except, auth->has_portal ? rule->approvers : NULL};

        for (size_t i = 0; i < ELEMENTSOF(lists); i++)
            for (char **pattern = lists[i]; pattern && *pattern; pattern++)
                check_user_pattern(d, rule->name, *pattern, auth, file);
    }
}

static void check_glob(Buffer *lines, const char *key, const char *glob, json_object *names,
                       bool whole) {
    int flags = FNM_NOESCAPE | (strcmp(key, "deny") == 0 ? FNM_CASEFOLD : 0);
    NearMiss miss = {0};

    JTREE_FOREACH(name, names) {
        if (fnmatch(glob, json_object_get_string(name), flags) == 0)
            return;
        near_miss_offer(&miss, glob, json_object_get_string(name));
    }
    if (miss.name)
        buffer_printf(lines, "tools: \"%s\" in %s fits no tool; did you mean \"%s\"?\n", glob, key,
                      miss.name);
    else if (whole)
        buffer_printf(lines, "tools: \"%s\" in %s fits no tool\n", glob, key);
}

static void check_globs(Buffer *lines, const NameRules *rules, json_object *names, bool whole) {
    for (char **glob = rules->allow; glob && *glob; glob++)
        check_glob(lines, "allow", *glob, names, whole);
    for (char **glob = rules->deny; glob && *glob; glob++)
        check_glob(lines, "deny", *glob, names, whole);
}

void policy_check_tools(Buffer *lines, const AccessConfig *access, json_object *names, bool whole) {
    check_globs(lines, &access->tools, names, whole);
    for (size_t i = 0; i < access->n_users; i++)
        check_globs(lines, &access->users[i].tools, names, whole);
}
