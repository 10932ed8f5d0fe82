#include "lib/config/auth-config.h"

#include "lib/auth/user.h"
#include "lib/base/strv.h"
#include "lib/config/portal-config.h"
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
    {"issuer", read_url, OAUTH(issuer), .type = &type_string,
     .help = "Exactly as in the tokens. It must be https, except on loopback. Required."},
    {"audience", read_audiences, OAUTH(audiences), .type = &type_one_or_list,
     .default_help = "`publicUrl`, or a server's URL below it",
     .help = "The token's `aud` must hold one of these. By default a token for one server's URL is "
             "good for that server alone; HTTP+SSE on other `paths` then needs this setting."},
    {"scopes", read_scopes, OAUTH(scopes), .type = &type_one_or_list,
     .help = "All of these must be in `scope` or `scp`, or the answer is 403 with "
             "`insufficient_scope`."},
    {"advertisedScopes", read_scopes, OAUTH(advertised_scopes), .type = &type_one_or_list,
     .default_help = "`scopes`", .help = "What clients are told to ask for."},
    {"userClaim", setting_text, OAUTH(user_claim), "\"sub\"", .type = &type_string,
     .help = "The claim that names the user. Choose one that users cannot edit. With `email`, a "
             "token whose `email_verified` is false is refused."},
    {"groupsClaim", setting_text, OAUTH(groups_claim), "\"groups\"", .type = &type_string,
     .help = "The claim with the groups. Dots lead into objects, as in `realm_access.roles`."},
    {"jwksUrl", read_url, OAUTH(jwks_url), .type = &type_string,
     .default_help = "from its metadata", .help = "Where the issuer's keys are."},
    {"caFile", setting_text, OAUTH(ca_file), .type = &type_string, .default_help = "the system's",
     .help = "The certificates to trust for the issuer, in a file that all users can read."},
    {0},
};

static const SettingType type_oauth = {"object", .tables = {oauth_settings}, .title = "auth.oauth"};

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

static const SettingType type_lists_by_user = {"object", .value = &type_one_or_list};

static const Setting auth_settings[] = {
    {"portal", read_portal, 0, .type = &type_portal, .see = "portal.md",
     .help = "The relay's own sign-in, OAuth issuer and pages. `{}` turns it on."},
    {"oauth", read_oauth, offsetof(AuthConfig, oauth), .type = &type_oauth,
     .see = "authentication.md#an-external-oauth-issuer",
     .help = "Accepts the JWT access tokens of an external issuer."},
    {"tokens", tokens_read_setting, offsetof(AuthConfig, tokens), .type = &type_lists_by_user,
     .help = "For each user, the `\"sha256:HEX\"` of a token, or a list of those. Tokens of "
             "`mcp-relay token add` count without it."},
    {"nginxUser", setting_bool, offsetof(AuthConfig, nginx_user), .type = &type_boolean,
     .default_help = "`false`", .see = "authentication.md#authentication-by-nginx",
     .help = "Trusts the user whom nginx has authenticated."},
    {"links", read_links, offsetof(AuthConfig, links), .type = &type_lists_by_user,
     .see = "authentication.md#users",
     .help = "`{\"ann\": [\"oidc:1234\", \"nginx:ann\"]}` makes those identities the user `ann`."},
    {0},
};

const SettingType type_auth = {"object or `\"none\"`", SCHEMA_IS("\"none\""),
                               .tables = {auth_settings}, .title = "auth"};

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
