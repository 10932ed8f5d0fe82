#include "lib/config/sandbox-config.h"

#include "lib/base/digest.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/expand.h"
#include "lib/config/settings.h"
#include "lib/contract/egress.h"
#include "lib/http/host-list.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

#define PUBLIC "public"
#define SECRETS_MAX 16

static const char *path_fault(const char *path) {
    if (path[0] == '~')
        return "must be an absolute path; ~ is not expanded, but ${HOME} is";
    if (path[0] != '/')
        return "must be an absolute path";
    return text_is_printable(slice_of(path)) ? NULL : "must not hold a control character";
}

static void read_paths(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, path_fault, field);
    for (char **path = *(char ***)field; path && *path; path++) {
        char *normal = path_normalize(*path);

        if (document_allocated(d, normal)) {
            free(*path);
            *path = normal;
        }
    }
}

static void read_network(Document *d, const char *key, Slice value, void *field) {
    SandboxConfig *sandbox = field;

    strv_clear(&sandbox->hosts);
    if (jtext_is_array(value) || slice_is(value, "\"" PUBLIC "\"")) {
        setting_one_or_list(d, key, value, host_list_fault, &sandbox->hosts);
        sandbox->network = strv_contains(sandbox->hosts, PUBLIC) ? NETWORK_PUBLIC : NETWORK_LISTED;
        while (strv_contains(sandbox->hosts, PUBLIC))
            strv_remove(sandbox->hosts, PUBLIC);
        if (strv_length(sandbox->hosts) == 0)
            strv_clear(&sandbox->hosts);
    } else if (slice_is(value, "true") || slice_is(value, "false"))
        sandbox->network = slice_is(value, "true") ? NETWORK_OPEN : NETWORK_NONE;
    else
        document_error(d, value, "%s must be \"" PUBLIC "\", true, false, or a list of hosts", key);
}

typedef struct SecretSettings {
    char **hosts;
    char *header, *parameter;
} SecretSettings;

static void secret_settings_clear(SecretSettings *s) {
    strv_clear(&s->hosts);
    free(s->header);
    free(s->parameter);
}

static const char *secret_host_fault(const char *text) {
    HostItem item;

    if (strchr(text, '/') || strcasecmp(text, PUBLIC) == 0 || !host_item_parse(text, &item) ||
        item.ports[0] == ANY_PORT)
        return "must be a host with no scheme or path, such as \"api.example.com\" or "
               "\"*.example.com:8443\"";
    return item.ports[1] == HTTP_PORT ? "must not have port 80, since a key goes only into HTTPS"
                                      : NULL;
}

static void read_secret_hosts(Document *d, const char *key, Slice value, void *field) {
    setting_one_or_list(d, key, value, secret_host_fault, field);
}

static bool is_made_of(const char *text, const char *characters) {
    return *text && text[strspn(text, characters)] == '\0';
}

static const char *secret_fault(const char *variable, const SecretSettings *s) {
    if (!is_made_of(variable, VARIABLE_CHARACTERS))
        return "must be the name of a variable in env";
    if (s->header && s->parameter)
        return "may have a header or a parameter, but not both";
    if (s->header &&
        (!header_name_is_valid(slice_of(s->header)) || strcasecmp(s->header, "Host") == 0))
        return "must have a header's name in header, such as \"X-Api-Key\"";
    if (s->parameter && !is_made_of(s->parameter, VARIABLE_CHARACTERS "-.~"))
        return "must have the name of a query's parameter in parameter, such as \"key\"";
    return s->hosts ? NULL : "needs the hosts that are to get its key";
}

static const Setting secret_settings[] = {
    {"hosts", read_secret_hosts, offsetof(SecretSettings, hosts), .type = &type_one_or_list,
     .help = "The hosts that get the key, written as in `network`."},
    {"header", setting_text, offsetof(SecretSettings, header), .type = &type_string,
     .default_help = "`\"Authorization\"`", .help = "The header that carries it."},
    {"parameter", setting_text, offsetof(SecretSettings, parameter), .type = &type_string,
     .help = "Or the parameter of the URL's query that does."},
    {0},
};

static const SettingType type_secret = {"object", .also = &type_one_or_list,
                                        .tables = {secret_settings}},
                         type_secrets = {"object", .value = &type_secret, .value_name = "VARIABLE"};

static void read_secret(Document *d, const ConfigMember *m, char ***rules) {
    CLEANUP(secret_settings_clear) SecretSettings s = {0};
    AUTO_BUFFER Buffer line = {0};
    unsigned n_errors = d->report->n_errors;

    if (jtext_is_object(m->value))
        settings_read_strictly(d, secret_settings, m->key, m->value, &s);
    else
        read_secret_hosts(d, m->key, m->value, &s.hosts);

    const char *fault = secret_fault(m->key, &s);
    if (fault && d->report->n_errors == n_errors)
        document_error(d, m->place, "secrets: \"%s\" %s", m->key, fault);
    if (fault)
        return;

    const char *header = s.header ?: "Authorization";
    secret_rule_write(&line, &(SecretRule){m->key, s.parameter, s.parameter ?: header, s.hosts});
    document_allocated(d, !line.failed && strv_push(rules, buffer_slice(&line)) == 0);
}

static void read_secrets(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members =
        members_of(d, key, slice_is(value, "null") ? SLICE("{}") : value);

    strv_clear(field);
    for (ConfigMember m; members_next(&members, &m);)
        read_secret(d, &m, field);
    if (strv_length(*(char ***)field) > SECRETS_MAX)
        document_error(d, value, "%s may have at most %d variables", key, SECRETS_MAX);
}

static const SettingType type_network = {"boolean, list or `\"" PUBLIC "\"`",
                                         SCHEMA_OF("boolean") ", " SCHEMA_IS("\"" PUBLIC "\""),
                                         .item = &type_word};

static const Setting sandbox_settings[] = {
    {"read", read_paths, offsetof(SandboxConfig, read), .type = &type_one_or_list,
     .help = "Absolute paths of files or directories that it may read. They must exist. One within "
             "`write` stays read-only."},
    {"write", read_paths, offsetof(SandboxConfig, write), .type = &type_one_or_list,
     .help = "Those that it may also write."},
    {"network", read_network, 0, .type = &type_network, .default_help = "`\"public\"`",
     .see = "network.md",
     .help = "`\"public\"` is the internet, `false` nothing, and `true` all that the host reaches. "
             "A list names hosts, and may include `\"public\"`."},
    {"secrets", read_secrets, offsetof(SandboxConfig, secrets), .type = &type_secrets,
     .see = "credentials.md#keys-that-stay-outside-the-sandbox",
     .help = "Variables in `env` of which the server gets only a placeholder, each with a list of "
             "hosts or an object."},
    {0},
};

const SettingType type_sandbox = {"boolean or object", SCHEMA_OF("boolean"),
                                  .tables = {sandbox_settings}, .title = "A sandbox"};

void sandbox_config_read(Document *d, const char *key, Slice value, void *field) {
    SandboxConfig *sandbox = field;

    if (slice_is(value, "false"))
        sandbox_config_clear(sandbox);
    sandbox->is_on = !slice_is(value, "false");
    sandbox->is_off_without_auth = false;
    if (jtext_is_object(value))
        settings_read_strictly(d, sandbox_settings, key, value, sandbox);
    else if (sandbox->is_on && !slice_is(value, "true"))
        document_error(d, value,
                       "%s must be true, false, or an object with read, write, network and secrets",
                       key);
    if (strv_contains(sandbox->read, "/tmp"))
        document_error(d, value,
                       "read: a sandbox needs a /tmp that it can write; name a folder within it");
}

void sandbox_config_clear(SandboxConfig *sandbox) {
    strv_clear(&sandbox->read);
    strv_clear(&sandbox->write);
    strv_clear(&sandbox->hosts);
    strv_clear(&sandbox->secrets);
    *sandbox = SANDBOX_CONFIG_INIT;
}

Digest sandbox_config_digest(const SandboxConfig *s) {
    char *const *lists[] = {s->read, s->write, s->hosts, s->secrets};
    Digest digest = digest_of((Slice){&(char){(char)s->network}, 1});

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (char *const *item = lists[i]; item && *item; item++)
            digest = digest_of_list(
                (Slice[]){digest_slice(&digest), {&(char){(char)i}, 1}, slice_of(*item)}, 3);
    return digest;
}

bool sandbox_config_equal(const SandboxConfig *a, const SandboxConfig *b) {
    return a->is_on == b->is_on && a->network == b->network && strv_equal(a->read, b->read) &&
           strv_equal(a->write, b->write) && strv_equal(a->hosts, b->hosts) &&
           strv_equal(a->secrets, b->secrets);
}
