/* Dispatches the client's lines, and decides when to exit. */
#include <errno.h>

#include "connect/bridge/bridge-private.h"
#include "connect/bridge/pool-channel.h"
#include "lib/backend/server-request.h"
#include "lib/contract/connect.h"
#include "lib/era/client-message.h"
#include "lib/http-client/transfer.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/repair.h"

#define STOPPED "Connection closed: mcp-relay connect has been stopped"

/* How often to check for remaining work during shutdown. */
#define LOOK_INTERVAL (5 * MSEC)

static Bridge *bridge_of(Console *c) {
    return CONTAINER_OF(c, Bridge, console);
}

static void take_message(Bridge *b, Message m) {
    CLEANUP(envelope_free) Envelope *repaired = message_repair(&m);
    const Translator *t = translator_of_group(client_group(b->session));

    if (m.kind == MESSAGE_REQUEST)
        bridge_call_begin(b, &m);
    else if (m.method == METHOD_CANCELLED)
        bridge_call_cancel(b, &m);
    else if (m.kind == MESSAGE_NOTIFICATION && t && translator_congestion(t) > 0)
        log_limited("a notification is dropped: too much waits to be sent (maxMessageSize)");
    else
        client_message_take(b->session, &m);
}

static void refuse_too_large(Bridge *b, LineReader *line) {
    const Salvage *salvage = line_reader_salvage(line);
    Slice id = salvage_id(salvage);
    AUTO_BUFFER Buffer why = {0};

    buffer_printf(&why, "The message is larger than %zu bytes (maxMessageSize)",
                  b->shared.max_message_size);
    bridge_answer(b, salvage->has_method && jsonrpc_is_valid_id(id) ? id : SLICE_NONE,
                  JSONRPC_INVALID_REQUEST, buffer_string(&why));
}

static void ask_for_token(void *bridge) {
    pool_channel_send(&(ConnectMessage){.event = CONNECT_TOKEN_REFUSED});
}

static void take_token(void *bridge, Slice token) {
    login_supply(((Bridge *)bridge)->server->login, token);
}

static void on_line(Console *c, LineKind kind, LineReader *line) {
    const Envelope *e = &line->envelope;
    Bridge *b = bridge_of(c);
    const char *fault;

    if (b->is_stopping)
        return;
    /* A token that the pool sent before this line must be used for it. */
    pool_channel_read();
    if (kind == LINE_TOO_LARGE) {
        refuse_too_large(b, line);
    } else if (kind == LINE_TEXT) {
        bridge_answer(b, SLICE_NONE, JSONRPC_PARSE_ERROR, "Parse error: the line is not JSON");
    } else if ((fault = envelope_client_fault(e))) {
        Message m = envelope_count(e) == 1 ? envelope_message(e, 0) : (Message){0};

        bridge_answer(
            b, m.found && message_has(&m, FIELD_METHOD) ? message_get_id(&m, FIELD_ID) : SLICE_NONE,
            JSONRPC_INVALID_REQUEST, fault);
    } else
        for (size_t i = 0; i < envelope_count(e); i++)
            take_message(b, envelope_message(e, i));
}

static void on_console_changed(Console *c) {
    if (c->has_ended || c->is_gone)
        task_run_this_turn(&bridge_of(c)->cleanup);
}

static void end_workers(Bridge *b) {
    for (BridgeWorker *w; (w = LIST_FIRST(&b->workers, BridgeWorker, node));)
        bridge_worker_free(w, STOPPED);
}

void bridge_stop(Bridge *b) {
    b->is_stopping = true;
    end_workers(b);
    transfers_pause(false);
    task_run_this_turn(&b->cleanup);
}

/* A client may close its input and still read the answers. */
static bool has_work_left(const Bridge *b) {
    LIST_FOREACH(BridgeWorker, w, &b->workers, node)
        if (remote_has_unsent_notifications(w->remote))
            return true;
    return bridge_has_pending_calls(b) || !console_is_flushed(&b->console);
}

static void cleanup(Task *task) {
    Bridge *b = CONTAINER_OF(task, Bridge, cleanup);
    const Console *c = &b->console;

    bridge_calls_collect(b);
    if (c->has_ended)
        server_request_refuse_all(b->session, "it has closed its output");
    if (!b->is_stopping && (c->is_gone || (c->has_ended && !has_work_left(b))))
        bridge_stop(b);
    else if (b->is_stopping && remote_count_closing() == 0)
        loop_exit(b->status);
    else if (b->is_stopping || (c->has_ended && !bridge_has_pending_calls(b)))
        alarm_set(&b->last_wait, LOOK_INTERVAL);
}

static void on_last_wait(Alarm *alarm) {
    task_run_this_turn(&CONTAINER_OF(alarm, Bridge, last_wait)->cleanup);
}

int bridge_new(RemoteServer *server, const BridgeSettings *settings, Bridge **bridge) {
    static const ConsoleOps ops = {on_line, on_console_changed};
    CLEANUP(bridge_free) Bridge *b = malloc(sizeof *b);
    Group *group;
    int r;

    if (!b)
        return -ENOMEM;
    *b = (Bridge){server, *settings, .log.name = server->origin,
                  .shared.max_message_size = server->max_message_size};
    list_init(&b->stateless);
    list_init(&b->workers);
    list_init(&b->calls);
    list_init(&b->ended_calls);
    task_init(&b->cleanup, cleanup);
    if ((r = alarm_init(&b->last_wait, on_last_wait)) < 0 ||
        (r = upstream_new(&b->log, &b->shared, &b->upstream)) < 0 ||
        (r = console_open(&b->console, &ops, server->max_message_size)) < 0)
        return r;
    if (settings->portal_token &&
        !(server->login = login_new_supplied(settings->portal_token, ask_for_token, b)))
        return -ENOMEM;
    if (settings->portal_token && (r = pool_channel_watch(take_token, b)) < 0)
        return r;
    upstream_set_eras(b->upstream, (Eras){ERA_UNKNOWN, ERA_UNKNOWN});
    upstream_configure(b->upstream, &(BackendSettings){.request_timeout = settings->timeout,
                                                       .client_roots = true});
    if (!(b->session = client_new(SLICE(BRIDGE_USER), false, &bridge_client_ops, b)) ||
        !(group = group_new(upstream_context(b->upstream), SHARING_NONE, false, b)))
        return -ENOMEM;
    client_join(group, b->session);
    *bridge = TAKE_PTR(b);
    return 0;
}

void bridge_free(Bridge **bridge) {
    Bridge *b = TAKE_PTR(*bridge);
    Group *group = b && b->session ? client_group(b->session) : NULL;

    if (!b)
        return;
    b->is_stopping = true;
    end_workers(b);
    bridge_calls_collect(b);
    bridge_free_groups(b);
    if (group)
        client_leave(b->session);
    client_free(&b->session);
    group_free(&group);
    upstream_free(&b->upstream);
    tool_hints_clear(&b->tool_hints);
    console_close(&b->console);
    pool_channel_unwatch();
    task_cancel(&b->cleanup);
    alarm_clear(&b->last_wait);
    free(b);
}
