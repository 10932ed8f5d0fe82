#include "pool/handshake.h"

#include <errno.h>
#include <stdio.h>

#include "era/to-modern.h"
#include "pool/feed.h"
#include "pool/forward.h"
#include "pool/group.h"
#include "pool/server.h"
#include "pool/subscriptions.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

#define KEPT_MAX (16 * KIB)
#define TOOL_PAGES_MAX 100

/* These count from when the process has read all that we wrote, so a slow start is no silence. */
#define TICKS_TO_INITIALIZE 8
#define TICKS_TO_REPLACE 28
#define TICKS_TO_LIST 12

#define OWN_INFO "{\"name\":\"" PACKAGE_NAME "\",\"version\":\"" PACKAGE_VERSION "\"}"

/* Only the three standard keys: any other may hold a credential. */
static char *essence_of(Slice params) {
    Slice info = json_find(params, "clientInfo");
    AUTO_BUFFER Buffer out = {0};

    buffer_append_char(&out, '{');
    json_write_member(&out, "protocolVersion", json_find(params, "protocolVersion"));
    json_write_member(&out, "capabilities", json_find(params, "capabilities"));
    /* It is icons that make it large. */
    json_write_member(&out, "clientInfo", info.size <= KEPT_MAX / 2 ? info : SLICE("{"));
    if (info.size > KEPT_MAX / 2) {
        json_write_member(&out, "name", json_find(info, "name"));
        json_write_member(&out, "version", json_find(info, "version"));
        buffer_append_char(&out, '}');
    }
    buffer_append_char(&out, '}');
    return out.size <= KEPT_MAX ? buffer_take(&out) : NULL;
}

void handshake_note(Session *session, const Message *request) {
    Slice params = message_get(request, FIELD_PARAMS);
    char storage[256];
    Slice name = json_string_content(json_find(json_find(params, "clientInfo"), "name"), storage,
                                     sizeof storage);

    snprintf(session->client, sizeof session->client, "%.*s", SLICE_ARGS(name));
    free(session->handshake);
    session->handshake = essence_of(params);
    session->unreplayable = !session->handshake;
}

/* The members of the params. What a shared process offers must not depend on who came first. */
static char *params_for(const Session *session, const Message *request) {
    Slice version = SLICE("\"" REVISION_LATEST "\""), info = SLICE(OWN_INFO);
    Slice capabilities =
        SLICE("{\"sampling\":{},\"elicitation\":{},\"roots\":{\"listChanged\":true}}");
    AUTO_BUFFER Buffer out = {0};

    if (session_is_stateless(session)) {
        capabilities = message_get(request, FIELD_META_CAPABILITIES);
    } else if (!group_is_shared(session->group)) {
        Slice own = slice_of(session->handshake
                                 ?: "{\"protocolVersion\":\"" REVISION_HTTP_SSE
                                    "\",\"clientInfo\":" OWN_INFO "}");

        version = json_find(own, "protocolVersion");
        capabilities = json_find(own, "capabilities");
        info = json_find(own, "clientInfo");
    }

    json_write_member(&out, "protocolVersion", version);
    json_write_member(&out, "capabilities", SLICE(""));
    json_write_without(&out, capabilities, session->server->config->client_roots ? NULL : "roots");
    json_write_member(&out, "clientInfo", info);
    return buffer_take(&out);
}

static Eras *eras_of(const Backend *b) {
    return &b->group->server->eras;
}

static void keep_ticking(Backend *b) {
    timer_start(&b->handshake.tick, &b->group->server->pool->handshakes);
}

static void send_discover(Backend *b) {
    b->is_modern = true;
    b->handshake.discover_id = backend_request(b, "server/discover", SLICE_NONE);
    b->handshake.n_ticks = 0;
    /* Some old servers exit over a request that they do not know. */
    b->process->is_on_trial = eras_of(b)->modern != ERA_SPOKEN;
    if (b->process->is_on_trial)
        keep_ticking(b);
}

static void send_initialize(Backend *b) {
    b->is_modern = false;
    b->handshake.initialize_id = backend_request(b, "initialize", slice_of(b->handshake.params));
}

static bool prefers_modern(const Backend *b) {
    const Eras *eras = eras_of(b);

    return b->group->is_stateless ? eras->modern != ERA_NOT_SPOKEN : eras->legacy == ERA_NOT_SPOKEN;
}

static void begin(Backend *b) {
    b->handshake.stage = STAGE_GREETING;
    if (prefers_modern(b))
        send_discover(b);
    else
        send_initialize(b);
}

int handshake_prepare(Backend *b, const Session *session, const Message *request) {
    if (b->handshake.stage != STAGE_AWAITED)
        return 0;
    if (request->method == METHOD_INITIALIZE && !group_is_shared(b->group) && !prefers_modern(b)) {
        b->handshake.stage = STAGE_PASSED;
        return 0;
    }
    if (!(b->handshake.params = params_for(session, request)))
        return -ENOMEM;
    session->server->stats.revivals += session->founded;
    begin(b);
    return 0;
}

static void learn(Backend *b, Era *era, Era value) {
    Server *server = b->group->server;

    /* An old process tells nothing about the command that has replaced its own. */
    if (*era == value || server->config->era != ERA_SETTING_AUTO || b != b->group->backend)
        return;
    *era = value;
    if (era == &server->eras.modern)
        server_log(server, LOG_INFO, " %s " REVISION_STATELESS,
                   value == ERA_SPOKEN ? "speaks" : "does not speak");
    else if (value == ERA_NOT_SPOKEN)
        server_log(server, LOG_INFO, " speaks no revision before " REVISION_STATELESS);
}

/* A server of the new era may refuse "initialize" with any code. */
static bool may_be_modern_only(const Backend *b) {
    const Server *server = b->group->server;

    return server->config->era == ERA_SETTING_AUTO && server->eras.legacy != ERA_SPOKEN &&
           b->handshake.discover_id == 0;
}

bool handshake_on_clients_reply(Call *call, const Message *reply) {
    Backend *b = call->backend;
    Handshake *h = &b->handshake;

    if (message_has(reply, FIELD_RESULT))
        learn(b, &eras_of(b)->legacy, ERA_SPOKEN);
    if (message_has(reply, FIELD_RESULT) || !may_be_modern_only(b) || b->n_calls > 1 ||
        !call->request || !(h->refusal = parcel_new(reply)))
        return false;

    call->is_sent = false;
    list_append(&b->postponed, &call->request->node);
    h->stage = STAGE_GREETING;
    h->initialize_refused = true;
    send_discover(b);
    return true;
}

void handshake_answer(Call *call) {
    const Backend *b = call->backend;
    const Message *greeting = &b->handshake.greeting->message;
    Slice wanted = json_find(slice_of(call->session->handshake), "protocolVersion");
    Slice agreed = message_get(greeting, FIELD_RESULT_VERSION);
    AUTO_BUFFER Buffer result = {0};

    if (b->is_modern) {
        to_modern_write_greeting(&result, b->handshake.result, wanted);
        agreed = json_find(buffer_slice(&result), "protocolVersion");
    } else {
        /* A client hangs up on a revision that is later than its own, and each adds to the last. */
        bool earlier = json_is_string(wanted) && revision_is_known(json_inside(wanted)) &&
                       wanted.size == agreed.size &&
                       memcmp(wanted.data, agreed.data, wanted.size) < 0;
        Rope rope = rope_splice(b->handshake.result, NULL, &(RopeEdit){agreed, wanted}, earlier);

        rope_write(&result, &rope);
        agreed = earlier ? wanted : agreed;
    }
    call_found_session(call, agreed);
    call_answer_with(call, &result);
}

static LogLevel lowest_log_level(const Group *g) {
    LogLevel lowest = LOG_LEVEL_NONE;

    LIST_FOREACH(Session, session, &g->sessions, group_node)
        if (session->log_level != LOG_LEVEL_NONE)
            lowest = MIN(lowest ?: session->log_level, session->log_level);
    return lowest;
}

static void restore(Backend *b) {
    b->handshake.first_restored = b->last_id + 1;
    b->log_level = lowest_log_level(b->group);
    if (b->log_level != LOG_LEVEL_NONE)
        backend_request_with(b, "logging/setLevel", "level", log_level_name(b->log_level));
    subscriptions_restore(b);
    b->handshake.last_restored = b->last_id;
}

static void finish(Backend *b) {
    b->handshake.stage = STAGE_PASSED;
    timer_stop(&b->handshake.tick);
    forward_postponed(b);
    backend_touch(b);
}

void handshake_list_tools(Backend *b) {
    b->tools_changed = b->tools_id != 0;
    if (b->tools_changed)
        return;
    b->n_tool_pages = 0;
    if (b->group->is_stateless && json_find(b->handshake.capabilities, "tools").data)
        b->tools_id = backend_request(b, "tools/list", SLICE_NONE);
}

static void on_tools(Backend *b, Slice result) {
    Slice cursor = json_find(result, "nextCursor");
    AUTO_BUFFER Buffer member = {0};

    param_rules_learn(&b->param_rules, result);
    json_write_member(&member, "cursor", json_is_string(cursor) ? cursor : SLICE_NONE);
    b->tools_id = member.size > 0 && !member.failed && ++b->n_tool_pages < TOOL_PAGES_MAX
                      ? backend_request(b, "tools/list", buffer_slice(&member))
                      : 0;
    if (b->tools_id == 0 && b->tools_changed)
        handshake_list_tools(b);
    if (b->tools_id == 0 && b->handshake.stage == STAGE_LISTING)
        finish(b);
}

static void fail(Backend *b) {
    const Parcel *refusal = b->handshake.refusal;
    const Parcel *first = LIST_FIRST(&b->postponed, Parcel, node);
    AUTO_BUFFER Buffer message = {0};
    char storage[200];
    Slice why = json_string_content(
        refusal ? json_find(message_get(&refusal->message, FIELD_ERROR), "message") : SLICE_NONE,
        storage, sizeof storage);

    /* A server that has worked for others is not to blame. */
    if (b->handshake.params && !b->group->server->proven)
        server_start_failed(b->group->server, "it refused to initialize", b->process->tenant.env);
    else
        process_set_running(b->process);
    /* It was the client's own, so the client gets the server's very words. */
    if (refusal && !b->handshake.params && first && first->call)
        forward_reply(first->call, &refusal->message);
    buffer_printf(&message, "Connection closed: the server refused to initialize%s%.*s",
                  why.size > 0 ? ": " : "", SLICE_ARGS(why));
    stderr_log_mask(&b->process->errors, message.data, message.size);
    group_lose_backend(b, &(Ending){.message = buffer_string(&message), .crashed = true});
}

static void succeed(Backend *b, const Message *reply, bool modern) {
    Rope initialized = rope_of(SLICE(JSONRPC_INITIALIZED), NULL);
    Handshake *h = &b->handshake;

    if (!(h->greeting = parcel_new(reply))) {
        fail(b);
        return;
    }
    h->result = message_get(reply, FIELD_RESULT);
    h->capabilities = json_find(h->result, "capabilities");
    h->server_info = json_find(h->result, "serverInfo");
    b->is_modern = modern;
    b->process->is_on_trial = false;
    process_set_running(b->process);

    if (!modern)
        process_write(b->process, &initialized);
    if (!modern && !b->group->is_stateless)
        restore(b);
    if (modern && b->group->is_stateless)
        group_take_all_capabilities(b->group);
    feed_refresh(b);

    handshake_list_tools(b);
    h->stage = STAGE_LISTING;
    h->n_ticks = 0;
    keep_ticking(b);
    if (b->tools_id == 0)
        finish(b);
}

/* No client's message has been written, so they can all go to another. */
static bool start_afresh(Backend *b) {
    Handshake *h = &b->handshake;

    if (!h->params || h->n_replacements++ > 1 || b->group->server->pool->stopping ||
        backend_replace_process(b) < 0)
        return false;
    timer_stop(&h->tick);
    parcel_free(&h->refusal);
    h->initialize_id = h->discover_id = 0;
    h->initialize_refused = h->discover_refused = false;
    begin(b);
    return true;
}

static void on_discovery(Backend *b, const Message *reply) {
    Handshake *h = &b->handshake;
    Slice versions = json_find(message_get(reply, FIELD_RESULT), "supportedVersions");

    if (json_array_has(versions, SLICE(REVISION_STATELESS))) {
        learn(b, &eras_of(b)->modern, ERA_SPOKEN);
        /* What has a client's words in it may have been refused for those. */
        if (h->initialize_refused && group_is_shared(b->group) && !b->group->is_stateless)
            learn(b, &eras_of(b)->legacy, ERA_NOT_SPOKEN);
        /* It was slow, not silent. The "initialize" that it is about to read may bind it. */
        if (h->initialize_id == 0 || h->initialize_refused || !start_afresh(b))
            succeed(b, reply, true);
        return;
    }

    h->discover_refused = true;
    if (h->initialize_refused || b->group->server->config->era != ERA_SETTING_AUTO) {
        h->refusal = h->refusal ?: parcel_new(reply);
        fail(b);
    } else if (h->initialize_id == 0)
        send_initialize(b);
}

static void on_initialized(Backend *b, const Message *reply) {
    Handshake *h = &b->handshake;

    if (message_has(reply, FIELD_RESULT)) {
        learn(b, &eras_of(b)->legacy, ERA_SPOKEN);
        if (h->discover_id != 0)
            learn(b, &eras_of(b)->modern, ERA_NOT_SPOKEN);
        succeed(b, reply, false);
        return;
    }

    h->initialize_refused = true;
    h->refusal = h->refusal ?: parcel_new(reply);
    if (may_be_modern_only(b))
        send_discover(b);
    else if (h->discover_id == 0 || h->discover_refused)
        fail(b);
}

bool handshake_take_reply(Backend *b, uint64_t id, const Message *reply) {
    const Handshake *h = &b->handshake;

    if (id == 0)
        return false;
    if (id == b->tools_id)
        on_tools(b, message_get(reply, FIELD_RESULT));
    else if (h->stage == STAGE_GREETING && id == h->discover_id && !h->discover_refused)
        on_discovery(b, reply);
    else if (h->stage == STAGE_GREETING && id == h->initialize_id && !h->initialize_refused)
        on_initialized(b, reply);
    else
        return false;
    return true;
}

static void give_up_on_discover(Backend *b) {
    if (!b->handshake.initialize_refused)
        learn(b, &eras_of(b)->modern, ERA_NOT_SPOKEN);
    if (b->handshake.initialize_refused || !start_afresh(b))
        fail(b);
}

bool handshake_survive(Backend *b, const Ending *ending) {
    if (b->process->is_on_trial && ending->crashed && !ending->failed_start) {
        give_up_on_discover(b);
        return true;
    }
    /* It fails without server/discover too, so that has shown nothing. */
    if (ending->failed_start && b->handshake.n_replacements > 0 &&
        eras_of(b)->modern == ERA_NOT_SPOKEN)
        eras_of(b)->modern = ERA_UNKNOWN;
    return false;
}

void handshake_on_tick(Timer *timer) {
    Backend *b = CONTAINER_OF(timer, Backend, handshake.tick);
    Handshake *h = &b->handshake;

    if (h->n_ticks > 0 || h->initialize_refused || h->greeting || process_has_read_all(b->process))
        h->n_ticks++;
    keep_ticking(b);

    if (h->stage == STAGE_LISTING) {
        if (h->n_ticks >= TICKS_TO_LIST)
            finish(b);
    } else if (h->n_ticks >= (h->initialize_refused ? TICKS_TO_INITIALIZE : TICKS_TO_REPLACE)) {
        give_up_on_discover(b);
    } else if (h->n_ticks >= TICKS_TO_INITIALIZE && h->initialize_id == 0)
        send_initialize(b);
}

void handshake_clear(Handshake *h) {
    timer_stop(&h->tick);
    parcel_free(&h->refusal);
    parcel_free(&h->greeting);
    free(h->params);
}
