#include "pool/daemon/probe-command.h"

#include <errno.h>

#include "base/path.h"
#include "base/strv.h"
#include "pool/daemon/configure.h"
#include "pool/service/probe.h"

static bool will_do(Service *service, const ServerConfig *wanted) {
    const ServerProcesses *processes = service_processes(service);
    const ServerConfig *config = &service_server(service)->config;

    return slots_admit_trial(server_processes_slots(processes)) &&
           server_config_same_process(config, wanted) &&
           config->start_timeout == wanted->start_timeout &&
           !server_processes_is_backing_off(processes);
}

/* The one in effect, if it is the same and has room, so that the two share one first start. */
static int find_or_make_service(Services *services, ServerConfig *wanted, Service **service) {
    if ((*service = services_find(services, slice_of(wanted->name))) && will_do(*service, wanted))
        return 0;

    int r = service_new(services, wanted, service);
    if (r == 0)
        service_unlist(*service);
    return r;
}

/* A sandbox has the pool's user and groups, and so no more rights than we have here. */
static void list_closed_paths(const SandboxConfig *sandbox, json_object *reply) {
    json_object *closed = json_add_array(reply, "closed");
    char *const *lists[] = {sandbox->read, sandbox->write};

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (char *const *path = lists[i]; path && *path; path++) {
            if (access(*path, R_OK | (i > 0 ? W_OK : 0) | (path_is_folder(*path) ? X_OK : 0)) ==
                    0 ||
                errno == ENOENT)
                continue;

            const char *cause = strerror(errno);
            json_object *out = json_add_object(closed, NULL);
            json_put_bytes(out, "path", slice_of(*path));
            json_put_bytes(out, "key", slice_of(i > 0 ? "write" : "read"));
            json_put_bytes(out, "cause", slice_of(cause));
        }
}

/* As a "user" with "claims" would get it, or else with the variables of entry "number" in users. */
static int choose_credentials(const AccessConfig *access, json_object *request, json_object *reply,
                              Credentials *credentials) {
    Caller caller = {.user = json_get_bytes(request, "user"),
                     .claims = json_get_bytes(request, "claims")};
    size_t number = (size_t)json_get_int(request, "number");

    if (caller.user.data && !access->header_env)
        return access_credentials(access, &caller, credentials);
    json_put_bytes(reply, "as", slice_of(access_trial_user(access, number)));
    json_put_bool(reply, "hasNext", access_trial_user(access, number + 1));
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
    ProbePlan plan = {.report = reply, .done = on_probed, .owner = call};

    /* With no file, it is the server as it is in effect. */
    plan.service = services_find(d->services, json_get_bytes(request, "server"));
    if (json_get_bytes(request, "path").size > 0 &&
        (!pool_read_request(d, request, MISSING_IS_FINE, &config) ||
         !(wanted = pool_config_find(&config, json_get_string(request, "server")))))
        return "it cannot use the file";
    if (!wanted && !plan.service)
        return "it has no such server";

    const ServerConfig *entry = wanted ?: &service_server(plan.service)->config;
    int r = choose_credentials(&entry->access, request, reply, &credentials);
    json_get_strv(request, "values", &values);
    if (!probe_add_values(entry, values, &credentials.env))
        return "it is started only with a person's own credentials";
    if (wanted && server_config_is_installed(wanted) && d->installations)
        installations_find_prepared(d->installations, wanted, &plan.candidate);
    if (wanted && server_config_is_installed(wanted) && !*plan.candidate.id.text)
        return "its package is not installed";
    list_closed_paths(&entry->sandbox, reply);
    if (r < 0 || (wanted && (r = find_or_make_service(d->services, wanted, &plan.service)) < 0))
        return process_explain(r);

    const PackageState *package = &service_server(plan.service)->package;
    if (package->is_ready && strcmp(package->current.id.text, plan.candidate.id.text) == 0)
        plan.candidate = (Package){0};
    plan.env = credentials.env;
    plan.is_in_effect = !wanted;

    const char *failure = probe_begin(&plan, &(Probe *){NULL});
    if (!failure)
        control_defer(call);
    return failure;
}
