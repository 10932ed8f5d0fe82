#include "lib/config/front-config.h"

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/config/settings.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

static const char *check_host(const char *item) {
    Slice pattern = slice_of(item);
    Authority authority;

    slice_eat(&pattern, SLICE("*."));
    if (strcmp(item, "*") == 0 || authority_parse(pattern, &authority))
        return NULL;
    return "must be like \"mcp.example.com\", \"mcp.example.com:8443\" or \"*.example.com\"";
}

static const char *check_origin(const char *item) {
    Url url;

    if (strcmp(item, "*") == 0 || (url_parse(slice_of(item), &url) && url.path.size <= 1))
        return NULL;
    return "must be like \"https://app.example.com\", with no path, or \"*\"";
}

static void read_hosts(Document *d, const char *key, Slice value, void *field) {
    setting_list(d, key, value, check_host, field);
}

static void read_origins(Document *d, const char *key, Slice value, void *field) {
    setting_list(d, key, value, check_origin, field);
}

static void read_public_url(Document *d, const char *key, Slice value, void *field) {
    char **text = field;
    Url url;

    setting_text(d, key, value, text);
    if (!*text)
        return;
    for (size_t size = strlen(*text); size > 0 && (*text)[size - 1] == '/'; size--)
        (*text)[size - 1] = '\0';
    if (!url_parse(slice_of(*text), &url) ||
        (!slice_is(url.scheme, "http") && !slice_is(url.scheme, "https")))
        document_error(d, value, "%s must be like \"https://example.com/mcp\", with no query", key);
}

static void read_registry(Document *d, const char *key, Slice value, void *field) {
    static const char *const suffixes[] = {"/", "/servers", "/v0.1"};
    char **text = field;

    setting_text(d, key, value, text);
    /* Also accept a pasted URL of the registry's API. */
    for (size_t i = 0; *text && i < ELEMENTSOF(suffixes); i++)
        if (strlen(*text) > strlen(suffixes[i]) &&
            strcmp(*text + strlen(*text) - strlen(suffixes[i]), suffixes[i]) == 0)
            (*text)[strlen(*text) - strlen(suffixes[i])] = '\0';
    if (*text && (!url_is_secure(slice_of(*text)) || strchr(*text, '?')))
        document_error(d, value,
                       "%s must be an https URL with no query; http will do only on loopback", key);
}

static void read_keepalive_style(Document *d, const char *key, Slice value, void *field) {
    int style = setting_choose(d, key, value, (const char *[]){"comment", "event", NULL});

    if (style >= 0)
        *(KeepaliveStyle *)field = style;
}

static void read_node(Document *d, const char *key, Slice value, void *field) {
    AUTO_FREE char *name = NULL;

    if (!jtext_is_number(value))
        setting_text(d, key, value, &name);
    *(NodeTag *)field = node_tag_of(jtext_is_number(value) ? value : slice_of(name));
}

/* Only notes that the setting is present: it may refer to secrets that the front lacks. */
static void note_presence(Document *d, const char *key, Slice value, void *field) {
    *(bool *)field = !slice_is(value, "null");
}

static void read_record_keep(Document *d, const char *key, Slice value, void *field) {
    char last = value.data[value.size - 1 - jtext_is_string(value)];

    setting_duration(d, key, value, field);
    /* Whoever writes 30 means days, and would lose the whole record. */
    if (*(usec_t *)field < (char_is_digit(last) ? DAY_SECONDS * SECOND : SECOND))
        document_error(d, value, "%s must be a second or more, with a unit, as in \"30d\"", key);
}

static void read_misplaced(Document *d, const char *key, Slice value, void *field) {
    document_error(d, value, "%s belongs in a pool file", key);
}

static void read_stray_auth_key(Document *d, const char *key, Slice value, void *field) {
    document_error(d, value, "%s belongs under \"auth\"", key);
}

#define FRONT(field) offsetof(FrontConfig, field)

static const Setting front_settings[] = {
    {"hosts", read_hosts, FRONT(hosts), NULL},
    {"origins", read_origins, FRONT(origins), NULL},
    {"publicUrl", read_public_url, FRONT(public_url), NULL},
    {"defaultServer", setting_text, FRONT(default_server), NULL},
    {"keepalive", setting_duration, FRONT(keepalive), "\"15s\""},
    {"keepaliveStyle", read_keepalive_style, FRONT(keepalive_style), "\"comment\""},
    {"maxMessageSize", setting_size, FRONT(max_message_size), "\"32M\"", RESTRICTS},
    {"auth", auth_config_read, FRONT(auth), NULL, RESTRICTS},
    {"audit", setting_bool, FRONT(audit), "false", RESTRICTS},
    {"otlp", note_presence, FRONT(has_otlp), NULL},
    {"recordKeep", read_record_keep, FRONT(record_keep), "\"30d\"", RESTRICTS},
    {"recordSize", setting_disk_size, FRONT(record_size), "\"1G\""},
    {"notify", note_presence, FRONT(has_notify), NULL},
    {"node", read_node, FRONT(node), NULL},
    {"hubs", hub_configs_read, FRONT(hubs), NULL, RESTRICTS},
    {"registry", read_registry, FRONT(registry), "\"https://registry.modelcontextprotocol.io\""},
    {"portal", read_stray_auth_key},
    {"oauth", read_stray_auth_key},
    {"oidc", read_stray_auth_key},
    {"tokens", read_stray_auth_key},
    {"nginxUser", read_stray_auth_key},
    {"sandbox", read_misplaced},
    {"allow", read_misplaced},
    {"tools", read_misplaced},
    {"pin", read_misplaced},
    {"rules", read_misplaced},
    {"record", read_misplaced},
    {"mask", read_misplaced},
    {"auditors", read_stray_auth_key},
    {"defaults", read_misplaced},
    {0},
};

bool front_config_requires_auth(Slice object) {
    return jtext_is_object(jtext_find(object, "auth"));
}

void front_config_read(Document *d, Slice object, FrontConfig *config) {
    settings_apply_defaults(d, front_settings, config);
    if (object.data)
        settings_read(d, front_settings, "relay", object, config);
    settings_take_digests(front_settings, object, &config->digests);
    /* Otherwise adding a server in the portal could change what everyone's URL serves. */
    if (!config->default_server && config->auth.lets_add_servers)
        document_allocated(d, (config->default_server = strdup(HUB_OF_ALL)));
    if (config->public_url && !jtext_find(object, "auth").data)
        document_error(d, jtext_find(object, "publicUrl"),
                       "publicUrl needs an auth setting; \"auth\": \"none\" serves anyone who can "
                       "reach that URL");
    if (config->auth.oauth.issuer && !config->auth.oauth.audiences && !config->public_url)
        document_error(
            d, jtext_find(object, "auth"),
            "oauth needs publicUrl or an audience, or else a token for any other service would do");
}

void front_config_clear(FrontConfig *config) {
    strv_clear(&config->hosts);
    strv_clear(&config->digests);
    strv_clear(&config->origins);
    auth_config_clear(&config->auth);
    hub_configs_clear(&config->hubs);
    free(config->public_url);
    free(config->default_server);
    free(config->registry);
    *config = (FrontConfig){0};
}
