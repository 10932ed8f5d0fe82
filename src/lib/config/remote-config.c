#include "lib/config/remote-config.h"

#include <fnmatch.h>

#include "lib/auth/user.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/dialect.h"
#include "lib/config/expand.h"
#include "lib/config/hub-config.h"
#include "lib/config/settings.h"
#include "lib/contract/connect.h"
#include "lib/contract/keeper.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

/* The first bytes of CONNECT_MARK and of KEEPER_MARK_USER. */
#define MARKS "\xfe\xff"

typedef struct RemoteEntry {
    Document *document;
    ServerConfig *server;
    Buffer headers;
    char **secrets;
    bool has_fixed_credentials;
} RemoteEntry;

static void remote_clear(RemoteEntry *r) {
    buffer_clear(&r->headers);
    strv_clear(&r->secrets);
    strv_clear(&r->document->callers_variables);
}

const Setting remote_settings[] = {
    {"url", .type = &type_string, .heading = "A remote server", .see = "remote.md",
     .help = "A remote server, in place of a `command`. Its transport is found by trying."},
    {"serverUrl", .type = &type_string, .alias_of = "url"},
    {"httpUrl", .type = &type_string, .alias_of = "url"},
    {"headers", .type = &type_variables,
     .help = "Sent with each request, except those that the transport sets. A `${VAR}` that "
             "`headerEnv` or a user's `env` sets is the caller's own, and takes no default."},
    {"http_headers", .type = &type_variables, .alias_of = "headers"},
    {"env_http_headers", .type = &type_variables,
     .help = "Headers, each with the name of the variable that holds it."},
    {"bearer_token_env_var", .type = &type_string,
     .help = "The name of the variable that holds a bearer token."},
    {0},
};

bool remote_config_has_key(const ConfigMember *member) {
    return settings_have(remote_settings, member->key) || dialect_is_entry_key(member);
}

static void put_variable(RemoteEntry *r, const char *name, const char *value) {
    AUTO_BUFFER Buffer assignment = {0};

    buffer_printf(&assignment, "%s=%s", name, value);
    document_allocated(r->document,
                       !assignment.failed && strv_env_put(&r->server->env, assignment.data) == 0);
}

static bool has_key_in_query(const char *url) {
    static const char *const globs[] = {"*\\?*key=*",      "*\\?*token=*", "*\\?*secret=*",
                                        "*\\?*password=*", "*\\?*auth=*",  "*\\?*code=*",
                                        "*\\?*sig=*"};

    for (size_t i = 0; i < ELEMENTSOF(globs); i++)
        if (fnmatch(globs[i], url, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* A variable for the host, or for the whole URL, does not suggest a secret. */
static bool has_variable_after_host(Slice written) {
    AUTO_FREE char *text = jtext_string_dup(written);

    return text &&
           (fnmatch("*://*[/?]*${*", text, 0) == 0 || fnmatch("${*}*[/?]*${*", text, 0) == 0);
}

static void read_url(RemoteEntry *r, Slice value) {
    Document *d = r->document;
    AUTO_FREE char *expanded = expand_value(d, "url", value);
    AUTO_FREE char *url = expanded ? slice_dup(slice_trim(slice_of(expanded))) : NULL;
    const char *fault = url ? url_fault_for_request(url) : NULL;
    AUTO_BUFFER Buffer origin = {0};

    if (url && strstr(url, CONNECT_MARK))
        fault = "cannot hold a variable of the caller's own; only headers can";
    if (fault)
        document_error(d, value, "url %s", fault);
    if (!url || fault)
        return;
    put_variable(r, CONNECT_URL, url);
    url_write_origin(&origin, slice_of(url));
    r->has_fixed_credentials = url_find_userinfo(url).size > 0 || has_key_in_query(url) ||
                               connect_url_looks_keyed(url) || has_variable_after_host(value);
    document_allocated(d, (r->server->origin = buffer_take(&origin)) &&
                              connect_list_url_secrets(url, &r->secrets) == 0);
}

static void add_callers_variable(RemoteEntry *r, Slice place, const char *assignment) {
    Slice name = {assignment, strcspn(assignment, "=")};

    if (slice_starts_with(name, SLICE(CONNECT_PREFIX)))
        document_error(r->document, place, "the variables " CONNECT_PREFIX "* are the relay's own");
    document_allocated(r->document, strv_push(&r->document->callers_variables, name) == 0);
}

static void note_callers_variables(RemoteEntry *r, Slice place) {
    const AccessConfig *access = &r->server->access;

    for (char **name = access->header_variables; name && *name; name++)
        add_callers_variable(r, place, *name);
    for (size_t i = 0; i < access->n_users; i++)
        for (char **assignment = access->users[i].env; assignment && *assignment; assignment++)
            add_callers_variable(r, place, *assignment);
}

/*
 * Returns true if the pattern has variables and all of them are per-caller. A variable that is also
 * in `env` is not, since a caller with no value gets that one.
 */
static bool is_callers_own(const RemoteEntry *r, const char *pattern) {
    for (const char *name = pattern; (name = strstr(name, "${"));) {
        name += strncmp(name, "${env:", 6) == 0 ? 6 : 2;

        AUTO_FREE char *variable = strndup(name, strcspn(name, "}"));
        bool is_own =
            variable && (slice_starts_with(slice_of(variable), SLICE(USER_VALUE_PREFIX)) ||
                         strv_contains(r->document->callers_variables, variable));
        if (!is_own || strv_env_get(r->server->env, slice_of(variable)))
            return false;
    }
    return strstr(pattern, "${");
}

static bool is_fit_for_header(const char *value) {
    for (size_t size; *value; value += size + (value[size] != '\0'))
        if (!text_is_printable((Slice){value, size = strcspn(value, MARKS)}))
            return false;
    return true;
}

/* Puts `before` and `after` around the written value, and then expands it. */
static void read_header(RemoteEntry *r, const char *name, Slice written, const char *before,
                        const char *after) {
    Document *d = r->document;
    AUTO_FREE char *text = document_text(d, "a header", written);
    AUTO_BUFFER Buffer pattern = {0};

    if (!text || connect_sets_header(slice_of(name)))
        return;
    if (!header_name_is_valid(slice_of(name))) {
        document_error(
            d, written,
            "headers: a name must be of letters, digits and '-', with no space or colon");
        return;
    }
    buffer_printf(&pattern, "%s%s%s", before, text, after);

    AUTO_FREE char *expanded = expand_variables(d, name, written, buffer_string(&pattern));
    AUTO_FREE char *value = expanded ? slice_dup(slice_trim(slice_of(expanded))) : NULL;
    if (!value)
        return;
    if (!is_fit_for_header(value))
        document_error(d, written, "%s has a line end or another control character in it", name);
    r->has_fixed_credentials |= !is_callers_own(r, buffer_string(&pattern));
    buffer_printf(&r->headers, "%s:%s\n", name, value);
    document_allocated(
        d, !r->headers.failed &&
               (strpbrk(value, MARKS) || connect_list_header_secrets(value, &r->secrets) == 0));
}

static void read_headers(RemoteEntry *r, Slice entry, const char *key, const char *before,
                         const char *after) {
    Slice all = jtext_find(entry, key);

    if (!all.data || slice_is(all, "null"))
        return;

    AUTO_MEMBERS ConfigMembers members = members_of(r->document, key, all);
    for (ConfigMember m; members_next(&members, &m);)
        read_header(r, m.key, m.value, before, after);
}

/*
 * A pasted token must not serve every authenticated user, so this admits only the anonymous user,
 * who is the only one when authentication is off.
 */
static void allow_only_anonymous(RemoteEntry *r) {
    AccessConfig *access = &r->server->access;
    bool lets_in = !access->only_allowed ||
                   user_patterns_find(access->allow, &(Caller){.user = SLICE(USER_ANONYMOUS)});

    strv_clear(&access->allow);
    access->only_allowed = r->server->awaits_allow = true;
    document_allocated(r->document,
                       !lets_in || strv_push(&access->allow, SLICE(USER_ANONYMOUS)) == 0);
}

static void check_entry(Document *d, const ConfigMember *entry, const ServerConfig *server) {
    if (server->scope == SCOPE_BROADCAST)
        document_error(d, entry->place, "a server with a URL cannot have the scope \"broadcast\"");
    if (strcmp(entry->key, HUB_OF_ALL) == 0)
        document_error(d, entry->place, "that is the name of the hub of all servers");
    if (jtext_find(entry->value, "args").data)
        document_warning(d, entry->place, "args has no effect, since it has a URL and no command");
}

void remote_config_read(Document *d, const ConfigMember *entry, ServerConfig *server) {
    CLEANUP(remote_clear) RemoteEntry r = {d, .server = server};
    Slice token = jtext_find(entry->value, "bearer_token_env_var"),
          allow = jtext_find(entry->value, "allow");

    check_entry(d, entry, server);
    note_callers_variables(&r, entry->place);
    read_url(&r, dialect_find_url(entry->value));
    d->in_header = true;
    read_headers(&r, entry->value, "headers", "", "");

    /* These three keys are from Codex. */
    read_headers(&r, entry->value, "http_headers", "", "");
    read_headers(&r, entry->value, "env_http_headers", "${", "}");
    if (token.data)
        read_header(&r, "Authorization", token, "Bearer ${", "}");

    d->in_header = false;
    put_variable(&r, CONNECT_HEADERS, buffer_string(&r.headers));
    if (server->revive == REVIVE_SILENTLY)
        put_variable(&r, CONNECT_QUIET_LOSS, "1");
    if (r.has_fixed_credentials && (!allow.data || slice_is(allow, "null")))
        allow_only_anonymous(&r);
    for (char **secret = r.secrets; secret && *secret; secret++) {
        AUTO_BUFFER Buffer assignment = {0};

        buffer_printf(&assignment, "url=%s", *secret);
        document_allocated(d, !assignment.failed &&
                                  strv_push(&server->secrets, buffer_slice(&assignment)) == 0);
    }

    /* mcp-relay-connect speaks both eras to the pool, whichever the server speaks. */
    server->era = ERA_SETTING_BOTH;
    server->access.passes_via = true;
    strv_clear(&server->stop_argv);
    free(server->cwd);
    document_allocated(
        d, (server->cwd = strdup("/")) &&
               strv_extend(&server->argv,
                           (char *[]){CONNECT_PROGRAM, "--" CONNECT_ENTRY_OPTION, NULL}) == 0);
}
