#include "pool/daemon/session-commands.h"

#include "pool/daemon/pool-daemon.h"
#include "pool/service/pool-session.h"

/* Of a page: how many are looked at, and for how many anything is done. */
#define LOOKS_MAX 5000
#define MATCHES_MAX 200

static bool is_wanted(const PoolSession *s, Slice id, Slice user) {
    const Session *session = pool_session_http(s);
    SessionIdText storage;

    if (user.size > 0)
        return slice_equal(session_caller(session).user, user);
    return !session_is_stateless(session) &&
           slice_starts_with(session_prefix(session, &storage), slice_head(id, SESSION_ID_PREFIX));
}

/* `visit` may end the session. */
static void visit_page(Services *services, json_object *request, json_object *reply,
                       void (*visit)(PoolSession *s, json_object *reply)) {
    Slice id = json_get_bytes(request, "session"), user = json_get_bytes(request, "user");
    uint64_t after = (uint64_t)json_get_int(request, "after");
    size_t n_looks = 0, n_matches = 0;

    for (PoolSession *s; (s = services_session_after(services, after)); n_looks++) {
        if (n_looks == LOOKS_MAX || n_matches == MATCHES_MAX) {
            json_put_int(reply, "next", (int64_t)after);
            return;
        }
        after = pool_session_serial(s);
        if (is_wanted(s, id, user)) {
            n_matches++;
            visit(s, reply);
        }
    }
}

static void describe_session(PoolSession *s, json_object *reply) {
    json_object *out = json_add_object(json_member(reply, "sessions", json_type_array), NULL);
    const Server *server = pool_session_server(s);
    const Session *session = pool_session_http(s);
    const SessionInfo *info = session_info(session);
    size_t n_calls = session_count_pending(session);
    usec_t now = clock_now();
    SessionIdText id;

    json_put_text(out, "session", session_prefix(session, &id));
    json_put_text(out, "server", slice_of(server->config.name));
    json_put_text(out, "user", session_caller(session).user);
    json_put_text(out, "address", slice_of(info->address));
    json_put_text(out, "client", slice_of(info->client));
    json_put_text(out, "transport", slice_of(info->transport == TRANSPORT_SSE ? "sse" : "http"));
    json_put_text(out, "revision", slice_of(info->version));
    json_put_int(out, "pid", pool_session_pid(s));
    json_put_bool(out, "stream", session_is_listening(session));
    json_put_int(out, "callsInFlight", (int64_t)n_calls);
    json_put_seconds(out, "ageSeconds", now - info->began);
    json_put_seconds(out, "idleSeconds", n_calls > 0 ? 0 : now - info->last_used);
}

const char *sessions_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Services *services = ((PoolDaemon *)daemon)->services;
    json_object *processes = json_add_array(reply, "processes");

    json_add_array(reply, "sessions");
    if (json_get_int(request, "after") == 0)
        for (Service *service = NULL; (service = services_next(services, service));)
            service_describe_processes(service, processes);
    visit_page(services, request, reply, describe_session);
    return NULL;
}

static void end_session(PoolSession *s, json_object *reply) {
    const Session *session = pool_session_http(s);

    json_put_int(reply, "sessions",
                 json_get_int(reply, "sessions") + !session_is_stateless(session));
    json_put_int(reply, "calls",
                 json_get_int(reply, "calls") + (int64_t)session_count_pending(session));
    pool_session_end(s,
                     &(Ending){.message = "Connection closed: an administrator ended the session"});
}

const char *kill_command(void *daemon, json_object *request, json_object *reply,
                         ControlCall *call) {
    if (json_get_bytes(request, "user").size == 0 &&
        json_get_bytes(request, "session").size < SESSION_ID_PREFIX)
        return "the request names no session and no user";
    visit_page(((PoolDaemon *)daemon)->services, request, reply, end_session);
    return NULL;
}
