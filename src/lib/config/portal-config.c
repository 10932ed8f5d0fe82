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

static void read_oidc(Document *d, const char *key, Slice value, void *settings) {
    static const Setting table[] = {
        {"issuer", setting_text, offsetof(Oidc, issuer), NULL},
        {"clientId", setting_text, offsetof(Oidc, client_id), NULL},
        {"clientSecret", setting_own_secret, offsetof(Oidc, client_secret), NULL},
        {"scopes", setting_words, offsetof(Oidc, scopes), NULL},
        {"groupsClaim", setting_text, offsetof(Oidc, groups_claim), "\"groups\""},
        {"caFile", setting_text, offsetof(Oidc, ca_file), NULL},
        {"allow", read_patterns, offsetof(Oidc, allow), NULL},
        {"admins", read_patterns, offsetof(Oidc, admins), NULL},
        {"maxAge", read_seconds, offsetof(Oidc, max_age), "\"14d\""},
        {"recheck", read_interval, offsetof(Oidc, recheck), "\"15m\""},
        {"assertions", read_client_ids, offsetof(Oidc, assertions), NULL},
        {0},
    };
    CLEANUP(oidc_clear) Oidc o = {0};
    AUTO_BUFFER Buffer scope = {0};

    if (slice_is(value, "null"))
        return;
    settings_apply_defaults(d, table, &o);
    settings_read_strictly(d, table, key, value, &o);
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

json_object *portal_config_read(Document *d, Slice value) {
    static const Setting table[] = {
        {"tokenLifetime", read_seconds, offsetof(Portal, token_lifetime), "\"1h\""},
        {"database", read_database, offsetof(Portal, database), NULL},
        {"clientMetadata", setting_bool, offsetof(Portal, client_metadata), "true"},
        {"auditors", read_users, offsetof(Portal, auditors), NULL},
        {"addServers", read_users, offsetof(Portal, adders), NULL},
        {"oidc", read_oidc, offsetof(Portal, settings), NULL},
        {0},
    };
    Portal p = {.settings = json_object_new_object()};

    settings_apply_defaults(d, table, &p);
    settings_read_strictly(d, table, "portal", value, &p);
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
