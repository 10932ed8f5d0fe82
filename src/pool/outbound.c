#include "pool/outbound.h"

#include <inttypes.h>

#include "pool/ask.h"
#include "pool/audience.h"
#include "pool/feed.h"
#include "pool/forward.h"
#include "pool/group.h"
#include "pool/handshake.h"
#include "pool/listen.h"
#include "pool/server.h"
#include "pool/subscriptions.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

static Call *find_call(Backend *b, Slice id) {
    return TABLE_FIND(&b->ids, jsonrpc_parse_own_id(id), Call, entry);
}

void outbound_send_news(Session *session, const Message *m) {
    Call *call = LIST_FIRST(&session->calls, Call, node);
    RopeEdit edit = message_remove(m, FIELD_META_SUBSCRIPTION);
    Rope rope = message_edited(m, &edit, 1);

    if (!session_is_stateless(session))
        session_notify(session, AFFINITY_SESSION, &rope);
    else if (call && call->method == METHOD_LISTEN && !call->backend->is_modern)
        listen_deliver(call, m);
}

static void notify_all(Group *g, const Message *m) {
    LIST_FOREACH(Session, session, &g->sessions, group_node)
        outbound_send_news(session, m);
}

/* A shared process logs at the lowest level that anyone wants. */
static bool wants_log(const Session *session, const Message *m) {
    LogLevel level = log_level_read(message_get(m, FIELD_LEVEL));

    if (session_is_stateless(session) && session->log_level == LOG_LEVEL_NONE)
        return false;
    return !group_is_shared(session->group) || level == LOG_LEVEL_NONE ||
           level >= session->log_level;
}

/* One that says nothing of whom it is for. */
static void on_unaddressed(Backend *b, const Message *m, const LineReader *line) {
    Rope whole = message_edited(m, NULL, 0);
    Session *session = audience_of(b, m);

    if (session && m->method != METHOD_LOG)
        session_notify(session, AFFINITY_SESSION, &whole);
    else if (session && wants_log(session, m))
        session_notify(session, AFFINITY_CALL, &whole);
    else if (session)
        return;
    else if (m->method != METHOD_LOG && b->group->scope == SCOPE_USER && !b->group->is_stateless)
        notify_all(b->group, m);
    else
        process_log_line(b->process, "for no one client of a shared process", line);
}

static void on_cancelled(Backend *b, const Message *m) {
    Slice id = message_get(m, FIELD_REQUEST_ID);
    Call *call = find_call(b, id);

    /* A modern server cancels nothing but listens, which are the client's requests. */
    if (!b->is_modern)
        ask_cancel(b, m);
    else if (call && call->method == METHOD_LISTEN && !call->answered)
        listen_end(call);
    else
        feed_note_end(b, jsonrpc_parse_own_id(id));
}

static void on_notification(Backend *b, const Message *m, const LineReader *line) {
    Slice subscription = b->is_modern ? message_get(m, FIELD_META_SUBSCRIPTION) : SLICE_NONE;
    Call *call = subscription.data ? find_call(b, subscription) : NULL;

    if (m->method == METHOD_LIST_CHANGED && b->handshake.greeting &&
        json_string_is(message_get(m, FIELD_METHOD), SLICE("notifications/tools/list_changed")))
        handshake_list_tools(b);

    if (m->method == METHOD_PROGRESS) {
        if ((call = find_call(b, message_get(m, FIELD_PROGRESS_TOKEN))))
            call_progress(call, m);
    } else if (m->method == METHOD_CANCELLED) {
        on_cancelled(b, m);
    } else if (call && call->method == METHOD_LISTEN && call->stream) {
        listen_deliver(call, m);
    } else if (subscription.data && !feed_take(b, jsonrpc_parse_own_id(subscription), m)) {
        return;
    } else if (m->method == METHOD_LIST_CHANGED) {
        notify_all(b->group, m);
    } else if (m->method == METHOD_RESOURCE_UPDATED &&
               (group_is_shared(b->group) || b->is_modern)) {
        subscriptions_deliver(b->group, m);
    } else
        on_unaddressed(b, m, line);
}

/* Tells whoever waits for a message that cannot be passed on. */
static void on_unusable(Backend *b, Slice id, bool is_request, const char *why) {
    Call *call;

    if (is_request)
        ask_refuse(b, id, JSONRPC_INVALID_REQUEST, why);
    else if ((call = find_call(b, id)))
        call_doom(call, why);
}

/* This and the next return false if the backend may be gone. */
static bool on_response(Backend *b, const Message *m, const LineReader *line) {
    Slice id = message_get_id(m, FIELD_ID);
    uint64_t ours = jsonrpc_parse_own_id(id);
    Call *call = TABLE_FIND(&b->ids, ours, Call, entry);

    if (call && call->is_sent && !call->answered) {
        process_set_running(b->process);
        if (call->method != METHOD_INITIALIZE || !handshake_on_clients_reply(call, m))
            forward_reply(call, m);
        return true;
    }
    if (handshake_take_reply(b, ours, m))
        return false;
    feed_note_end(b, ours);

    /* Any other late reply is no news, and may hold what is private. */
    if (!id.data)
        process_log_line(b->process, "an error that names no request", line);
    else if (ours > 0 && ours >= b->handshake.first_restored &&
             ours <= b->handshake.last_restored && message_has(m, FIELD_ERROR))
        process_log_line(b->process, "a log level or a subscription is not restored", line);
    return true;
}

static bool on_message(Backend *b, const Message *m, const LineReader *line) {
    Slice id = message_get_id(m, FIELD_ID);

    switch (m->kind) {
    case MESSAGE_REQUEST:
        ask_begin(b, m);
        break;
    case MESSAGE_NOTIFICATION:
        on_notification(b, m, line);
        break;
    case MESSAGE_RESPONSE:
        return on_response(b, m, line);
    case MESSAGE_INVALID:
        process_log_line(b->process, "not JSON-RPC", line);
        /* A log line may well have an "id" and a "result" of its own. */
        if (id.data &&
            (message_has(m, FIELD_JSONRPC) || json_is_object(message_get(m, FIELD_RESULT))))
            on_unusable(b, id,
                        message_has(m, FIELD_METHOD) && !message_has(m, FIELD_RESULT) &&
                            !message_has(m, FIELD_ERROR),
                        m->fault);
        break;
    }
    return true;
}

void outbound_on_line(void *backend, LineKind kind, LineReader *line) {
    Backend *b = backend;
    AUTO_BUFFER Buffer why = {0};

    if (kind == LINE_JSON) {
        for (size_t i = 0; i < envelope_count(&line->envelope); i++) {
            Message m = envelope_message(&line->envelope, i);

            if (!on_message(b, &m, line))
                break;
        }
        return;
    }

    if (line->lacked_memory)
        buffer_printf(&why, "the relay has no memory for it");
    else if (kind == LINE_TOO_LARGE)
        buffer_printf(&why, "it is larger than %zu bytes (maxMessageSize)",
                      b->group->server->pool->terms.max_message_size);
    else
        buffer_printf(&why, "it is not JSON: %s at byte %" PRIu32, line->envelope.scanner.fault,
                      line->envelope.scanner.position);
    process_log_line(b->process, kind == LINE_TOO_LARGE ? buffer_string(&why) : "not JSON", line);

    const Salvage *salvage = line_reader_salvage(line);
    /* Text that merely quotes a request is not one. */
    bool is_request = salvage->has_method && kind == LINE_TOO_LARGE;
    if (salvage_id(salvage).data && (is_request || salvage_is_reply(salvage)))
        on_unusable(b, salvage_id(salvage), is_request, buffer_string(&why));
}
