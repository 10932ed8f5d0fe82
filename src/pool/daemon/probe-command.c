#include "pool/daemon/probe-command.h"

#include <errno.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/variant-config.h"
#include "pool/daemon/configure.h"
#include "pool/service/probe.h"

static bool can_reuse(Service *service, const ServerConfig *wanted) {
    const ServerProcesses *processes = service_processes(service);
    const ServerConfig *config = &service_server(service)->config;

    return slots_admit_trial(server_processes_slots(processes)) &&
           server_config_same_process(config, wanted) &&
           config->start_timeout == wanted->start_timeout &&
           !server_processes_is_backing_off(processes);
}

/* Reuses the running service if it matches and has room, so that the two share one first start. */
static int find_or_make_service(Services *services, ServerConfig *wanted, Service **service) {
    if ((*service = services_find(services, slice_of(wanted->name))) && can_reuse(*service, wanted))
        return 0;

    return service_new(services, wanted, false, service);
}

/* A sandbox has the pool's user and groups, and so no more rights than we have here. */
static void list_closed_paths(const SandboxConfig *sandbox, json_object *reply) {
    json_object *closed = jtree_add_array(reply, "closed");
    char *const *lists[] = {sandbox->read, sandbox->write};

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (char *const *path = lists[i]; path && *path; path++) {
            if (access(*path, R_OK | (i > 0 ? W_OK : 0) | (path_is_dir(*path) ? X_OK : 0)) == 0 ||
                errno == ENOENT)
                continue;

            const char *cause = strerror(errno);
            json_object *out = jtree_add_object(closed, NULL);
            jtree_put_bytes(out, "path", slice_of(*path));
            jtree_put_bytes(out, "key", slice_of(i > 0 ? "write" : "read"));
            jtree_put_bytes(out, "cause", slice_of(cause));
        }
}

/* Uses the credentials of the request's "user" and "claims", or else of `users` entry "number". */
static int choose_credentials(const AccessConfig *access, json_object *request, json_object *reply,
                              Credentials *credentials) {
    Caller caller = {.user = jtree_get_bytes(request, "user"),
                     .claims = jtree_get_bytes(request, "claims")};
    size_t number = (size_t)jtree_get_int(request, "number");

    if (caller.user.data && !access->header_env)
        return access_credentials(access, &caller, credentials);
    jtree_put_bytes(reply, "as", slice_of(access_trial_user(access, number)));
    jtree_put_bool(reply, "hasNext", access_trial_user(access, number + 1));
    return access_trial_credentials(access, number, credentials);
}

static void on_probed(void *call, Slice tools) {
    control_finish(call);
}

const char *probe_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    CLEANUP(credentials_clear) Credentials credentials = {0};
    AUTO_STRV char **values = NULL;
    const PoolDaemon *d = daemon;
    ServerConfig *wanted = NULL;
    Variant variant;
    ProbeSpec spec = {.report = reply, .done = on_probed, .owner = call};

    /* With no file, probes the server as it is configured now. */
    spec.service = services_find(d->services, jtree_get_bytes(request, "server"));
    if (jtree_get_bytes(request, "path").size > 0 &&
        (!pool_read_request(d, request, MISSING_IS_FINE, &config) ||
         !(wanted = pool_config_find(&config, jtree_get_string(request, "server")))))
        return "it cannot use the file";
    if (!wanted && !spec.service)
        return "it has no such server";

    const ServerConfig *entry = wanted ?: &service_server(spec.service)->config;
    int r = choose_credentials(&entry->access, request, reply, &credentials);
    jtree_get_strv(request, "values", &values);
    if (!probe_add_values(entry, values, &credentials.env))
        return "it is started only with a person's own credentials";
    if (wanted && server_config_is_installed(wanted) && d->installations)
        installations_find_prepared(d->installations, wanted, &spec.candidate);
    if (wanted && server_config_is_installed(wanted) && !*spec.candidate.id.text)
        return "its package is not installed";
    variant_find(entry, credentials.env, &variant);
    list_closed_paths(&variant.sandbox, reply);
    if (r < 0 || (wanted && (r = find_or_make_service(d->services, wanted, &spec.service)) < 0))
        return process_explain(r);

    const PackageState *package = &service_server(spec.service)->package;
    if (package->is_ready && strcmp(package->current.id.text, spec.candidate.id.text) == 0)
        spec.candidate = (Package){0};
    spec.env = credentials.env;
    spec.is_in_effect = !wanted;
    spec.reports_definitions = true;

    const char *failure = probe_begin(&spec, &(Probe *){NULL});
    if (!failure)
        control_defer(call);
    return failure;
}
