#include "lib/config/front-config.h"

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/config/settings.h"
#include "lib/config/telemetry-config.h"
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

static const SettingType type_keepalive_style = {.choices =
                                                     (const char *[]){"comment", "event", NULL}};

static void read_keepalive_style(Document *d, const char *key, Slice value, void *field) {
    int style = setting_choose(d, key, value, type_keepalive_style.choices);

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
    {"auth", auth_config_read, FRONT(auth), NULL, RESTRICTS, .type = &type_auth,
     .default_help = "loopback only", .see = "authentication.md",
     .help = "An object requires authentication, and `{}` accepts tokens alone. `\"none\"` serves "
             "whoever nginx lets through, as one user, so use it only with a guard there, such as "
             "`allow 10.0.0.0/8; deny all;`. With neither, a caller needs a loopback address and "
             "no `Forwarded`, `X-Forwarded-*` or `X-Real-IP` header."},
    {"publicUrl", read_public_url, FRONT(public_url), .type = &type_string,
     .help =
         "The URL at which clients reach the relay, with any prefix. It is the portal's issuer, "
         "OAuth's resource, and the start of the URL in an `endpoint` event. It needs `auth`."},
    {"hosts", read_hosts, FRONT(hosts), .type = &type_list,
     .help = "Further values for the Host header: `mcp.example.com`, `mcp.example.com:8443`, "
             "`*.example.com` or `*`. Loopback names, the host of `publicUrl` and nginx's first "
             "`server_name` (under `run`, the host of `--listen`) are always allowed. Any other "
             "gets 403."},
    {"origins", read_origins, FRONT(origins), .type = &type_list,
     .help = "Browser origins to allow with CORS, such as `https://app.example.com`, or `*`. Any "
             "other but the relay's own gets 403."},
    {"defaultServer", setting_text, FRONT(default_server), .type = &type_string,
     .default_help = "the only server with a `command`, the only server, or else `\"all\"`; with "
                     "`addServers`, `\"all\"`",
     .help = "The server or hub at `/mcp`, `/sse` and `/message`. `\"all\"` is the hub of all "
             "servers."},
    {"hubs", hub_configs_read, FRONT(hubs), NULL, RESTRICTS, .type = &type_hubs, .see = "hubs.md",
     .help = "Further hubs, each at `/NAME/mcp`. The entry `all` changes the hub of all servers."},
    {"audit", setting_bool, FRONT(audit), "false", RESTRICTS, .type = &type_boolean,
     .default_help = "`false`; `true` as packaged", .see = "monitoring.md#the-call-record",
     .help = "Logs each tool call, and stores it in the call record without its arguments."},
    {"recordKeep", read_record_keep, FRONT(record_keep), "\"30d\"", RESTRICTS,
     .type = &type_duration, .help = "How long the call record keeps a call."},
    {"recordSize", setting_disk_size, FRONT(record_size), "\"1G\"", .type = &type_size,
     .help = "Beyond this, the oldest calls go. A call counts its texts and 160 bytes."},
    {"notify", note_presence, FRONT(has_notify), .type = &type_notify,
     .see = "monitoring.md#notifications",
     .help = "Tells a chat channel of approvals, withheld tools and failing servers."},
    {"otlp", note_presence, FRONT(has_otlp), .type = &type_otlp, .see = "monitoring.md#traces",
     .help = "Exports OpenTelemetry traces."},
    {"maxMessageSize", setting_size, FRONT(max_message_size), "\"32M\"", RESTRICTS,
     .type = &type_size, .see = "limits.md",
     .help = "The largest message in either direction, from 1K to 1G."},
    {"keepalive", setting_duration, FRONT(keepalive), "\"15s\"", .type = &type_duration,
     .help = "How often a silent stream gets a keepalive. 0 turns that off."},
    {"keepaliveStyle", read_keepalive_style, FRONT(keepalive_style), "\"comment\"",
     .type = &type_keepalive_style,
     .help =
         "`\"event\"` sends `event: keepalive` with `data: {}`, on which the Go SDK 1.0 fails."},
    {"registry", read_registry, FRONT(registry), "\"https://registry.modelcontextprotocol.io\"",
     .type = &type_string, .default_help = "the official MCP Registry",
     .help = "The MCP registry for `search` and `add`."},
    {"node", read_node, FRONT(node), .type = &type_word, .see = "cluster.md#routing",
     .help = "This host's name in a cluster."},
    {"$schema", .type = &type_string, .see = "configuration.md#editors", .help = "For editors."},
    {"portal", read_stray_auth_key, .is_misplaced = true},
    {"oauth", read_stray_auth_key, .is_misplaced = true},
    {"oidc", read_stray_auth_key, .is_misplaced = true},
    {"tokens", read_stray_auth_key, .is_misplaced = true},
    {"nginxUser", read_stray_auth_key, .is_misplaced = true},
    {"sandbox", read_misplaced, .is_misplaced = true},
    {"allow", read_misplaced, .is_misplaced = true},
    {"tools", read_misplaced, .is_misplaced = true},
    {"pin", read_misplaced, .is_misplaced = true},
    {"rules", read_misplaced, .is_misplaced = true},
    {"record", read_misplaced, .is_misplaced = true},
    {"mask", read_misplaced, .is_misplaced = true},
    {"auditors", read_stray_auth_key, .is_misplaced = true},
    {"defaults", read_misplaced, .is_misplaced = true},
    {0},
};

const SettingType type_front = {"object", .tables = {front_settings}, .title = "relay.json"};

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
