#include "config/sandbox-config.h"

#include "base/digest.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"
#include "config/settings.h"
#include "protocol/http/host-list.h"
#include "protocol/json/json-text.h"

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
    if (json_is_array(value)) {
        setting_list(d, key, value, host_list_fault, &sandbox->hosts);
        sandbox->network = NETWORK_LISTED;
    } else if (slice_is(value, "true") || slice_is(value, "false"))
        sandbox->network = slice_is(value, "true") ? NETWORK_OPEN : NETWORK_NONE;
    else
        document_error(d, value, "%s must be true, false, or a list of hosts", key);
}

void sandbox_config_read(Document *d, const char *key, Slice value, void *field) {
    static const Setting table[] = {
        {"read", read_paths, offsetof(SandboxConfig, read), NULL},
        {"write", read_paths, offsetof(SandboxConfig, write), NULL},
        {"network", read_network, 0, NULL},
        {0},
    };
    SandboxConfig *sandbox = field;

    if (slice_is(value, "false"))
        sandbox_config_clear(sandbox);
    sandbox->is_on = !slice_is(value, "false");
    sandbox->is_off_for_no_login = false;
    if (json_is_object(value))
        settings_read_strictly(d, table, key, value, sandbox);
    else if (sandbox->is_on && !slice_is(value, "true"))
        document_error(d, value,
                       "%s must be true, false, or an object with read, write and network", key);
    if (strv_contains(sandbox->read, "/tmp"))
        document_error(d, value,
                       "read: a sandbox needs a /tmp that it can write; name a folder within it");
}

void sandbox_config_clear(SandboxConfig *sandbox) {
    strv_clear(&sandbox->read);
    strv_clear(&sandbox->write);
    strv_clear(&sandbox->hosts);
    *sandbox = (SandboxConfig){0};
}

Digest sandbox_config_digest(const SandboxConfig *s) {
    char *const *lists[] = {s->read, s->write, s->hosts};
    Digest digest = digest_of((Slice){&(char){(char)s->network}, 1});

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (char *const *item = lists[i]; item && *item; item++)
            digest = digest_of_list(
                (Slice[]){digest_slice(&digest), {&(char){(char)i}, 1}, slice_of(*item)}, 3);
    return digest;
}

bool sandbox_config_equal(const SandboxConfig *a, const SandboxConfig *b) {
    return a->is_on == b->is_on && a->network == b->network && strv_equal(a->read, b->read) &&
           strv_equal(a->write, b->write) && strv_equal(a->hosts, b->hosts);
}
