/*
 * The handshake with a new instance, and detection of the server's era.
 *
 * A session's own process gets its client's "initialize". The relay makes the handshake itself for
 * a session that is revived or has made none, and for a shared process. It sends server/discover
 * first for a stateless client, and second if "initialize" is refused. So a server whose clients
 * all share its era never sees a request of the other era.
 */
#include <errno.h>

#include "lib/era/era-private.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

/*
 * These count from when the server has read all that we wrote, so a slow start does not time out.
 */
#define TICKS_TO_INITIALIZE 8
#define TICKS_TO_RESTART 28
#define TICKS_TO_LIST 12

/* What a shared process is offered must not depend on who came first. */
#define SHARED_CAPABILITIES \
    JSON_LITERAL({"sampling":{},"elicitation":{},"roots":{"listChanged":true}})

/* Returns the members of the params for the relay's own "initialize". */
static char *params_for(const Translator *t, const ClientInfo *client, Slice declared) {
    const char *hidden = settings_of(t)->client_roots ? NULL : "roots";
    bool is_stateless = group_is_stateless(t->group);
    Slice own = slice_of(client->handshake);
    AUTO_BUFFER Buffer out = {0};

    if (is_stateless || group_is_shared(t->group))
        jwrite_to(&out, J_STRING("protocolVersion", REVISION_LATEST),
                  J_WITHOUT("capabilities", is_stateless ? declared : SHARED_CAPABILITIES, hidden),
                  J_RELAY_INFO("clientInfo"));
    else if (own.data)
        jwrite_to(&out, J_RAW("protocolVersion", jtext_find(own, "protocolVersion")),
                  J_WITHOUT("capabilities", jtext_find(own, "capabilities"), hidden),
                  J_RAW("clientInfo", jtext_find(own, "clientInfo")));
    else
        jwrite_to(&out, J_STRING("protocolVersion", REVISION_HTTP_SSE), J_OBJECT("capabilities"),
                  J_RELAY_INFO("clientInfo"));
    return buffer_take(&out);
}

static void keep_ticking(Translator *t) {
    timer_start(&t->handshake.tick, &t->upstream->handshakes);
}

static void send_discover(Translator *t) {
    Handshake *h = &t->handshake;

    t->is_modern = true;
    h->discover_id = internal_request_send(t, "server/discover", SLICE_NONE);
    h->n_ticks = 0;
    /* Some legacy servers exit on an unknown request. */
    h->is_detecting_era = t->upstream->eras.modern != ERA_SPOKEN;
    if (h->is_detecting_era)
        keep_ticking(t);
}

static void send_initialize(Translator *t) {
    t->is_modern = false;
    t->handshake.initialize_id =
        internal_request_send(t, "initialize", slice_of(t->handshake.params));
}

static bool prefers_modern(const Translator *t) {
    const Eras *eras = &t->upstream->eras;

    return group_is_stateless(t->group) ? eras->modern != ERA_NOT_SPOKEN
                                        : eras->legacy == ERA_NOT_SPOKEN;
}

static void begin(Translator *t) {
    t->handshake.state = HANDSHAKE_INITIALIZING;
    if (prefers_modern(t))
        send_discover(t);
    else
        send_initialize(t);
}

/* `request` is the client's first, or NULL. */
static int prepare(Translator *t, const ClientInfo *client, const Message *request) {
    Slice declared = client->is_stateless ? message_get(request, FIELD_META_CAPABILITIES)
                                          : jtext_find(slice_of(client->handshake), "capabilities");
    AUTO_BUFFER Buffer capabilities = {0};

    jwrite_to(&capabilities,
              J_WITHOUT(NULL, declared, settings_of(t)->client_roots ? NULL : "roots"));
    free(t->lists.capabilities);
    if (!(t->lists.capabilities = buffer_take(&capabilities)))
        return -ENOMEM;

    if (request && request->method == METHOD_INITIALIZE && !group_is_shared(t->group) &&
        !prefers_modern(t)) {
        t->handshake.state = HANDSHAKE_DONE;
        return 0;
    }
    if (!(t->handshake.params = params_for(t, client, declared)))
        return -ENOMEM;
    begin(t);
    return 0;
}

int client_request_prepare(Translator *t, const Client *client, const Message *request) {
    bool is_first_stateless = client_info(client)->is_stateless && !t->lists.has_stateless_clients;

    /* Stateless clients' Mcp-Param-* headers are checked against the tools' schemas. */
    t->lists.has_stateless_clients |= is_first_stateless;
    if (is_first_stateless && t->handshake.init_result)
        list_fetch_begin(t, lists_offered(t->handshake.capabilities) & LIST_BIT(LIST_TOOLS));
    return t->handshake.state == HANDSHAKE_NOT_BEGUN ? prepare(t, client_info(client), request) : 0;
}

int translator_prefetch(Translator *t, const Client *client) {
    t->lists.wants_all = true;
    return prepare(t, client_info(client), NULL);
}

static void record_era(Translator *t, Era *era, Era value) {
    Upstream *u = t->upstream;

    /* A retired instance says nothing about the command that has replaced it. */
    if (*era == value || !u->detects_eras || !backend_is_current(t->backend))
        return;
    *era = value;
    if (era == &u->eras.modern)
        log_about(u->context.log, LOG_INFO, " %s " REVISION_STATELESS,
                  value == ERA_SPOKEN ? "speaks" : "does not speak");
    else if (value == ERA_NOT_SPOKEN)
        log_about(u->context.log, LOG_INFO, " speaks no revision before " REVISION_STATELESS);
}

/* A modern server may refuse "initialize" with any code. */
static bool may_be_modern_only(const Translator *t) {
    return t->upstream->detects_eras && t->upstream->eras.legacy != ERA_SPOKEN &&
           t->handshake.discover_id == 0;
}

bool handshake_take_clients_reply(Call *call, const Message *reply) {
    Translator *t = translator_of_call(call);
    Handshake *h = &t->handshake;

    if (message_has(reply, FIELD_RESULT))
        record_era(t, &t->upstream->eras.legacy, ERA_SPOKEN);
    if (message_has(reply, FIELD_RESULT) || !may_be_modern_only(t) ||
        backend_count_calls(t->backend) > 1 || !call_request(call) ||
        !(h->refusal = kept_message_new(reply)))
        return false;

    h->state = HANDSHAKE_INITIALIZING;
    h->initialize_refused = true;
    call_step(call, CALL_ON_TAKE_BACK);
    forward_when_ready(call, call_request(call));
    send_discover(t);
    return true;
}

static LogLevel lowest_log_level(const Group *g) {
    LogLevel lowest = LOG_LEVEL_NONE;

    for (Client *client = NULL; (client = group_next_client(g, client));) {
        LogLevel level = client_info(client)->log_level;

        if (level != LOG_LEVEL_NONE)
            lowest = MIN(lowest ?: level, level);
    }
    return lowest;
}

/* Restores the clients' log level and subscriptions on a new instance of a legacy server. */
static void restore(Translator *t) {
    LogLevel level = lowest_log_level(t->group);

    t->handshake.first_restored = backend_last_id(t->backend) + 1;
    if (level != LOG_LEVEL_NONE)
        internal_request_set_log_level(t, level);
    subscription_restore_all(t);
    t->handshake.last_restored = backend_last_id(t->backend);
}

static void finish(Translator *t) {
    t->handshake.state = HANDSHAKE_DONE;
    timer_stop(&t->handshake.tick);
    forward_postponed(t);
    early_notifications_release(t);
    backend_touch(t->backend);
}

static void fail(Translator *t) {
    const KeptMessage *refusal = t->handshake.refusal;
    const KeptMessage *first = LIST_FIRST(&t->postponed, KeptMessage, node);
    bool was_clients = !t->handshake.params;
    char storage[200];
    Slice why = jtext_string_content(
        refusal ? jtext_find(message_get(&refusal->message, FIELD_ERROR), "message") : SLICE_NONE,
        storage, sizeof storage);

    /* The client gets the server's own error. */
    if (was_clients && refusal && first && first->owner)
        forward_reply(first->owner, &refusal->message, NULL);
    t->ops->refused(t->owner, was_clients, why);
}

static void succeed(Translator *t, const Message *reply, bool modern) {
    Rope initialized = rope_of(JSONRPC_INITIALIZED, NULL);
    Handshake *h = &t->handshake;

    if (!(h->init_result = kept_message_new(reply))) {
        fail(t);
        return;
    }
    h->result = message_get(reply, FIELD_RESULT);
    h->capabilities = jtext_find(h->result, "capabilities");
    h->server_info = jtext_find(h->result, "serverInfo");
    h->is_detecting_era = false;
    t->is_modern = modern;
    if (modern)
        backend_note_stateless(t->backend);
    backend_note_works(t->backend);

    if (!modern)
        backend_write(t->backend, &initialized);
    if (!modern && !group_is_stateless(t->group))
        restore(t);
    upstream_listen_refresh(t);

    list_fetch_note_init_result(t, NULL, h->result);

    unsigned offered = lists_offered(h->capabilities);
    t->lists.watched |= t->lists.wants_all ? offered : 0;
    list_fetch_begin(t, t->lists.watched |
                            (t->lists.has_stateless_clients || (modern && t->lists.needs_schemas)
                                 ? offered & LIST_BIT(LIST_TOOLS)
                                 : 0));
    h->state = HANDSHAKE_LISTING;
    h->n_ticks = 0;
    keep_ticking(t);
    if (!translator_awaits_list(t))
        finish(t);
}

/* No client's message has been written, so they can all go to another instance. */
static bool start_afresh(Translator *t) {
    Handshake *h = &t->handshake;

    if (!h->params || h->n_restarts++ > 1 || t->ops->restart(t->owner) < 0)
        return false;
    server_request_withdraw_all(t->backend);
    timer_stop(&h->tick);
    kept_message_free(&h->refusal);
    h->initialize_id = h->discover_id = 0;
    h->initialize_refused = h->discover_refused = h->is_detecting_era = false;
    begin(t);
    return true;
}

static void on_discovery(Translator *t, const Message *reply) {
    Slice versions = jtext_find(message_get(reply, FIELD_RESULT), "supportedVersions");
    Eras *eras = &t->upstream->eras;
    Handshake *h = &t->handshake;

    if (jtext_array_has(versions, SLICE(REVISION_STATELESS))) {
        record_era(t, &eras->modern, ERA_SPOKEN);
        /* Only a refusal of our own params proves this: a client's may have been invalid. */
        if (h->initialize_refused && group_is_shared(t->group) && !group_is_stateless(t->group))
            record_era(t, &eras->legacy, ERA_NOT_SPOKEN);
        /* If "initialize" has followed meanwhile, it may tie this instance to the legacy era. */
        if (h->initialize_id == 0 || h->initialize_refused || !start_afresh(t))
            succeed(t, reply, true);
        return;
    }

    h->discover_refused = true;
    if (h->initialize_refused || !t->upstream->detects_eras) {
        h->refusal = h->refusal ?: kept_message_new(reply);
        fail(t);
    } else if (h->initialize_id == 0)
        send_initialize(t);
}

static void on_initialized(Translator *t, const Message *reply) {
    Eras *eras = &t->upstream->eras;
    Handshake *h = &t->handshake;

    if (message_has(reply, FIELD_RESULT)) {
        record_era(t, &eras->legacy, ERA_SPOKEN);
        if (h->discover_id != 0)
            record_era(t, &eras->modern, ERA_NOT_SPOKEN);
        succeed(t, reply, false);
        return;
    }

    h->initialize_refused = true;
    h->refusal = h->refusal ?: kept_message_new(reply);
    if (may_be_modern_only(t))
        send_discover(t);
    else if (h->discover_id == 0 || h->discover_refused)
        fail(t);
}

static void on_list(Translator *t) {
    forward_after_tools(t);
    if (t->handshake.state == HANDSHAKE_LISTING && !translator_awaits_list(t))
        finish(t);
}

bool handshake_take_reply(Translator *t, uint64_t id, const Message *reply) {
    const Handshake *h = &t->handshake;

    if (id == 0)
        return false;
    if (list_fetch_take_reply(t, id, reply))
        on_list(t);
    else if (h->state == HANDSHAKE_INITIALIZING && id == h->discover_id && !h->discover_refused)
        on_discovery(t, reply);
    else if (h->state == HANDSHAKE_INITIALIZING && id == h->initialize_id && !h->initialize_refused)
        on_initialized(t, reply);
    else
        return false;
    return true;
}

static void give_up_on_discover(Translator *t) {
    if (!t->handshake.initialize_refused)
        record_era(t, &t->upstream->eras.modern, ERA_NOT_SPOKEN);
    if (t->handshake.initialize_refused || !start_afresh(t))
        fail(t);
}

bool translator_handle_exit(Translator *t, const CloseReason *reason) {
    Eras *eras = &t->upstream->eras;

    if (t->handshake.is_detecting_era && reason->crashed && !reason->failed_start) {
        give_up_on_discover(t);
        return true;
    }
    /* The server fails without server/discover too, so the earlier exit proved nothing. */
    if (reason->failed_start && t->handshake.n_restarts > 0 && eras->modern == ERA_NOT_SPOKEN)
        eras->modern = ERA_UNKNOWN;
    return false;
}

void handshake_on_tick(Timer *timer) {
    Translator *t = CONTAINER_OF(timer, Translator, handshake.tick);
    Handshake *h = &t->handshake;

    if (h->n_ticks > 0 || h->initialize_refused || h->init_result || t->ops->has_read_all(t->owner))
        h->n_ticks++;
    keep_ticking(t);

    if (h->state == HANDSHAKE_LISTING) {
        if (h->n_ticks >= TICKS_TO_LIST)
            finish(t);
    } else if (h->n_ticks >= (h->initialize_refused ? TICKS_TO_INITIALIZE : TICKS_TO_RESTART)) {
        give_up_on_discover(t);
    } else if (h->n_ticks >= TICKS_TO_INITIALIZE && h->initialize_id == 0)
        send_initialize(t);
}

void handshake_clear(Handshake *h) {
    timer_stop(&h->tick);
    kept_message_free(&h->refusal);
    kept_message_free(&h->init_result);
    free(h->params);
}
