#include "lib/config/added-config.h"

#include "lib/base/strv.h"
#include "lib/http/url.h"

static const char *find_breach(const ServerConfig *server) {
    const SandboxConfig *sandbox = &server->sandbox;

    if (!sandbox->is_on)
        return "must have a sandbox";
    if (!server_config_is_installed(server))
        return "must be a package that the relay installs";
    if (strv_length(sandbox->read) + strv_length(sandbox->write) > 0 || server->has_cwd)
        return "can have no path of the host's";
    return (sandbox->network == NETWORK_PUBLIC || sandbox->network == NETWORK_NONE) &&
                   strv_length(sandbox->hosts) == 0
               ? NULL
               : "can only have the network \"public\" or \"none\"";
}

void added_config_confine(Document *d, const ConfigMember *entry, ServerConfig *server) {
    const char *breach = server->added_by && !server->origin ? find_breach(server) : NULL;

    if (breach)
        document_error(d, entry->place,
                       "a server that was added in the portal %s; to take it over, delete addedBy",
                       breach);
    if (server->added_by && server->origin)
        document_allocated(d, strv_env_put(&server->env, URL_PUBLIC_ONLY "=1") == 0);
}
