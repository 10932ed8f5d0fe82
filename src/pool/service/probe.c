/*
 * The probe is a client like any other, so it detects the server's era as a session would. It has
 * its own Upstream, since the probed command may not be the one that is in effect.
 */
#include "pool/service/probe.h"

#include <errno.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/era/client-message.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"
#include "pool/service/pinning.h"
#include "pool/service/service-private.h"

#define TOOLS_MAX 10000
#define PAGES_MAX 100
#define ANSWER_TIME (30 * SECOND)

/* A broadcast server need not speak MCP, so it only has to stay alive for this long. */
#define SILENT_TIME SECOND

struct Probe {
    void (*done)(void *owner, Slice tools);
    void *owner;
    json_object *reply, *tools;
    Buffer definitions;
    Service *service;
    Process *process; /* for a broadcast server, instead of the next four */
    Upstream *upstream;
    Group *group;
    Client *client;
    Worker *worker;
    bool is_in_effect, reports_definitions;
    unsigned n_pages;
    Buffer answer; /* the reply to its latest call, until `next` has read it */
    Task next;
    Buffer failure; /* in the relay's words */
    Alarm deadline;
};

static void probe_free(Probe *p) {
    if (p->worker)
        translator_fail(worker_translator(p->worker),
                        &(CloseReason){.message = "The probe is over"});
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
    buffer_clear(&p->definitions);
    buffer_clear(&p->failure);
    free(p);
}

/* A process that was queued behind a failed first start never ran, so use that start's stderr. */
static Slice stderr_tail(const Probe *p) {
    const Process *process = p->process ?: worker_process(p->worker);

    return process_pid(process) == 0 &&
                   server_processes_is_backing_off(service_processes(p->service))
               ? slice_of(service_server(p->service)->stats.stderr_tail)
               : process_stderr_tail(process);
}

/* `failure` is absent if all went well. */
static void probe_finish(Probe *p, Slice failure) {
    AUTO_BUFFER Buffer tools = {0};
    void (*done)(void *, Slice) = p->done;
    void *owner = p->owner;

    jwrite_to(&tools, J_ARRAY(NULL, J_BUFFER(NULL, &p->definitions)));
    if (!failure.data && tools.failed)
        failure = SLICE(CALL_NO_MEMORY);
    jtree_put_bool(p->reply, "ok", !failure.data);
    if (!failure.data && p->reports_definitions)
        jtree_put_bytes(p->reply, "definitions", buffer_slice(&tools));
    if (failure.data) {
        jtree_put_text(p->reply, "failure", slice_head(failure, 500));
        jtree_put_lines(p->reply, "stderr", stderr_tail(p));
        if (process_wants_oauth(p->process ?: worker_process(p->worker)))
            jtree_put_bool(p->reply, "wantsOauth", true);
    }
    probe_free(p);
    done(owner, buffer_slice(&tools));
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
        !(call = call_new(p->client, &m, SLICE_NONE, p)))
        return -ENOMEM;
    client_request_forward(t, call, &m);
    return 0;
}

static void ask_for_tools(Probe *p, Slice cursor) {
    AUTO_BUFFER Buffer request = {0};

    jwrite_to(&request, J_MESSAGE(J_INT("id", 1), J_STRING("method", "tools/list"),
                                  J_OBJECT("params", J_RAW("cursor", cursor))));
    alarm_set(&p->deadline, ANSWER_TIME);
    if (p->failure.size > 0)
        probe_finish(p, buffer_slice(&p->failure));
    else if (request.failed || probe_send(p, buffer_slice(&request)) < 0)
        probe_finish(p, SLICE(CALL_NO_MEMORY));
}

static void on_init_result(Probe *p, Slice result) {
    char storage[64];

    jtree_put_seconds(p->reply, "startSeconds", process_age(worker_process(p->worker)));
    jtree_put_text(
        p->reply, "revision",
        translator_is_modern(worker_translator(p->worker))
            ? SLICE(REVISION_STATELESS)
            : jtext_string_content(jtext_find(result, "protocolVersion"), storage, sizeof storage));
    p->tools = jtree_add_array(p->reply, "tools");
    if (!jtext_find(jtext_find(result, "capabilities"), "tools").data)
        probe_finish(p, SLICE_NONE);
    else if (probe_send(p, JSONRPC_INITIALIZED) < 0)
        probe_finish(p, SLICE(CALL_NO_MEMORY));
    else
        ask_for_tools(p, SLICE_NONE);
}

static void on_tools(Probe *p, Slice result) {
    Slice tools = jtext_find(result, "tools"), cursor = jtext_find(result, "nextCursor");
    Slice rest = jtext_is_array(tools) ? jtext_inside(tools) : SLICE_NONE;

    for (Slice tool; jtree_length(p->tools) < TOOLS_MAX && (tool = jtext_take_token(&rest)).data;) {
        AUTO_BUFFER Buffer name = {0};
        char storage[256];

        text_write_escaped(&name,
                           jtext_string_content(jtext_find(tool, "name"), storage, sizeof storage));
        jtree_append(p->tools, json_object_new_string(buffer_string(&name)));
        jwrite_append(&p->definitions, J_RAW(NULL, tool));
        if (p->is_in_effect)
            pinning_note_probed(p->service, tool);
    }
    if (jtext_is_string(cursor) && ++p->n_pages < PAGES_MAX)
        ask_for_tools(p, cursor);
    else
        probe_finish(p, SLICE_NONE);
}

static void read_answer(Task *task) {
    Probe *p = CONTAINER_OF(task, Probe, next);
    AUTO_BUFFER Buffer text = p->answer;
    Slice answer = text.failed ? SLICE_NONE : buffer_slice(&text);
    Slice result = jtext_find(answer, "result"), error = jtext_find(answer, "error");

    p->answer = (Buffer){0};
    if (result.data)
        (p->tools ? on_tools : on_init_result)(p, result);
    else if (error.data)
        probe_finish(p, error);
    else
        probe_finish(p, p->failure.size > 0 ? buffer_slice(&p->failure) : SLICE(CALL_NO_MEMORY));
}

static bool on_answer(void *probe, Call *call, const CallReply *answer) {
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

static Delivery on_ask(void *probe, Call *call, const Rope *request) {
    return DELIVERY_NO_STREAM;
}

/* An answer that arrived just before the loss still counts. */
static void on_worker_lost(void *probe, Worker *w, const CloseReason *reason) {
    Probe *p = probe;

    translator_fail(worker_translator(w), reason);
    if (p->failure.size == 0)
        buffer_append(&p->failure, slice_of(reason->message));
    if (p->failure.failed)
        probe_finish(p, SLICE(CALL_NO_MEMORY));
    else
        read_answer(&p->next);
}

static int start_as_client(Probe *p, Service *service, const Tenant *tenant) {
    static const ClientOps client_ops = {on_answer, on_notify, on_ask, .call_ended = on_call_ended};
    static const WorkerOps worker_ops = {.lost = on_worker_lost};
    AUTO_BUFFER Buffer initialize = {0};
    Server *server = service_server(service);
    int r = upstream_new(&server->log, &server->pool->shared, &p->upstream);

    if (r < 0)
        return r;
    upstream_set_eras(p->upstream, (Eras){ERA_UNKNOWN, ERA_UNKNOWN});
    upstream_configure(p->upstream,
                       &(BackendSettings){.start_has_deadline = server->config.start_timeout > 0});
    if (!(p->group = group_new(upstream_context(p->upstream), SHARING_NONE, false, p)) ||
        !(p->client = client_new(SLICE("probe"), false, &client_ops, p)))
        return -ENOMEM;
    client_join(p->group, p->client);

    if ((r = worker_new(service, p->upstream, p->group, tenant, &worker_ops, p, &p->worker)) < 0)
        return r;
    jsonrpc_write_initialize(&initialize, 1, REVISION_LATEST);
    return initialize.failed ? -ENOMEM : probe_send(p, buffer_slice(&initialize));
}

static void on_broadcast_line(void *probe, LineKind kind, LineReader *line) {
}

static void on_broadcast_ended(void *probe, const CloseReason *reason) {
    probe_finish(probe, slice_of(reason->message));
}

static void on_broadcast_executed(void *probe) {
    alarm_set(&((Probe *)probe)->deadline, SILENT_TIME);
}

static int start_broadcast(Probe *p, Service *service, const Tenant *tenant) {
    static const ProcessOps ops = {on_broadcast_line, on_broadcast_ended,
                                   .executed = on_broadcast_executed};

    return process_new(service_processes(service), tenant, &ops, p, &p->process);
}

static void on_deadline(Alarm *alarm) {
    Probe *p = CONTAINER_OF(alarm, Probe, deadline);

    probe_finish(p, p->process ? SLICE_NONE : SLICE("It did not answer tools/list"));
}

const char *probe_begin(const ProbeSpec *spec, Probe **probe) {
    Tenant tenant = {.env = (char **)spec->env, .is_trial = true, .candidate = spec->candidate};
    Service *service = spec->service;

    if (!slots_admit_trial(server_processes_slots(service->processes)))
        return "the server has no room for another process (maxProcesses)";
    if (!slots_admit_trial(launcher_slots(service->services->launcher)))
        return "it has no room for another process (maxProcesses)";

    Probe *p = spec->report ? malloc(sizeof *p) : NULL;
    if (!p)
        return strerror(ENOMEM);
    *p = (Probe){.done = spec->done,
                 .owner = spec->owner,
                 .reply = spec->report,
                 .service = service,
                 .is_in_effect = spec->is_in_effect,
                 .reports_definitions = spec->reports_definitions};
    task_init(&p->next, read_answer);

    int r = alarm_init(&p->deadline, on_deadline)
                ?: (server_is_broadcast(&service->server) ? start_broadcast
                                                          : start_as_client)(p, service, &tenant);
    if (r < 0) {
        probe_free(p);
        return process_explain(r);
    }
    *probe = p;
    return NULL;
}

void probe_cancel(Probe **probe) {
    if (*probe)
        probe_free(TAKE_PTR(*probe));
}

bool probe_add_values(const ServerConfig *config, char *const *given, char ***env) {
    bool has_all = !config->access.has_oauth;

    for (char **name = config->access.user_values; name && *name; name++) {
        const char *value = strv_env_get(given, slice_of(*name));
        AUTO_BUFFER Buffer assignment = {0};

        buffer_printf(&assignment, USER_VALUE_PREFIX "%s=%s", *name, value ?: "placeholder");
        has_all &= !assignment.failed && strv_env_put(env, assignment.data) == 0 && value;
    }
    return has_all;
}
