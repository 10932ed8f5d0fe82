#include "lib/config/portal-config.h"

#include "lib/base/strv.h"
#include "lib/config/database-url.h"
#include "lib/config/name-rules.h"
#include "lib/config/settings.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

typedef struct Oidc {
    char *issuer, *client_id, *client_secret, *groups_claim, *ca_file;
    char **scopes, **allow, **admins, **assertions;
    usec_t max_age, recheck;
} Oidc;

typedef struct Portal {
    usec_t token_lifetime;
    char *database, **auditors, **adders;
    bool client_metadata;
    json_object *settings;
} Portal;

static void oidc_clear(Oidc *o) {
    free(o->issuer);
    free(o->client_id);
    free(o->client_secret);
    free(o->groups_claim);
    free(o->ca_file);
    strv_clear(&o->scopes);
    strv_clear(&o->allow);
    strv_clear(&o->admins);
    strv_clear(&o->assertions);
}

static void read_patterns(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, user_pattern_check, field);
    for (char **pattern = *(char ***)field; pattern && *pattern; pattern++)
        if (!strpbrk(*pattern, ":@*"))
            document_warning(d, value, "\"%s\" in %s fits nobody; a group is \"group:%s\"",
                             *pattern, key, *pattern);
}

static void read_users(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, user_pattern_check, field);
}

static void read_seconds(Document *d, const char *key, Slice value, void *field) {
    setting_duration(d, key, value, field);
    if (*(usec_t *)field < SECOND)
        document_error(d, value, "%s must be a second or more", key);
}

static void read_interval(Document *d, const char *key, Slice value, void *field) {
    setting_duration(d, key, value, field);
    if (*(usec_t *)field > 0 && *(usec_t *)field < SECOND)
        document_error(d, value, "%s must be a second or more, or 0 for never", key);
}

static const char *check_client_id(const char *item) {
    return *item && !strchr(item, '*') ? NULL : "must be one client's id, with no wildcard";
}

static void read_client_ids(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, check_client_id, field);
}

static void check_oidc(Document *d, Slice value, const Oidc *o) {
    if (!o->issuer || !o->client_id || !o->groups_claim)
        document_error(d, value, "oidc needs %s",
                       !o->issuer      ? "an issuer"
                       : !o->client_id ? "a clientId"
                                       : "a groupsClaim");
    else if (!url_is_secure(slice_of(o->issuer)))
        document_error(d, jtext_find(value, "issuer"),
                       "issuer must be an https URL; http will do only on loopback");
    if (!jtext_find(value, "allow").data)
        document_error(d, value,
                       "oidc needs allow, such as [\"group:staff\"] or [\"*@example.com\"]; "
                       "[\"*\"] lets in everyone who has an account there");
    if (o->ca_file && o->ca_file[0] != '/')
        document_error(d, jtext_find(value, "caFile"), "caFile must be an absolute path");
}

static const Setting oidc_settings[] = {
    {"issuer", setting_text, offsetof(Oidc, issuer), .type = &type_string,
     .help = "The identity provider's issuer URL. Required."},
    {"clientId", setting_text, offsetof(Oidc, client_id), .type = &type_string,
     .help = "The id of the portal's client there. Required."},
    {"clientSecret", setting_own_secret, offsetof(Oidc, client_secret), .type = &type_string,
     .help = "That client's secret. Write `${NAME}`, and put the value in `relay.env`."},
    {"allow", read_patterns, offsetof(Oidc, allow), .type = &type_one_or_list,
     .help = "Who may sign in: `group:NAME`, `oidc:SUB`, a glob over a verified email address, or "
             "`*`. Required."},
    {"admins", read_patterns, offsetof(Oidc, admins), .type = &type_one_or_list,
     .help = "The same, for who is an administrator."},
    {"recheck", read_interval, offsetof(Oidc, recheck), "\"15m\"", .type = &type_duration,
     .see = "identity-providers.md#deprovisioning",
     .help =
         "How often each person and their groups are checked with the provider. 0 turns that off."},
    {"maxAge", read_seconds, offsetof(Oidc, max_age), "\"14d\"", .type = &type_duration,
     .help =
         "A person's apps and tokens lapse this long after their last sign-in, until the next."},
    {"groupsClaim", setting_text, offsetof(Oidc, groups_claim), "\"groups\"", .type = &type_string,
     .help =
         "The claim with the groups, in the ID token or else at userinfo. Dots lead into objects."},
    {"scopes", setting_words, offsetof(Oidc, scopes), .type = &type_one_or_list,
     .default_help = "`openid`, and those of `profile`, `email` and `groups` that are offered",
     .help = "The scopes to ask for. `offline_access` is added where it is offered, unless "
             "`recheck` is off."},
    {"assertions", read_client_ids, offsetof(Oidc, assertions), .type = &type_one_or_list,
     .see = "identity-providers.md#enterprise-managed-authorization",
     .help = "The ids of the clients that may trade the provider's assertion for a token, with no "
             "consent page."},
    {"caFile", setting_text, offsetof(Oidc, ca_file), .type = &type_string,
     .default_help = "the system's", .help = "The certificates to trust for the provider."},
    {0},
};

static const SettingType type_oidc = {"object", .tables = {oidc_settings},
                                      .title = "auth.portal.oidc"};

static void read_oidc(Document *d, const char *key, Slice value, void *settings) {
    CLEANUP(oidc_clear) Oidc o = {0};
    AUTO_BUFFER Buffer scope = {0};

    if (slice_is(value, "null"))
        return;
    settings_apply_defaults(d, oidc_settings, &o);
    settings_read_strictly(d, oidc_settings, key, value, &o);
    if (jtext_is_object(value))
        check_oidc(d, value, &o);
    for (char **word = o.scopes; word && *word; word++)
        buffer_printf(&scope, "%s%s",
                      scope.size > 0                      ? " "
                      : strv_contains(o.scopes, "openid") ? ""
                                                          : "openid ",
                      *word);

    json_object *out = jtree_add_object(*(json_object **)settings, "oidc");
    jtree_put_bytes(out, "issuer", slice_of(o.issuer));
    jtree_put_bytes(out, "clientId", slice_of(o.client_id));
    jtree_put_bytes(out, "clientSecret", slice_of(o.client_secret));
    jtree_put_bytes(out, "scope", buffer_slice(&scope));
    jtree_put_bytes(out, "groupsClaim", slice_of(o.groups_claim));
    jtree_put_bytes(out, "caFile", slice_of(o.ca_file));
    jtree_put_strv(out, "allow", o.allow);
    jtree_put_strv(out, "admins", o.admins);
    jtree_put_int(out, "maxAge", (int64_t)(o.max_age / SECOND));
    jtree_put_int(out, "recheck", (int64_t)(o.recheck / SECOND));
    jtree_put_strv(out, "assertions", o.assertions);
}

static void read_database(Document *d, const char *key, Slice value, void *field) {
    bool has_password = memmem(value.data, value.size, "password=", strlen("password="));
    const char *at = memchr(value.data, '@', value.size),
               *colon = at ? memrchr(value.data, ':', (size_t)(at - value.data)) : NULL;

    (has_password || (colon && colon[1] != '/') ? setting_own_secret : setting_text)(d, key, value,
                                                                                     field);

    AUTO_FREE char *url = TAKE_PTR(*(char **)field);
    if (url)
        *(char **)field = database_url_complete(d, key, value, url);
}

static const Setting portal_settings[] = {
    {"oidc", read_oidc, offsetof(Portal, settings), .type = &type_oidc,
     .see = "identity-providers.md",
     .help = "Single sign-on at an OpenID Connect identity provider."},
    {"tokenLifetime", read_seconds, offsetof(Portal, token_lifetime), "\"1h\"",
     .type = &type_duration,
     .help =
         "How long an access token lasts. While the portal is down, calls go on for that long."},
    {"database", read_database, offsetof(Portal, database), .type = &type_string,
     .default_help = "SQLite", .see = "cluster.md#the-shared-database",
     .help = "The URL of a PostgreSQL database that a cluster shares."},
    {"auditors", read_users, offsetof(Portal, auditors), .type = &type_one_or_list,
     .default_help = "nobody", .see = "monitoring.md#the-call-record",
     .help = "User patterns: who may see other people's recorded arguments and results."},
    {"addServers", read_users, offsetof(Portal, adders), .type = &type_one_or_list,
     .default_help = "nobody", .see = "portal.md#adding-servers",
     .help =
         "User patterns: who may add servers in the portal, and so run any package in a sandbox."},
    {"clientMetadata", setting_bool, offsetof(Portal, client_metadata), "true",
     .type = &type_boolean,
     .help = "Whether clients may identify themselves by a metadata document. With `false` they "
             "register instead, which suits a host that cannot reach the internet."},
    {0},
};

const SettingType type_portal = {"object", .tables = {portal_settings}, .title = "auth.portal"};

json_object *portal_config_read(Document *d, Slice value) {
    Portal p = {.settings = json_object_new_object()};

    settings_apply_defaults(d, portal_settings, &p);
    settings_read_strictly(d, portal_settings, "portal", value, &p);
    document_allocated(
        d, jtree_put_int(p.settings, "tokenLifetime", (int64_t)(p.token_lifetime / SECOND)));
    jtree_put_bytes(p.settings, "database", slice_of(p.database));
    jtree_put_bool(p.settings, "clientMetadata", p.client_metadata);
    jtree_put_strv(p.settings, "auditors", p.auditors);
    jtree_put_strv(p.settings, "addServers", p.adders);
    strv_clear(&p.auditors);
    strv_clear(&p.adders);
    free(p.database);
    return p.settings;
}
