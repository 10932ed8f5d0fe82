#include "lib/config/personal-config.h"

#include <fnmatch.h>

#include "lib/base/strv.h"
#include "lib/config/destination.h"
#include "lib/config/expand.h"
#include "lib/config/settings.h"
#include "lib/contract/connect.h"
#include "lib/contract/keeper.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

#define FIELDS_MAX 16

typedef struct Reading {
    Document *document;
    const ConfigMember *entry;
    ServerConfig *server;
    char **operands; /* names that start an argument, so their value could pass for an option */
} Reading;

/* Returns the next ${user.NAME} name, which the caller frees, and advances past it. */
static char *take_name(const char **text) {
    const char *mark = strstr(*text, KEEPER_MARK_USER),
               *name = mark ? mark + strlen(KEEPER_MARK_USER) : NULL;

    if (!name)
        return NULL;
    *text = strchrnul(name, '}');
    return strndup(name, (size_t)(*text - name));
}

/* Records the ${user.NAME} names in the text. Returns true if there were any. */
static bool note_names(Reading *r, const char *text) {
    char ***names = &r->server->access.user_values;
    bool has_any = false;

    for (char *name; (name = take_name(&text)); free(name)) {
        has_any = true;
        if (!strv_contains(*names, name))
            document_allocated(r->document, strv_push(names, slice_of(name)) == 0);
    }
    return has_any;
}

static void look_at_variables(Reading *r, char *const *env) {
    for (; env && *env; env++) {
        AUTO_FREE char *variable = strndup(*env, strcspn(*env, "="));
        const char *fault =
            variable && note_names(r, *env) ? access_variable_fault(variable) : NULL;

        if (fault)
            document_error(r->document, r->entry->place, "a person's own value in env.%s %s",
                           variable, fault);
    }
}

static void look_at_arguments(Reading *r, char *const *argv) {
    for (size_t i = 1; argv && argv[0] && argv[i]; i++) {
        const char *rest = argv[i];
        AUTO_FREE char *first =
            slice_starts_with(slice_of(rest), SLICE(KEEPER_MARK_USER)) ? take_name(&rest) : NULL;

        if (!note_names(r, argv[i]))
            continue;
        if (fnmatch("*sh", argv[0], 0) == 0 && fnmatch("-*c", argv[i - 1], 0) == 0)
            document_error(r->document, r->entry->place,
                           "a person's own value in a shell's script would be run as code; put it "
                           "in env, and name that variable in the script");
        if (first && argv[i - 1][0] != '-')
            document_allocated(r->document, strv_push(&r->operands, slice_of(first)) == 0);
    }
}

static void read_link(Document *d, const char *key, Slice value, void *field) {
    setting_text(d, key, value, field);

    const char *fault = *(char **)field ? url_fault_for_request(*(char **)field) : NULL;
    if (fault)
        document_error(d, value, "credentials: %s %s", key, fault);
}

static const Setting field_settings[] = {
    {"label", setting_text, 0, .type = &type_string, .help = "The label of its field."},
    {"url", read_link, sizeof(char *), .type = &type_string, .help = "Where to get one."},
    {0},
};

static const SettingType type_field = {"object", .tables = {field_settings}};
const SettingType type_credentials = {"object", .value = &type_field, .value_name = "NAME"};

static void add_field(Reading *r, const char *name, Slice written, json_object *out) {
    char *texts[2] = {0};

    if (written.data)
        settings_read(r->document, field_settings, name, written, texts);
    jtree_put_bytes(out, "name", slice_of(name));
    jtree_put_bytes(out, "label", slice_of(texts[0] ?: name));
    jtree_put_bytes(out, "link", slice_of(texts[1] ?: ""));
    jtree_put_bool(out, "isOperand", strv_contains(r->operands, name));
    free(texts[0]);
    free(texts[1]);
}

static void read_fields(Reading *r, json_object *fields) {
    Slice written = jtext_find(r->entry->value, "credentials");
    char *const *names = r->server->access.user_values;

    for (char *const *name = names; name && *name; name++)
        add_field(r, *name, jtext_find(written, *name), jtree_add_object(fields, NULL));
    if (strv_length(names) > FIELDS_MAX)
        document_error(r->document, r->entry->place,
                       "there may be at most %d names in ${user.NAME}", FIELDS_MAX);
    if (!jtext_is_object(written))
        return;

    AUTO_MEMBERS ConfigMembers members = members_of(r->document, "credentials", written);
    for (ConfigMember m; members_next(&members, &m);)
        if (!strv_contains(names, m.key))
            document_warning(r->document, m.place,
                             "credentials: there is no ${user.%s} in args, env or headers", m.key);
}

typedef struct OauthSettings {
    char *client_id, *client_secret, *issuer, **scopes;
    json_object *params;
} OauthSettings;

static void oauth_settings_clear(OauthSettings *o) {
    free(o->client_id);
    free(o->client_secret);
    free(o->issuer);
    strv_clear(&o->scopes);
    jtree_unref(&o->params);
}

static void read_params(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members = members_of(d, key, value);
    json_object **params = field;

    jtree_unref(params);
    *params = json_object_new_object();
    for (ConfigMember m; members_next(&members, &m);) {
        const char *fault = connect_oauth_param_fault(m.key);
        AUTO_FREE char *text =
            slice_is(m.value, "null") ? strdup("") : expand_value(d, m.key, m.value);

        if (fault)
            document_error(d, m.place, "oauth.params: the name \"%s\" %s", m.key, fault);
        jtree_put_bytes(*params, m.key, slice_of(text));
    }
}

/* The portal signs in for the entry, so it must reach the issuer as the entry's process would. */
static void put_network(json_object *out, char *const *env) {
    json_object *chosen = jtree_add_array(out, "env");

    for (; env && *env; env++) {
        AUTO_FREE char *name = strndup(*env, strcspn(*env, "="));

        if (name && strv_find_glob((char *[]){"SSL_CERT_*", "CURL_CA_BUNDLE", "*_PROXY",
                                              URL_PUBLIC_ONLY, NULL},
                                   name, FNM_CASEFOLD))
            jtree_append(chosen, json_object_new_string(*env));
    }
}

static const Setting account_settings[] = {
    {"clientId", setting_text, offsetof(OauthSettings, client_id), .type = &type_string,
     .help = "A client that is registered there, with the redirect URI "
             "`publicUrl/portal/account/callback`."},
    {"clientSecret", setting_text, offsetof(OauthSettings, client_secret), .type = &type_string,
     .help = "Its secret."},
    {"scopes", setting_words, offsetof(OauthSettings, scopes), .type = &type_one_or_list,
     .default_help = "those that the server names", .help = "The scopes to ask for."},
    {"scope", setting_words, offsetof(OauthSettings, scopes), .type = &type_one_or_list,
     .alias_of = "scopes"},
    {"issuer", setting_text, offsetof(OauthSettings, issuer), .type = &type_string,
     .help = "Accepts this issuer, where the metadata names another than itself."},
    {"params", read_params, offsetof(OauthSettings, params), .type = &type_variables,
     .help = "Adds to the authorization request. It replaces the relay's own `prompt`, "
             "`access_type` and `resource`, and an empty value leaves one out."},
    {"enabled", .type = &type_boolean, .help = "`false` turns it off."},
    {0},
};

const SettingType type_account = {"boolean or object", SCHEMA_OF("boolean"),
                                  .tables = {account_settings}};

static void read_oauth(Reading *r, Slice written, json_object *out) {
    const char *url = strv_env_get(r->server->env, SLICE(CONNECT_URL));
    CLEANUP(oauth_settings_clear) OauthSettings o = {0};
    AUTO_BUFFER Buffer scope = {0};

    if (!slice_is(written, "true"))
        settings_read(r->document, account_settings, "oauth", written, &o);
    if (!url_is_secure(slice_of(url)))
        document_error(r->document, written,
                       "oauth needs an https URL; http will do only on loopback");
    if (o.issuer && !url_is_secure(slice_of(o.issuer)))
        document_error(r->document, jtext_find(written, "issuer"),
                       "oauth.issuer must be an https URL; http will do only on loopback");
    for (char **word = o.scopes; word && *word; word++)
        buffer_printf(&scope, "%s%s", scope.size > 0 ? " " : "", *word);

    jtree_put_bytes(out, "url", slice_of(url));
    jtree_put_bytes(out, "clientId", slice_of(o.client_id));
    jtree_put_bytes(out, "clientSecret", slice_of(o.client_secret));
    jtree_put_bytes(out, "scope", buffer_slice(&scope));
    jtree_put_bytes(out, "issuer", slice_of(o.issuer));
    jtree_put(out, "params", TAKE_PTR(o.params));
    put_network(out, r->server->env);
    document_allocated(r->document, strv_env_put(&r->server->env, CONNECT_TOKEN "=") == 0);
}

/* Clients' files use this key too, and an entry that works without OAuth must keep working. */
static bool wants_oauth(const Reading *r, Slice written) {
    const char *headers = strv_env_get(r->server->env, SLICE(CONNECT_HEADERS)) ?: "";
    bool has_auth = strncasecmp(headers, "Authorization:", strlen("Authorization:")) == 0 ||
                    strcasestr(headers, "\nAuthorization:");

    if (!written.data || slice_is(written, "false") || slice_is(written, "null") ||
        slice_is(jtext_find(written, "enabled"), "false"))
        return false;
    if (!r->server->origin || has_auth)
        document_warning(r->document, written, "oauth has no effect %s",
                         has_auth ? "beside an Authorization header" : "without a url");
    return r->server->origin && !has_auth;
}

void personal_config_read(Document *d, const ConfigMember *entry, ServerConfig *server) {
    AUTO_JTREE json_object *personal = json_object_new_object();
    Slice oauth = jtext_find(entry->value, "oauth");
    AccessConfig *access = &server->access;
    Reading r = {d, entry, .server = server};

    look_at_arguments(&r, server->argv);
    look_at_arguments(&r, server->stop_argv);
    look_at_variables(&r, server->env);
    for (size_t i = 0; i < access->n_users; i++)
        look_at_variables(&r, access->users[i].env);
    read_fields(&r, jtree_add_array(personal, "fields"));
    strv_clear(&r.operands);

    if ((access->has_oauth = wants_oauth(&r, oauth)))
        read_oauth(&r, oauth, jtree_add_object(personal, "oauth"));
    if (!access_has_portal_credentials(access))
        return;
    if (server->scope == SCOPE_SHARED || server->scope == SCOPE_BROADCAST)
        document_error(d, entry->place,
                       "with people's own credentials it cannot be shared between users: give it "
                       "the scope \"user\" or \"session\"");

    AUTO_BUFFER Buffer destination = {0};
    destination_write(&destination, server, d->path);
    document_allocated(d, !destination.failed &&
                              jtree_put_bytes(personal, "destination", buffer_slice(&destination)));
    document_allocated(d, (server->personal = TAKE_PTR(personal)));
}
