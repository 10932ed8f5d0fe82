#include "lib/config/telemetry-config.h"

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/settings.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

typedef struct Otlp {
    char *endpoint, **headers;
} Otlp;

static void read_headers(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members = members_of(d, key, value);

    for (ConfigMember m; members_next(&members, &m);) {
        AUTO_FREE char *text = NULL;
        AUTO_BUFFER Buffer line = {0};

        setting_own_secret(d, m.key, m.value, &text);
        buffer_printf(&line, "%s: %s", m.key, text ?: "");
        if (!header_name_is_valid(slice_of(m.key)) || !text_is_printable(buffer_slice(&line)))
            document_error(d, m.place,
                           "otlp.headers: each needs a header's name, and a value of one line");
        else
            document_allocated(d, !line.failed && strv_push(field, buffer_slice(&line)) == 0);
    }
}

static const Setting otlp_settings[] = {
    {"endpoint", setting_text, offsetof(Otlp, endpoint), .type = &type_string,
     .help = "The collector's OTLP/HTTP URL, without `/v1/traces`."},
    {"headers", read_headers, offsetof(Otlp, headers), .type = &type_variables,
     .help = "Headers to send to it. Put their secrets in `relay.env`."},
    {0},
};

const SettingType type_otlp = {"object", .tables = {otlp_settings}};

void telemetry_config_read(Document *d, Slice value, json_object *settings) {
    AUTO_BUFFER Buffer url = {0};
    Otlp otlp = {0};
    Url parts;

    if (!value.data || slice_is(value, "null"))
        return;
    settings_read_strictly(d, otlp_settings, "otlp", value, &otlp);

    Slice endpoint = slice_of(otlp.endpoint);
    while (endpoint.size > 0 && endpoint.data[endpoint.size - 1] == '/')
        endpoint.size--;
    if (!url_parse(endpoint, &parts) ||
        (!slice_is(parts.scheme, "http") && !slice_is(parts.scheme, "https")))
        document_error(d, value,
                       "otlp needs an endpoint such as \"http://collector.example.com:4318\"");
    else if (memmem(parts.path.data, parts.path.size, "/v1/traces", strlen("/v1/traces")))
        document_error(d, value, "otlp.endpoint must be without /v1/traces, which is added");
    buffer_printf(&url, "%s", otlp.endpoint ?: "");
    url.size = MIN(url.size, endpoint.size);
    buffer_printf(&url, "/v1/traces");
    jtree_put_bytes(settings, "tracesUrl", buffer_slice(&url));
    jtree_put_strv(settings, "headers", otlp.headers);
    free(otlp.endpoint);
    strv_clear(&otlp.headers);
}

static const Setting notify_settings[] = {
    {"url", setting_own_secret, 0, .type = &type_string,
     .help = "The URL of a chat service's incoming webhook. Put it in `relay.env`."},
    {0},
};

const SettingType type_notify = {"object", .tables = {notify_settings}};

void notify_config_read(Document *d, Slice value, json_object *settings) {
    AUTO_FREE char *url = NULL;

    if (!value.data || slice_is(value, "null"))
        return;
    settings_read_strictly(d, notify_settings, "notify", value, &url);

    const char *fault = url ? url_fault_for_request(url) : NULL;
    if (fault || (!url && !jtext_is_string(jtext_find(value, "url"))))
        document_error(d, value, "notify.url %s", fault ?: "is missing");
    jtree_put_bytes(settings, "notifyUrl", slice_of(url));
}
