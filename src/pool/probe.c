#include "pool/probe.h"

#include <errno.h>

#include "base/text.h"
#include "era/to-modern.h"
#include "pool/configure.h"
#include "pool/server.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

#define TOOLS_MAX 10000
#define PAGES_MAX 100
#define ANSWER_TIME (30 * SECOND)

/* A broadcast server need not speak MCP, so it only has to stay alive for this long. */
#define SILENT_TIME SECOND

#define DISCOVER_TIME (2 * SECOND)

typedef struct Probe {
    ControlCall *call;
    json_object *reply, *tools;
    Server *server;
    Process *process;
    usec_t executed;
    unsigned last_id;
    Method asked;
    bool is_modern;
    Buffer refusal; /* of "initialize" */
    Buffer errors;
    Alarm deadline;
} Probe;

static void probe_free(Probe *p) {
    process_stop(&p->process);
    alarm_clear(&p->deadline);
    buffer_clear(&p->errors);
    buffer_clear(&p->refusal);
    free(p);
}

/* `failure` is absent if all went well. */
static void probe_finish(Probe *p, Slice failure) {
    json_put_bool(p->reply, "ok", !failure.data);
    if (failure.data) {
        json_object *lines = json_add_array(p->reply, "stderr");

        json_put_text(p->reply, "failure", slice_head(failure, 500));
        for (Slice rest = buffer_slice(&p->errors), line; slice_split(&rest, '\n', &line);)
            json_append(lines, json_object_new_string_len(line.data, (int)line.size));
    }
    control_finish(p->call);
    probe_free(p);
}

static void probe_write(Probe *p, const Buffer *line) {
    Rope rope = rope_of(buffer_slice(line), NULL);

    process_write(p->process, &rope);
}

static void probe_ask(Probe *p, Method method, Slice cursor) {
    AUTO_BUFFER Buffer line = {0};

    if (p->asked == METHOD_INITIALIZE && !p->is_modern)
        buffer_append(&line, SLICE(JSONRPC_INITIALIZED "\n"));
    buffer_printf(&line, "{\"jsonrpc\":\"2.0\",\"id\":%u,\"method\":\"%s\",\"params\":{",
                  ++p->last_id, method == METHOD_DISCOVER ? "server/discover" : "tools/list");
    json_write_member(&line, "cursor", cursor);
    json_write_member(&line, "_meta",
                      p->is_modern ? SLICE("{" TO_MODERN_OWN_META "}") : SLICE_NONE);
    buffer_append(&line, SLICE("}}"));
    p->asked = method;
    probe_write(p, &line);
}

static void probe_ask_for_tools(Probe *p, Slice cursor) {
    probe_ask(p, METHOD_TOOLS_LIST, cursor);
    alarm_set(&p->deadline, ANSWER_TIME);
}

static void probe_discover(Probe *p) {
    p->is_modern = true;
    probe_ask(p, METHOD_DISCOVER, SLICE_NONE);
}

/* The server's first word on what is wrong is the one that helps. */
static Slice probe_failure(const Probe *p, Slice otherwise) {
    return p->asked == METHOD_DISCOVER && p->refusal.size > 0 ? buffer_slice(&p->refusal)
                                                              : otherwise;
}

static void probe_on_error(Probe *p, Slice error) {
    if (p->asked != METHOD_INITIALIZE || p->server->config->era != ERA_SETTING_AUTO) {
        probe_finish(p, probe_failure(p, error));
        return;
    }
    buffer_append(&p->refusal, error);
    probe_discover(p);
    alarm_set(&p->deadline, DISCOVER_TIME);
}

static void probe_on_greeting(Probe *p, Slice result) {
    char storage[64];

    process_set_running(p->process);
    json_put_seconds(p->reply, "startSeconds", clock_now() - p->executed);
    json_put_text(p->reply, "revision",
                  p->is_modern ? SLICE(REVISION_STATELESS)
                               : json_string_content(json_find(result, "protocolVersion"), storage,
                                                     sizeof storage));
    p->tools = json_add_array(p->reply, "tools");
    if (json_find(json_find(result, "capabilities"), "tools").data)
        probe_ask_for_tools(p, SLICE_NONE);
    else
        probe_finish(p, SLICE_NONE);
}

static void probe_on_tools(Probe *p, Slice result) {
    Slice tools = json_find(result, "tools"), cursor = json_find(result, "nextCursor");
    Slice rest = json_is_array(tools) ? json_inside(tools) : SLICE_NONE;

    for (Slice tool; json_length(p->tools) < TOOLS_MAX && (tool = json_take_token(&rest)).data;) {
        AUTO_BUFFER Buffer name = {0};
        char storage[256];

        text_write_escaped(&name,
                           json_string_content(json_find(tool, "name"), storage, sizeof storage));
        json_append(p->tools, json_object_new_string(buffer_string(&name)));
    }
    if (json_is_string(cursor) && p->last_id <= PAGES_MAX)
        probe_ask_for_tools(p, cursor);
    else
        probe_finish(p, SLICE_NONE);
}

static void probe_on_line(void *owner, LineKind kind, LineReader *line) {
    Probe *p = owner;

    if (kind != LINE_JSON || envelope_is_batch(&line->envelope)) {
        process_log_line(p->process, "not JSON-RPC", line);
        return;
    }

    Message m = envelope_message(&line->envelope, 0);
    if (m.kind != MESSAGE_RESPONSE || p->last_id == 0 ||
        jsonrpc_parse_own_id(message_get(&m, FIELD_ID)) != p->last_id)
        return;
    if (!message_has(&m, FIELD_RESULT))
        probe_on_error(p, message_get(&m, FIELD_ERROR));
    else if (p->asked != METHOD_TOOLS_LIST)
        probe_on_greeting(p, message_get(&m, FIELD_RESULT));
    else
        probe_on_tools(p, message_get(&m, FIELD_RESULT));
}

static void probe_on_executed(void *owner) {
    Probe *p = owner;
    AUTO_BUFFER Buffer line = {0};

    p->executed = clock_now();
    if (server_is_broadcast(p->server)) {
        alarm_set(&p->deadline, SILENT_TIME);
        return;
    }
    if (p->server->config->era == ERA_SETTING_MODERN) {
        probe_discover(p);
        return;
    }
    p->asked = METHOD_INITIALIZE;
    jsonrpc_write_initialize(&line, ++p->last_id, REVISION_LATEST);
    probe_write(p, &line);
}

static void probe_on_deadline(Alarm *alarm) {
    Probe *p = CONTAINER_OF(alarm, Probe, deadline);

    probe_finish(p, p->last_id == 0 ? SLICE_NONE
                                    : probe_failure(p, SLICE("It did not answer tools/list")));
}

static void probe_on_ended(void *owner, const Ending *ending) {
    probe_finish(owner, probe_failure(owner, slice_of(ending->message)));
}

static const ProcessOps ops = {probe_on_executed, probe_on_line, probe_on_ended};

/* A probe must not cost anyone their session. */
static bool has_room(const Slots *slots) {
    return slots->load.used - slots->load.stopping < slots->max;
}

/* The one in effect, if it is the same and has room, so that the two share one first start. */
static int find_or_make_server(Pool *pool, ServerConfig *wanted, Server **server) {
    *server = pool_find_server(pool, slice_of(wanted->name));
    if (*server && has_room(&(*server)->slots) &&
        server_config_same_process((*server)->config, wanted) &&
        (*server)->config->start_timeout == wanted->start_timeout &&
        !server_is_backing_off(*server))
        return 0;

    int r = server_new(pool, wanted, server);
    if (r >= 0)
        (*server)->unlisted = true;
    return r;
}

const char *probe_command(void *pool, json_object *request, json_object *reply, ControlCall *call) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    ServerConfig *wanted = NULL;

    if (!pool_read_request(pool, request, MISSING_IS_FINE, &config) ||
        !(wanted = pool_config_find(&config, json_get_string(request, "server"))))
        return "it cannot use the file";

    if (!has_room(&((Pool *)pool)->launcher.slots))
        return "it has no room for another process (maxProcesses)";

    Probe *p = calloc(1, sizeof *p);
    int r;
    if (!p)
        return strerror(ENOMEM);
    if ((r = alarm_init(&p->deadline, probe_on_deadline)) < 0 ||
        (r = find_or_make_server(pool, wanted, &p->server)) < 0 ||
        (r = process_new(p->server, &(Tenant){0}, &ops, p, &p->process)) < 0) {
        probe_free(p);
        return launcher_explain(r);
    }

    p->call = call;
    p->reply = reply;
    p->process->errors.tail = &p->errors;
    control_defer(call);
    return NULL;
}
