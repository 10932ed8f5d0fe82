#include "lib/config/auth-config.h"

#include "lib/auth/user.h"
#include "lib/base/strv.h"
#include "lib/config/settings.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

static void read_url(Document *d, const char *key, Slice value, void *field) {
    setting_text(d, key, value, field);
    if (*(char **)field && !url_is_secure(slice_of(*(char **)field)))
        document_error(d, value, "%s must be an https URL; http will do only on loopback", key);
}

/* Scopes are echoed in a quoted string in the WWW-Authenticate header. */
static const char *check_scope(const char *item) {
    for (const char *c = item; *c; c++)
        if (*c <= ' ' || *c > '~' || *c == '"' || *c == '\\')
            return "must be one scope, with no space, quote or backslash";
    return *item && strlen(item) <= 200 ? NULL : "must be 1 to 200 characters";
}

static const char *check_audience(const char *item) {
    return *item ? NULL : "is empty";
}

static void read_scopes(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, check_scope, field);
    if (strv_length(*(char ***)field) > 16)
        document_error(d, value, "%s may have at most 16 entries", key);
}

static void read_audiences(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, check_audience, field);
}

#define OAUTH(field) offsetof(OauthConfig, field)

static const Setting oauth_settings[] = {
    {"issuer", read_url, OAUTH(issuer), NULL},
    {"audience", read_audiences, OAUTH(audiences), NULL},
    {"scopes", read_scopes, OAUTH(scopes), NULL},
    {"advertisedScopes", read_scopes, OAUTH(advertised_scopes), NULL},
    {"userClaim", setting_text, OAUTH(user_claim), "\"sub\""},
    {"groupsClaim", setting_text, OAUTH(groups_claim), "\"groups\""},
    {"jwksUrl", read_url, OAUTH(jwks_url), NULL},
    {"caFile", setting_text, OAUTH(ca_file), NULL},
    {0},
};

static void read_oauth(Document *d, const char *key, Slice value, void *field) {
    OauthConfig *oauth = field;

    settings_apply_defaults(d, oauth_settings, oauth);
    settings_read_strictly(d, oauth_settings, key, value, oauth);
    if (jtext_is_object(value) && (!oauth->issuer || !oauth->user_claim))
        document_error(d, value, "%s needs %s", key, oauth->issuer ? "a userClaim" : "an issuer");
    if (oauth->ca_file && oauth->ca_file[0] != '/')
        document_error(d, jtext_find(value, "caFile"), "caFile must be an absolute path");
}

static const char *check_linked_name(const char *item) {
    Slice name = slice_of(item);

    return (slice_eat(&name, SLICE(USER_OAUTH)) || slice_eat(&name, SLICE(USER_OIDC)) ||
            slice_eat(&name, SLICE(USER_NGINX))) &&
                   name.size > 0
               ? NULL
               : "must be like \"" USER_OAUTH "NAME\", \"" USER_OIDC "NAME\" or \"" USER_NGINX
                 "NAME\"";
}

static void read_links(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members = members_of(d, key, value);

    for (ConfigMember m; members_next(&members, &m);) {
        const char *fault = user_name_fault(slice_of(m.key));
        AUTO_STRV char **names = NULL;

        if (fault)
            document_error(d, m.place, "%s: a user's name %s", key, fault);
        setting_one_or_list(d, m.key, m.value, check_linked_name, &names);
        for (char **name = names; name && *name; name++)
            if (strv_contains(*(char ***)field, *name))
                document_error(d, m.value, "%s: \"%s\" is given twice", key, *name);
            else
                document_allocated(d, strv_extend(field, (char *[]){*name, m.key, NULL}) == 0);
    }
}

static bool names_any(Slice list) {
    return jtext_is_string(list) || slice_trim(jtext_items(list)).size > 0;
}

static void read_portal(Document *d, const char *key, Slice value, void *field) {
    AuthConfig *auth = field;

    auth->has_portal = jtext_is_object(value);
    auth->has_oidc = jtext_is_object(jtext_find(value, "oidc"));
    auth->takes_client_metadata = !slice_is(jtext_find(value, "clientMetadata"), "false");

    auth->takes_assertions = names_any(jtext_find(jtext_find(value, "oidc"), "assertions"));
    auth->lets_add_servers = names_any(jtext_find(value, "addServers"));
    if (!auth->has_portal && !slice_is(value, "null"))
        document_error(d, value, "%s must be an object; {} turns it on", key);
}

static const Setting auth_settings[] = {
    {"portal", read_portal, 0, NULL},
    {"tokens", tokens_read_setting, offsetof(AuthConfig, tokens), NULL},
    {"oauth", read_oauth, offsetof(AuthConfig, oauth), NULL},
    {"nginxUser", setting_bool, offsetof(AuthConfig, nginx_user), NULL},
    {"links", read_links, offsetof(AuthConfig, links), NULL},
    {0},
};

void auth_config_read(Document *d, const char *key, Slice value, void *field) {
    AuthConfig *auth = field;

    auth_config_clear(auth);
    if (jtext_is_object(value)) {
        auth->mode = AUTH_REQUIRED;
        settings_read_strictly(d, auth_settings, key, value, auth);
    } else if (slice_is(value, "\"none\"")) {
        auth->mode = AUTH_NONE;
    } else
        document_error(
            d, value,
            "%s must be \"none\", or an object; {} asks for the tokens of 'mcp-relay token'", key);
}

void auth_config_clear(AuthConfig *auth) {
    OauthConfig *oauth = &auth->oauth;

    tokens_clear(&auth->tokens);
    strv_clear(&auth->links);
    strv_clear(&oauth->audiences);
    strv_clear(&oauth->scopes);
    strv_clear(&oauth->advertised_scopes);
    free(oauth->issuer);
    free(oauth->jwks_url);
    free(oauth->ca_file);
    free(oauth->user_claim);
    free(oauth->groups_claim);
    *auth = (AuthConfig){0};
}
