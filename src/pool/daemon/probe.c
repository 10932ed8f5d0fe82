/*
 * The probe is a client like any other, so it finds the server's era as a session would. It has an
 * Upstream of its own: what it learns may be of a command that is not, or no longer, in effect.
 */
#include "pool/daemon/probe.h"

#include <errno.h>

#include "base/path.h"
#include "base/text.h"
#include "era/client-message.h"
#include "pool/daemon/configure.h"
#include "pool/service/pinning.h"
#include "pool/service/worker.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"
#include "protocol/mcp/revision.h"

#define TOOLS_MAX 10000
#define PAGES_MAX 100
#define ANSWER_TIME (30 * SECOND)

/* A broadcast server need not speak MCP, so it only has to stay alive for this long. */
#define SILENT_TIME SECOND

typedef struct Probe {
    ControlCall *call;
    json_object *reply, *tools;
    Service *service;
    Process *process; /* under broadcast, in the place of the next four */
    Upstream *upstream;
    Group *group;
    Client *client;
    Worker *worker;
    Credentials credentials;
    bool is_in_effect; /* its entry is no file's, which may have yet to be reloaded */
    unsigned n_pages;
    Buffer answer; /* to its latest call, until `next` has read it */
    Task next;
    Buffer failure; /* in the relay's words */
    Alarm deadline;
} Probe;

static void probe_free(Probe *p) {
    if (p->worker)
        translator_fail(worker_translator(p->worker), &(Ending){.message = "The probe is over"});
    worker_free(&p->worker);
    if (p->client && client_group(p->client))
        client_leave(p->client);
    client_free(&p->client);
    group_free(&p->group);
    upstream_free(&p->upstream);
    process_stop(&p->process);
    task_cancel(&p->next);
    alarm_clear(&p->deadline);
    buffer_clear(&p->answer);
    credentials_clear(&p->credentials);
    buffer_clear(&p->failure);
    free(p);
}

/* One that has waited for another first start, which failed, has never run itself. */
static Slice last_words(const Probe *p) {
    const Process *process = p->process ?: worker_process(p->worker);

    return process_pid(process) == 0 &&
                   server_processes_is_backing_off(service_processes(p->service))
               ? slice_of(service_server(p->service)->stats.last_words)
               : process_last_words(process);
}

/* `failure` is absent if all went well. */
static void probe_finish(Probe *p, Slice failure) {
    json_put_bool(p->reply, "ok", !failure.data);
    if (failure.data) {
        json_put_text(p->reply, "failure", slice_head(failure, 500));
        json_put_lines(p->reply, "stderr", last_words(p));
    }
    control_finish(p->call);
    probe_free(p);
}

static int probe_send(Probe *p, Slice text) {
    CLEANUP(envelope_free) Envelope *envelope = envelope_new();
    Translator *t = worker_translator(p->worker);
    Call *call;

    if (!envelope || !text.data || envelope_feed(envelope, text) < 0 ||
        envelope_finish(envelope) < 0)
        return -ENOMEM;

    Message m = envelope_message(envelope, 0);
    if (m.kind != MESSAGE_REQUEST) {
        client_message_take(p->client, &m);
        return 0;
    }
    if ((m.method == METHOD_INITIALIZE && !client_keep_handshake(p->client, &m)) ||
        client_request_prepare(t, p->client, &m) < 0 ||
        !(call = call_new(translator_backend(t), p->client, &m, SLICE_NONE, p)))
        return -ENOMEM;
    client_request_forward(call, &m);
    return 0;
}

static void ask_for_tools(Probe *p, Slice cursor) {
    AUTO_BUFFER Buffer request = {0};

    buffer_printf(&request, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\",\"params\":{");
    json_write_member(&request, "cursor", cursor);
    buffer_append(&request, SLICE("}}"));
    alarm_set(&p->deadline, ANSWER_TIME);
    if (p->failure.size > 0)
        probe_finish(p, buffer_slice(&p->failure));
    else if (request.failed || probe_send(p, buffer_slice(&request)) < 0)
        probe_finish(p, SLICE(CALL_NO_MEMORY));
}

static void on_greeting(Probe *p, Slice result) {
    char storage[64];

    json_put_seconds(p->reply, "startSeconds", process_age(worker_process(p->worker)));
    json_put_text(
        p->reply, "revision",
        translator_is_modern(worker_translator(p->worker))
            ? SLICE(REVISION_STATELESS)
            : json_string_content(json_find(result, "protocolVersion"), storage, sizeof storage));
    p->tools = json_add_array(p->reply, "tools");
    if (!json_find(json_find(result, "capabilities"), "tools").data)
        probe_finish(p, SLICE_NONE);
    else if (probe_send(p, SLICE(JSONRPC_INITIALIZED)) < 0)
        probe_finish(p, SLICE(CALL_NO_MEMORY));
    else
        ask_for_tools(p, SLICE_NONE);
}

static void on_tools(Probe *p, Slice result) {
    Slice tools = json_find(result, "tools"), cursor = json_find(result, "nextCursor");
    Slice rest = json_is_array(tools) ? json_inside(tools) : SLICE_NONE;

    for (Slice tool; json_length(p->tools) < TOOLS_MAX && (tool = json_take_token(&rest)).data;) {
        AUTO_BUFFER Buffer name = {0};
        char storage[256];

        text_write_escaped(&name,
                           json_string_content(json_find(tool, "name"), storage, sizeof storage));
        json_append(p->tools, json_object_new_string(buffer_string(&name)));
        if (p->is_in_effect)
            pinning_note_probed(p->service, tool);
    }
    if (json_is_string(cursor) && ++p->n_pages < PAGES_MAX)
        ask_for_tools(p, cursor);
    else
        probe_finish(p, SLICE_NONE);
}

static void read_answer(Task *task) {
    Probe *p = CONTAINER_OF(task, Probe, next);
    AUTO_BUFFER Buffer text = p->answer;
    Slice answer = text.failed ? SLICE_NONE : buffer_slice(&text);
    Slice result = json_find(answer, "result"), error = json_find(answer, "error");

    p->answer = (Buffer){0};
    if (result.data)
        (p->tools ? on_tools : on_greeting)(p, result);
    else if (error.data)
        probe_finish(p, error);
    else
        probe_finish(p, p->failure.size > 0 ? buffer_slice(&p->failure) : SLICE(CALL_NO_MEMORY));
}

static bool on_answer(void *probe, Call *call, const Answer *answer) {
    rope_write(&((Probe *)probe)->answer, answer->reply);
    return true;
}

static void on_call_ended(void *probe, Call *call, Outcome outcome, const char *cause) {
    Probe *p = probe;

    if (cause) {
        buffer_clear(&p->answer);
        buffer_append(&p->failure, slice_of(cause));
    }
    task_run_this_turn(&p->next);
}

static void on_notify(void *probe, Subject subject, Call *call, const Rope *notification) {
}

static Reach on_ask(void *probe, Call *call, const Rope *request) {
    return REACH_NO_STREAM;
}

/* An answer that has come just before still counts. */
static void on_worker_lost(void *probe, Worker *w, const Ending *ending) {
    Probe *p = probe;

    translator_fail(worker_translator(w), ending);
    if (p->failure.size == 0)
        buffer_append(&p->failure, slice_of(ending->message));
    if (p->failure.failed)
        probe_finish(p, SLICE(CALL_NO_MEMORY));
    else
        read_answer(&p->next);
}

static int start_as_client(Probe *p, Service *service) {
    static const ClientOps client_ops = {on_answer, on_notify, on_ask, .call_ended = on_call_ended};
    static const WorkerOps worker_ops = {.lost = on_worker_lost};
    AUTO_BUFFER Buffer initialize = {0};
    Server *server = service_server(service);
    int r = upstream_new(&server->log, &server->pool->terms, &p->upstream);

    if (r < 0)
        return r;
    upstream_set_eras(p->upstream, (Eras){ERA_UNKNOWN, ERA_UNKNOWN});
    upstream_configure(p->upstream,
                       &(BackendSettings){.start_has_deadline = server->config.start_timeout > 0});
    if (!(p->group = group_new(upstream_context(p->upstream), SHARING_NONE, false, p)) ||
        !(p->client = client_new(SLICE("probe"), false, &client_ops, p)))
        return -ENOMEM;
    client_join(p->group, p->client);

    if ((r = worker_new(service, p->upstream, p->group,
                        &(Tenant){.env = p->credentials.env, .is_trial = true}, &worker_ops, p,
                        &p->worker)) < 0)
        return r;
    jsonrpc_write_initialize(&initialize, 1, REVISION_LATEST);
    return initialize.failed ? -ENOMEM : probe_send(p, buffer_slice(&initialize));
}

static void on_broadcast_line(void *probe, LineKind kind, LineReader *line) {
}

static void on_broadcast_ended(void *probe, const Ending *ending) {
    probe_finish(probe, slice_of(ending->message));
}

static void on_broadcast_executed(void *probe) {
    alarm_set(&((Probe *)probe)->deadline, SILENT_TIME);
}

static int start_broadcast(Probe *p, Service *service) {
    static const ProcessOps ops = {on_broadcast_line, on_broadcast_ended,
                                   .executed = on_broadcast_executed};

    return process_new(service_processes(service), &(Tenant){0}, &ops, p, &p->process);
}

static int probe_start(Probe *p, Service *service) {
    p->service = service;
    return (server_is_broadcast(service_server(service)) ? start_broadcast
                                                         : start_as_client)(p, service);
}

static void on_deadline(Alarm *alarm) {
    Probe *p = CONTAINER_OF(alarm, Probe, deadline);

    probe_finish(p, p->process ? SLICE_NONE : SLICE("It did not answer tools/list"));
}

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
static int choose_credentials(Probe *p, const AccessConfig *access, json_object *request) {
    Caller caller = {.user = json_get_bytes(request, "user"),
                     .claims = json_get_bytes(request, "claims")};
    size_t number = (size_t)json_get_int(request, "number");

    if (caller.user.data && !access->header_env)
        return access_credentials(access, &caller, &p->credentials);
    json_put_bytes(p->reply, "as", slice_of(access_trial_user(access, number)));
    json_put_bool(p->reply, "hasNext", access_trial_user(access, number + 1));
    return access_trial_credentials(access, number, &p->credentials);
}

const char *probe_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    const PoolDaemon *d = daemon;
    ServerConfig *wanted = NULL;

    /* With no file, it is the server as it is in effect. */
    Service *service = services_find(d->services, json_get_bytes(request, "server"));
    if (json_get_bytes(request, "path").size > 0 &&
        (!pool_read_request(d, request, MISSING_IS_FINE, &config) ||
         !(wanted = pool_config_find(&config, json_get_string(request, "server")))))
        return "it cannot use the file";
    if (!wanted && !service)
        return "it has no such server";
    if (access_is_personal(wanted ? &wanted->access : &service_server(service)->config.access))
        return "it is started only with a person's own credentials";
    if (!wanted && !slots_admit_trial(server_processes_slots(service_processes(service))))
        return "the server has no room for another process (maxProcesses)";
    if (!slots_admit_trial(launcher_slots(d->launcher)))
        return "it has no room for another process (maxProcesses)";

    Probe *p = malloc(sizeof *p);
    int r;
    if (!p)
        return strerror(ENOMEM);
    *p = (Probe){.call = call, .reply = reply, .is_in_effect = !wanted};
    list_closed_paths(&(wanted ?: &service_server(service)->config)->sandbox, reply);
    task_init(&p->next, read_answer);
    if ((r = alarm_init(&p->deadline, on_deadline)) < 0 ||
        (wanted && (r = find_or_make_service(d->services, wanted, &service)) < 0) ||
        (r = choose_credentials(p, &service_server(service)->config.access, request)) < 0 ||
        (r = probe_start(p, service)) < 0) {
        probe_free(p);
        return process_explain(r);
    }
    control_defer(call);
    return NULL;
}
