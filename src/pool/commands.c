#include "pool/commands.h"

#include "base/daemon.h"
#include "pool/broadcast.h"
#include "pool/call.h"
#include "pool/configure.h"
#include "pool/group.h"
#include "pool/probe.h"
#include "pool/record.h"
#include "pool/server.h"

static const char *health_of(const Server *server) {
    return server_is_failing(server) ? "failing" : server->slots.load.used > 0 ? "running" : "idle";
}

/* All that is known so far. */
static const char *era_of(const Eras *eras) {
    if (eras->modern == ERA_SPOKEN)
        return eras->legacy == ERA_SPOKEN ? "both" : "modern";
    return eras->legacy == ERA_SPOKEN ? "legacy" : "unknown";
}

static void describe_server(const Server *server, json_object *out) {
    const ServerConfig *config = server->config;
    size_t n_streams = server->broadcast ? broadcast_count_streams(server->broadcast) : 0;
    size_t n_calls = 0;

    LIST_FOREACH(Session, session, &server->sessions, server_node) {
        n_streams += session_is_listening(session);
        n_calls += session->n_calls;
    }
    LIST_FOREACH(Group, group, &server->groups, server_node)
        LIST_FOREACH(Session, session, &group->sessions, group_node) {
            const Call *call = LIST_FIRST(&session->calls, Call, node);

            if (group->is_stateless && call)
                ++*(call->method == METHOD_LISTEN ? &n_streams : &n_calls);
        }
    json_put_text(out, "name", slice_of(config->name));
    json_put_text(out, "scope", slice_of(scope_names[config->scope]));
    json_put_text(out, "era", slice_of(era_of(&server->eras)));
    json_put_text(out, "health", slice_of(health_of(server)));
    json_put_int(out, "processes", server->slots.load.used);
    json_put_int(out, "spares", server->spares.count);
    json_put_int(out, "maxProcesses", config->max_processes);
    json_put_int(out, "sessions", server->n_sessions);
    json_put_int(out, "streams", (int64_t)n_streams);
    json_put_int(out, "callsInFlight", (int64_t)n_calls);
    stats_describe(&server->stats, out);

    json_object *paths = json_add_object(out, "paths"), *keepers = json_add_array(out, "keepers");
    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        json_put_text(paths, endpoint_names[i], slice_of(config->paths[i]));
    LIST_FOREACH(Process, process, &server->processes, server_node)
        if (process->state != PROCESS_QUEUED)
            json_append(keepers, json_object_new_int64((int64_t)process->keeper.key));
}

static const char *command_status(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    const Pool *pool = userdata;

    if (clock_now() < pool->expect_files_until)
        json_put_bool(reply, "again", true);
    json_put_int(reply, "pid", getpid());
    json_put_text(reply, "version", SLICE(PACKAGE_VERSION));
    json_put_bool(reply, "outdated", daemon_is_outdated());
    json_put_bool(reply, "restarting", pool->restarting || pool->stopping);
    json_put_bool(reply, "draining", pool->terms.draining);
    if (*pool->terms.node.text)
        json_put_text(reply, "node", slice_of(pool->terms.node.text));
    if (!pool->configured)
        json_put_text(reply, "problem", SLICE(POOL_UNCONFIGURED));
    if (*pool->terms.public_url)
        json_put_text(reply, "publicUrl", slice_of(pool->terms.public_url));

    json_object *servers = json_add_array(reply, "servers");
    LIST_FOREACH(Server, server, &pool->servers, node)
        if (!server->unlisted)
            describe_server(server, json_add_object(servers, NULL));
    return NULL;
}

static void describe_session(const Session *session, json_object *out) {
    usec_t now = clock_now();
    SessionIdText id;

    json_put_text(out, "session", session_id_prefix(&session->id, &id));
    json_put_text(out, "server", slice_of(session->server->config->name));
    json_put_text(out, "user", slice_of(session->user));
    json_put_text(out, "address", slice_of(session->address));
    json_put_text(out, "client", slice_of(session->client));
    json_put_text(out, "transport", slice_of(session->transport == TRANSPORT_SSE ? "sse" : "http"));
    json_put_text(out, "revision", slice_of(session->version));
    json_put_int(out, "pid", session->group->backend ? session->group->backend->process->pid : 0);
    json_put_bool(out, "stream", session_is_listening(session));
    json_put_int(out, "callsInFlight", (int64_t)session->n_calls);
    json_put_seconds(out, "ageSeconds", now - session->began);
    json_put_seconds(out, "idleSeconds", session->n_calls > 0 ? 0 : now - session->last_used);
}

static const char *command_sessions(void *userdata, json_object *request, json_object *reply,
                                    ControlCall *call) {
    json_object *sessions = json_add_array(reply, "sessions");

    LIST_FOREACH(Server, server, &((Pool *)userdata)->servers, node)
        LIST_FOREACH(Session, session, &server->sessions, server_node)
            describe_session(session, json_add_object(sessions, NULL));
    return NULL;
}

static const char *command_kill(void *userdata, json_object *request, json_object *reply,
                                ControlCall *call) {
    LIST_FOREACH(Server, server, &((Pool *)userdata)->servers, node)
        LIST_FOREACH(Session, session, &server->sessions, server_node) {
            SessionIdText id;

            if (!slice_equal(session_id_prefix(&session->id, &id),
                             json_get_bytes(request, "session")))
                continue;
            session_end(
                session,
                &(Ending){.message = "Connection closed: an administrator ended the session"});
            return NULL;
        }
    return "the session has ended already";
}

static const char *command_restart(void *userdata, json_object *request, json_object *reply,
                                   ControlCall *call) {
    Slice name = json_get_bytes(request, "server");
    Server *server = pool_find_server(userdata, name);

    if (name.data && !server)
        return "it has no such server";
    if (server)
        server_retire(server, "Connection closed: the server was restarted");
    else
        pool_restart(userdata);
    return NULL;
}

static const char *command_reload(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    Pool *pool = userdata;

    pool->expect_files_until = 0;
    if (!pool_read_request(pool, request, MISSING_IS_WARNING, &config))
        return pool->configured ? "the file is refused, and the old configuration stays"
                                : "the file is refused, so the pool serves nothing";

    int r = pool_configure(pool, &config);
    return r < 0 ? strerror(-r) : NULL;
}

const ControlCommand pool_commands[] = {
    {"status", true, command_status},
    {"sessions", false, command_sessions},
    {"kill", false, command_kill},
    {"restart", false, command_restart},
    {"reload", false, command_reload},
    {"probe", false, probe_command},
    {0},
};
