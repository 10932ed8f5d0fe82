/* mcp-relay setup: from a new installation to the first administrator's invitation. */
#include <ctype.h>
#include <stdio.h>

#include "cli/commands/check.h"
#include "cli/commands/pool-file.h"
#include "cli/commands/portal-request.h"
#include "cli/common/commands.h"
#include "cli/reload/service.h"
#include "cli/setup/front-file.h"
#include "cli/setup/nginx-site.h"
#include "cli/setup/question.h"
#include "lib/auth/user.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/pool-edit.h"
#include "lib/http/url.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."
#define DEMO_NAME "demo"

static struct { const char *host, *certificate, *key, *admin; } options;

/* Takes a name or a pasted URL. Returns the URL as browsers write it, or NULL. */
static char *url_of(const char *given) {
    AUTO_BUFFER Buffer whole = {0}, url = {0};
    Url parts;

    buffer_printf(&whole, "%s%s", strstr(given, "://") ? "" : "https://", given);
    while (whole.size > 0 && whole.data[whole.size - 1] == '/')
        whole.size--;
    if (!url_parse(buffer_slice(&whole), &parts) || !url_is_secure(buffer_slice(&whole)))
        return NULL;
    for (size_t i = 0; i < whole.size - parts.path.size; i++)
        whole.data[i] = (char)tolower((unsigned char)whole.data[i]);

    Slice host = parts.authority.host, port = parts.authority.port;
    if (strspn(host.data, HOST_CHARACTERS) < host.size || *host.data == '.')
        return NULL;
    buffer_printf(&url, "%.*s://%.*s", SLICE_ARGS(parts.scheme), SLICE_ARGS(host));
    if (port.data && !slice_is(port, slice_is(parts.scheme, "https") ? "443" : "80"))
        buffer_printf(&url, ":%.*s", SLICE_ARGS(port));
    buffer_append(&url, parts.path);
    return buffer_take(&url);
}

static char *choose_url(const ConfigLocation *location) {
    const char *present = location->relay.front.public_url;
    AUTO_FREE char *given =
        options.host ? strdup(options.host)
        : present    ? NULL
                     : question_ask("The name of this host, such as mcp.example.com", NULL);
    AUTO_FREE char *url = given ? url_of(given) : NULL,
                   *present_url = present ? url_of(present) : NULL;

    if (!given && !present)
        log_error("give the name of this host, as in '--host mcp.example.com'");
    else if (given && !url)
        log_error("\"%s\" is no host's name, such as mcp.example.com or mcp.example.com:8443; "
                  "http:// will do only on loopback",
                  given);
    else if (given && !present && MATCHES_ANY(url, "*://*/mcp", "*://*/sse", "*://*/portal"))
        log_error("give --host without \"%s\"; if the relay really is below that path, write "
                  "publicUrl yourself",
                  strrchr(url, '/'));
    else if (given && present && strcmp(url, present_url ?: present) != 0)
        log_error("publicUrl is %s in %s, and setup changes no setting; edit it there, or leave "
                  "--host out",
                  present, location->relay.front_path);
    else
        return present ? strdup(present) : TAKE_PTR(url);
    return NULL;
}

static void note_written(json_object *out, const char *path, const char *what) {
    log_info("%s %s", what, path);
    jtree_append(jtree_member(out, "written", json_type_array), json_object_new_string(path));
    jtree_put_bool(out, "changed", true);
}

/* Writes both files, or neither. */
static bool write_files(const ConfigLocation *location, NginxSite *site, bool is_new,
                        json_object *out) {
    AUTO_CLOSE int lock = config_lock(location);
    CLEANUP(front_file_clear) FrontFile file = {0};

    if (!front_file_open(location->path, &file) ||
        !front_file_add_portal(&file, site->url, is_new) ||
        (location->instance.installed && !nginx_site_ensure(site)))
        return false;
    if (!front_file_save(&file) || !config_is_valid(location)) {
        front_file_restore(&file);
        nginx_site_undo(site);
        log_error("nothing is saved");
        return false;
    }
    if (site->has_enabled)
        note_written(out, NGINX_SITE, site->has_written ? "wrote" : "enabled");
    if (file.is_edited)
        note_written(out, file.path, "turned the portal on in");
    return true;
}

/* It gives the first person a tool to call. This reloads the relay. */
static bool add_demo(const ConfigLocation *location, json_object *out) {
    CLEANUP(pool_file_clear) PoolFile file = {.lock = -1};
    AUTO_JTREE json_object *entry = json_object_new_object();
    AUTO_BUFFER Buffer text = {0};
    AUTO_FREE char *program = NULL;

    if (path_find_program("mcp-relay-demo", &program) < 0 ||
        !pool_file_open(location, "default", &file))
        return false;
    jtree_put_bytes(entry, "command", slice_of(program));
    pool_edit_add(&text, &file.document, buffer_slice(&file.text), DEMO_NAME, entry);
    buffer_clear(&file.text);
    file.text = text;
    text = (Buffer){0};
    if (!pool_file_commit(&file, location))
        return false;
    note_written(out, file.path, "added the server \"" DEMO_NAME "\" to");
    return true;
}

static bool ask_portal(const Instance *instance, const char *action, const char *user,
                       json_object *reply) {
    AUTO_JTREE json_object *request = control_request("people");

    jtree_put_bytes(request, "user", slice_of(user));
    if (user)
        jtree_put_bool(request, "admin", true);
    return portal_command(instance, &(Arguments){.action = action}, "user", request, reply);
}

static const char *find_administrator(json_object *list) {
    JTREE_FOREACH(user, jtree_member(list, "users", json_type_array))
        if (jtree_get_bool(user, "admin") &&
            strcmp(jtree_get_string(user, "state"), "suspended") != 0)
            return jtree_get_string(user, "user");
    return NULL;
}

static bool invite(const Arguments *a, const Instance *instance, json_object *out) {
    AUTO_JTREE json_object *list = json_object_new_object(), *reply = json_object_new_object();

    if (!ask_portal(instance, "list", NULL, list))
        return false;

    const char *present = options.admin ? NULL : find_administrator(list),
               *known = options.admin ?: present;
    AUTO_FREE char *name =
        known ? strdup(known) : question_ask("The first administrator's name", "admin");
    if (!name || (!present && !ask_portal(instance, "add", name, reply)))
        return false;

    Slice invitation = jtree_get_bytes(reply, "invitation");
    jtree_put_bytes(out, "user", slice_of(name));
    if (invitation.size == 0) {
        log_info("%s is an administrator already; for a lost invitation or password, run "
                 "'mcp-relay user reset %s'",
                 name, name);
        return true;
    }
    jtree_put_bytes(out, "invitation", invitation);
    jtree_put_bool(out, "changed", true);
    log_info("%s is invited as an administrator, and chooses a password at this link; it works "
             "once, within "
             "7 days",
             name);
    if (!a->json)
        puts(invitation.data);
    return true;
}

static bool provider_names_administrators(const RelayConfig *relay) {
    return jtree_length(jtree_member(jtree_member(relay->portal, "oidc", json_type_object),
                                     "admins", json_type_array)) > 0;
}

static bool can_be_set_up(const ConfigLocation *location) {
    if (!location->relay.front_path)
        log_error("setup needs a run whose --config is a directory, with relay.json and pools/");
    else if (options.certificate && !location->instance.installed)
        log_error("a run has no TLS, so --certificate is for the installed service; put a proxy in "
                  "front of the run");
    else if (location->relay.front.auth.oauth.issuer && !location->relay.front.auth.has_portal)
        log_error("assistants sign in at the issuer in auth.oauth, and would go to the portal "
                  "instead; if that is meant, add \"portal\": {} to auth first");
    else
        return config_is_valid(location);
    return false;
}

static bool command_setup(const Arguments *a, json_object *out) {
    CLEANUP(config_location_clear) ConfigLocation location = {0};
    AUTO_FREE char *url = NULL;

    jtree_put_bool(out, "changed", false);
    jtree_add_array(out, "written");
    if (!config_location_find(a, false, &location) || !can_be_set_up(&location) ||
        !(url = choose_url(&location)))
        return false;

    NginxSite site = {url, options.certificate, options.key};
    bool is_new =
        !location.relay.front.auth.has_portal && !relay_config_has_entries(&location.relay);
    jtree_put_bytes(out, "publicUrl", slice_of(url));
    if (!write_files(&location, &site, is_new, out) ||
        !(is_new ? add_demo(&location, out) : reload_instance(&location.instance)))
        return false;
    if (!is_new && location.relay.front.auth.mode == AUTH_LOOPBACK)
        log_warning(
            "callers on this host must now sign in too, and each server has a sandbox, with a new "
            "home and no private network, unless its entry says \"sandbox\": false");
    if (check_configuration(&(Arguments){location.path, .state = location.state, .json = true})
            .n_errors > 0) {
        log_error("correct that, and run setup again");
        return false;
    }
    if (location.instance.installed && !nginx_site_serve(&site))
        return false;
    log_info("assistants connect to %s/mcp", url);
    if (!options.admin && provider_names_administrators(&location.relay)) {
        log_info(
            "the administrators are those in auth.portal.oidc.admins; they sign in at %s/portal/",
            url);
        return true;
    }
    return invite(a, &location.instance, out);
}

static const char *check_setup(const Arguments *a) {
    if (!options.certificate != !options.key)
        return "give both --certificate and '--key'";
    return options.admin && user_name_fault(slice_of(options.admin))
               ? "that is no user's name after '--admin'"
               : NULL;
}

static const CommandOption setup_options[] = {
    {"host", OPTION_TEXT, &options.host, "NAME[:PORT]", "the name at which people reach the relay"},
    {"certificate", OPTION_TEXT, &options.certificate, "FILE",
     "with its chain (default: certbot's, or /etc/ssl/certs/NAME.pem)"},
    {"key", OPTION_TEXT, &options.key, "FILE",
     "its key (default: certbot's, or /etc/ssl/private/NAME.key)"},
    {"admin", OPTION_TEXT, &options.admin, "NAME",
     "whom to invite (default: admin, if there is no administrator)"},
    {0},
};

const Command setup_commands[] = {
    {"setup", NULL, NULL, 0, 0, TAKES_COMMON, setup_options,
     .summary = "Write the nginx site, turn the portal on, and invite an administrator",
     .details = "At a terminal it asks for what is missing. It only adds to relay.json, keeps a\n"
                "site that is there, and can be run again. If there is no server yet, it adds a\n"
                "demo. For a run, it writes no site.\n",
     .operate = command_setup, .check = check_setup},
    {0},
};
