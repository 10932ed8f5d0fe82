#include "pool/daemon/commands.h"

#include "lib/base/daemon.h"
#include "pool/core/access.h"
#include "pool/daemon/access-command.h"
#include "pool/daemon/configure.h"
#include "pool/daemon/package-commands.h"
#include "pool/daemon/portal-commands.h"
#include "pool/daemon/probe-command.h"
#include "pool/daemon/session-commands.h"
#include "pool/daemon/snapshot.h"
#include "pool/daemon/tool-commands.h"
#include "pool/service/approval-wait.h"
#include "pool/service/broadcast.h"
#include "pool/service/pinning.h"
#include "pool/service/pool-session.h"
#include <errno.h>

static const char *health_of(const Server *server, const ServerProcesses *processes) {
    const SlotLoad *load = &server_processes_slots(processes)->load;

    if (health_is_failing(&server->health))
        return "failing";
    if (server_processes_has_running(processes) || (load->used > 0 && server_is_broadcast(server)))
        return "running";
    return load->used > load->stopping ||
                   (server_config_is_installed(&server->config) && !server->package.is_ready)
               ? "starting"
               : "idle";
}

/* Names the eras that the server is known so far to speak. */
static const char *era_of(Eras eras) {
    if (eras.modern == ERA_SPOKEN)
        return eras.legacy == ERA_SPOKEN ? "both" : "modern";
    return eras.legacy == ERA_SPOKEN ? "legacy" : "unknown";
}

static void describe_traffic(const Service *service, json_object *out) {
    const Broadcast *broadcast = service_broadcast(service);
    size_t n_streams = broadcast ? broadcast_count_streams(broadcast) : 0, n_calls = 0;

    for (PoolSession *s = NULL; (s = service_next_session(service, false, s));) {
        n_streams += session_is_listening(pool_session_http(s));
        n_calls += session_count_pending(pool_session_http(s));
    }
    for (PoolSession *s = NULL; (s = service_next_session(service, true, s));) {
        if (pool_session_is_listen(s))
            n_streams++;
        else
            n_calls += session_count_pending(pool_session_http(s));
    }
    jtree_put_int(out, "sessions", service_count_sessions(service, false));
    jtree_put_int(out, "streams", (int64_t)n_streams);
    jtree_put_int(out, "callsInFlight", (int64_t)n_calls);
}

static void describe_server(Service *service, json_object *out, bool for_administrator) {
    const ServerProcesses *processes = service_processes(service);
    const Server *server = service_server(service);
    const ServerConfig *config = &server->config;

    jtree_put_text(out, "name", slice_of(config->name));
    jtree_put_text(out, "scope", slice_of(scope_names[config->scope]));
    jtree_put_text(out, "era", slice_of(era_of(upstream_eras(service_upstream(service)))));
    jtree_put_text(out, "health", slice_of(health_of(server, processes)));
    if (health_is_failing(&server->health))
        jtree_put_text(out, "failure", slice_of(server->health.cause));
    jtree_put_int(out, "processes", server_processes_slots(processes)->load.used);
    jtree_put_int(out, "spares", server_processes_count_spares(processes));
    jtree_put_int(out, "maxProcesses", server_processes_slots(processes)->max);
    jtree_put_int(out, "withheldTools", (int64_t)pinning_count_withheld(service));
    describe_traffic(service, out);
    jtree_put_int(out, "heldCalls",
                  (int64_t)approval_waits_count(server->pool->approval_waits, server));
    stats_describe(&server->stats, out, for_administrator);
    host_log_describe_refusals(&server->hosts, out, for_administrator);

    json_object *paths = jtree_add_object(out, "paths");
    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        jtree_put_text(paths, endpoint_names[i], slice_of(config->paths[i]));
    server_processes_list_keepers(processes, jtree_add_array(out, "keepers"));
}

static void describe_room(Launcher *launcher, json_object *out) {
    const HostMemory *memory = launcher_memory(launcher);

    jtree_put_int(out, "processes", launcher_slots(launcher)->load.used);
    jtree_put_int(out, "maxProcesses", launcher_slots(launcher)->max);
    if (memory->total == UINT64_MAX)
        return;
    jtree_put_int(out, "memoryTotalBytes", (int64_t)memory->total);
    jtree_put_int(out, "memoryAvailableBytes", (int64_t)memory->available);
}

static const char *command_status(void *daemon, json_object *request, json_object *reply,
                                  ControlCall *call) {
    const PoolDaemon *d = daemon;
    const SharedSettings *shared = &d->pool.shared;

    if (clock_now() < d->expect_files_until)
        jtree_put_bool(reply, "again", true);
    jtree_put_int(reply, "pid", getpid());
    jtree_put_text(reply, "version", SLICE(PACKAGE_VERSION));
    jtree_put_bool(reply, "outdated", daemon_is_outdated());
    jtree_put_bool(reply, "restarting", restart_is_pending(&d->restart) || d->pool.stopping);
    jtree_put_bool(reply, "allowsSandboxes", d->pool.allows_sandboxes);
    jtree_put_bool(reply, "draining", shared->draining);
    jtree_put_bool(reply, "hasCgroup", d->pool.dirs.cgroup);
    jtree_put_bool(reply, "hasRecords", d->pool.recorder.has_begun);
    jtree_put_int(reply, "droppedSpans", (int64_t)d->pool.recorder.dropped_spans);
    jtree_put_int(reply, "uncountedCalls", (int64_t)d->pool.recorder.dropped_calls);
    jtree_put_int(reply, "unrecordedCalls", (int64_t)d->pool.recorder.unrecorded_calls);
    if (*shared->node.text)
        jtree_put_text(reply, "node", slice_of(shared->node.text));
    if (d->configured)
        describe_room(d->launcher, reply);
    else
        jtree_put_text(reply, "problem", SLICE(POOL_UNCONFIGURED));
    jtree_put_strv(reply, "refusedEntries", d->refused_entries);
    if (session_registry_storage_problem(d->sessions))
        jtree_put_text(reply, "notStored", slice_of(session_registry_storage_problem(d->sessions)));
    if (*shared->public_url)
        jtree_put_text(reply, "publicUrl", slice_of(shared->public_url));

    json_object *servers = jtree_add_array(reply, "servers");
    for (Service *s = NULL; (s = services_next(d->services, s));)
        if (!service_server(s)->unlisted) {
            json_object *server = jtree_add_object(servers, NULL);

            describe_server(s, server, control_is_privileged(call));
            installations_describe(d->installations, s, server);
            if (control_is_privileged(call) && jtree_get_bool(request, "withErrors"))
                stats_describe_recent_errors(&service_server(s)->stats,
                                             jtree_add_array(server, "recentErrors"));
        }
    return NULL;
}

static const char *command_hosts(void *daemon, json_object *request, json_object *reply,
                                 ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, jtree_get_bytes(request, "server"));

    if (!service)
        return "it has no such server";

    const Server *server = service_server(service);
    const SandboxConfig *sandbox = &server->config.sandbox;
    jtree_put_bool(reply, "isWatched",
                   sandbox->is_on && network_has_egress(sandbox->network, sandbox->secrets));
    host_log_describe(&server->hosts, reply);
    return NULL;
}

static const char *command_restart(void *daemon, json_object *request, json_object *reply,
                                   ControlCall *call) {
    PoolDaemon *d = daemon;
    Slice name = jtree_get_bytes(request, "server");
    Service *service = services_find(d->services, name);

    if (!service && (name.data || !control_is_administrators(call)))
        return "it has no such server";
    if (service)
        service_retire(service, "Connection closed: the server was restarted");
    else if (!d->pool.stopping)
        restart_begin(&d->restart, request);
    return NULL;
}

static const char *command_reload(void *daemon, json_object *request, json_object *reply,
                                  ControlCall *call) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    PoolDaemon *d = daemon;

    d->expect_files_until = 0;
    if (!pool_read_request(d, request, MISSING_IS_WARNING, &config)) {
        if (d->configured)
            return "the file is refused, and the old configuration stays";
        front_links_send_hello(&d->fronts);
        return "the file is refused, so the pool serves nothing";
    }

    int pins = control_take_descriptor(call);
    if (pins >= 0)
        pin_store_open(&d->pins, pins);
    d->paths.has_neighbours = jtree_get_bool(request, "hasNeighbours");

    int r = pool_configure(d, &config);
    return r < 0 ? strerror(-r) : NULL;
}

/* The socket's directory may come as a descriptor, so that no server can reach it by path. */
static const char *command_records(void *daemon, json_object *request, json_object *reply,
                                   ControlCall *call) {
    Recorder *recorder = &((PoolDaemon *)daemon)->pool.recorder;
    AUTO_CLOSE int dir = control_take_descriptor(call);

    if (dir >= 0 && control_is_administrators(call))
        recorder_set_dir(recorder, fd_take(&dir));
    recorder_flush(recorder);
    return NULL;
}

const ControlCommand pool_commands[] = {
    {"records", FOR_PORTAL, command_records},
    {"status", FOR_OBSERVER | FOR_PORTAL, command_status},
    {"sessions", FOR_PORTAL, sessions_command},
    {"kill", FOR_PORTAL, kill_command},
    {"access", FOR_PORTAL, access_command},
    {"hosts", FOR_PORTAL, command_hosts},
    {"restart", FOR_PORTAL, command_restart},
    {"reload", FOR_ADMINISTRATOR, command_reload},
    {"probe", FOR_ADMINISTRATOR, probe_command},
    {"install", FOR_ADMINISTRATOR, install_command},
    {"package", FOR_ADMINISTRATOR, package_command},
    {"tools", FOR_ADMINISTRATOR, tools_command},
    {"approve", FOR_PORTAL, approve_command},
    {"withheld", FOR_PORTAL, withheld_command},
    {"overview", FOR_PORTAL, overview_command},
    {"credentials", FOR_PORTAL, credentials_command},
    {"switched", FOR_PORTAL, switched_command},
    {"watch", FOR_PORTAL, watch_command},
    {"try", FOR_PORTAL, try_command},
    {"snapshot", FOR_ADMINISTRATOR, snapshot_command},
    {0},
};
