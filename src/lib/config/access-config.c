#include "lib/config/access-config.h"

#include <ctype.h>
#include <fnmatch.h>

#include "lib/auth/user.h"
#include "lib/base/strv.h"
#include "lib/config/settings.h"
#include "lib/json/json-text.h"

#define HEADERS_MAX 8

/* These control what code runs, where it comes from, or whom it trusts. Case-insensitive. */
static const char *const dangerous_variables[] = {
    "PATH",           "*_PATH",         "LD_*",         "DYLD_*",
    "GLIBC_*",        "MALLOC_*",       "LOCPATH",      "NLSPATH",
    "HOSTALIASES",    "RES_OPTIONS",    "HOME",         "*_HOME",
    "XDG_*",          "TMPDIR",         "ENV",          "BASH*",
    "SHELL*",         "ZDOTDIR",        "IFS",          "PS4",
    "CDPATH",         "PROMPT_COMMAND", "EDITOR",       "VISUAL",
    "*PAGER",         "BROWSER",        "*ASKPASS",     "*_OPTIONS",
    "*_OPTS",         "NODE_*",         "NPM_CONFIG_*", "YARN_*",
    "PNPM_*",         "COREPACK_*",     "DENO_*",       "BUN_*",
    "PYTHON*",        "PIP_*",          "PIPX_*",       "UV_*",
    "VIRTUAL_ENV",    "CONDA_*",        "PERL[0-9_L]*", "RUBY[LO]*",
    "GEM_*",          "BUNDLE_*",       "CLASSPATH",    "LUA_*",
    "PHPRC",          "PHP_INI_*",      "DOTNET_*",     "CORECLR_*",
    "GOFLAGS",        "GOPATH",         "GOROOT",       "GOTOOLCHAIN",
    "CARGO_*",        "RUSTC*",         "RUSTUP_*",     "GIT_SSH*",
    "GIT_CONFIG*",    "GIT_DIR",        "GIT_EDITOR",   "GIT_EXTERNAL_*",
    "GIT_PROXY_*",    "GIT_TEMPLATE_*", "DOCKER_HOST",  "DOCKER_CONFIG",
    "DOCKER_CONTEXT", "KUBECONFIG",     "*PROXY",       "SSL_*",
    "SSLKEYLOGFILE",  "OPENSSL_*",      "*_CA_BUNDLE",  "NOTIFY_SOCKET",
    "LISTEN_*",
};

/* These carry credentials for the relay or for a proxy in front of it, or a session id. */
static const char *const private_headers[] = {
    "Authorization", "Proxy-Authorization", "Cookie", "Mcp-Session-Id", "Last-Event-ID",
};

void access_read_allow(Document *d, const char *key, Slice value, void *field) {
    AccessConfig *access = field;

    access->only_allowed = !slice_is(value, "null");
    setting_one_or_list(d, key, value, user_pattern_check, &access->allow);
}

static void users_clear(AccessConfig *access) {
    while (access->n_users > 0) {
        UserRule *rule = &access->users[--access->n_users];

        free(rule->pattern);
        strv_clear(&rule->env);
        strv_clear(&rule->variant.argv);
        sandbox_config_clear(&rule->variant.sandbox);
        name_rules_clear(&rule->tools);
        name_rules_clear(&rule->prompts);
        name_rules_clear(&rule->resources);
    }
    free(TAKE_PTR(access->users));
}

static const Setting user_settings[] = {
    {"tools", name_rules_read, offsetof(UserRule, tools), .type = &type_name_rules,
     .help = "Narrows the server's `tools`. `null` says that not narrowing them is meant."},
    {"prompts", name_rules_read, offsetof(UserRule, prompts), .type = &type_name_rules,
     .help = "Narrows its `prompts`."},
    {"resources", name_rules_read, offsetof(UserRule, resources), .type = &type_name_rules,
     .help = "Narrows its `resources`."},
    {"env", setting_env, offsetof(UserRule, env), .type = &type_variables,
     .help = "Further variables for these users' processes."},
    {"args", .type = &type_list,
     .help =
         "Replaces the server's `args`. For an installed server it must name the same package."},
    {"sandbox", .type = &type_sandbox,
     .help = "Its `read`, `write` and `network` each replace the server's. That needs the scope "
             "`session` or `user`."},
    {0},
};

static const SettingType type_user = {"object", .tables = {user_settings},
                                      .title = "An entry in users"};
const SettingType type_users = {"object", .value = &type_user, .value_name = "PATTERN"};

void access_read_users(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members = members_of(d, key, value);
    AccessConfig *access = field;

    users_clear(access);
    for (ConfigMember m; members_next(&members, &m);) {
        UserRule *grown = reallocarray(access->users, access->n_users + 1, sizeof *grown);
        const char *mistake = user_pattern_check(m.key);

        if (!document_allocated(d, grown))
            return;
        access->users = grown;

        UserRule *rule = &grown[access->n_users++];
        *rule =
            (UserRule){.pattern = strdup(m.key), .names_tools = jtext_find(m.value, "tools").data};
        document_allocated(d, rule->pattern);
        if (mistake)
            document_error(d, m.place, "%s: \"%s\" %s", key, m.key, mistake);
        settings_read_strictly(d, user_settings, m.key, m.value, rule);
    }
}

static bool is_word(const char *name, char also) {
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != also)
            return false;
    return *name && strlen(name) <= 128;
}

static const char *header_fault(const char *header) {
    for (size_t i = 0; i < ELEMENTSOF(private_headers); i++)
        if (strcasecmp(header, private_headers[i]) == 0)
            return "carries the relay's own credentials, which no server may see";
    return is_word(header, '-')
               ? NULL
               : "must be a header's name of letters, digits and '-'; nginx drops others";
}

const char *access_variable_fault(const char *variable) {
    for (size_t i = 0; i < ELEMENTSOF(dangerous_variables); i++)
        if (fnmatch(dangerous_variables[i], variable, FNM_CASEFOLD) == 0)
            return "would let a caller change what code the server runs, or whom it trusts";
    return is_word(variable, '_') ? NULL : "must be a variable's name of letters, digits and '_'";
}

void access_read_header_env(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members = members_of(d, key, value);
    AccessConfig *access = field;

    strv_clear(&access->header_env);
    strv_clear(&access->header_variables);
    for (ConfigMember m; members_next(&members, &m);) {
        AUTO_FREE char *variable = document_text(d, key, m.value);
        const char *fault;

        if ((fault = header_fault(m.key)))
            document_error(d, m.place, "%s: \"%s\" %s", key, m.key, fault);
        else if (variable && (fault = access_variable_fault(variable)))
            document_error(d, m.value, "%s: \"%s\" %s", key, variable, fault);
        else if (strv_length(access->header_env) == HEADERS_MAX)
            document_error(d, m.place, "%s may have at most %d entries", key, HEADERS_MAX);
        else if (variable)
            document_allocated(d, strv_push(&access->header_variables, slice_of(variable)) == 0 &&
                                      strv_push(&access->header_env, slice_of(m.key)) == 0);
    }
}

void access_config_clear(AccessConfig *access) {
    strv_clear(&access->allow);
    strv_clear(&access->header_variables);
    strv_clear(&access->user_values);
    strv_clear(&access->injected_values);
    strv_clear(&access->header_env);
    name_rules_clear(&access->tools);
    name_rules_clear(&access->prompts);
    name_rules_clear(&access->resources);
    users_clear(access);
}

bool access_has_credentials(const AccessConfig *access) {
    for (size_t i = 0; i < access->n_users; i++)
        if (access->users[i].env)
            return true;
    return access->header_env || access_has_portal_credentials(access);
}

static bool has_same_env(const AccessConfig *access, const UserRule *rule) {
    for (size_t i = 0; i < access->n_users; i++)
        if (strcmp(access->users[i].pattern, rule->pattern) == 0)
            return strv_equal(access->users[i].env, rule->env);
    return false;
}

bool access_withdraws_credentials(const AccessConfig *old, const AccessConfig *new) {
    for (size_t i = 0; i < old->n_users; i++)
        if (old->users[i].env && !has_same_env(new, &old->users[i]))
            return true;
    return !strv_equal(old->header_env, new->header_env) ||
           !strv_equal(old->header_variables, new->header_variables);
}

bool access_restricts_beyond_tools(const AccessConfig *access) {
    for (size_t i = 0; i < access->n_users; i++)
        if (name_rules_restrict(&access->users[i].prompts) ||
            name_rules_restrict(&access->users[i].resources))
            return true;
    return name_rules_restrict(&access->prompts) || name_rules_restrict(&access->resources);
}
