#include "pool/outbound.h"

#include <inttypes.h>

#include "pool/ask.h"
#include "pool/audience.h"
#include "pool/group.h"
#include "pool/handshake.h"
#include "pool/server.h"
#include "pool/subscriptions.h"
#include "protocol/json-text.h"
#include "protocol/jsonrpc.h"

static Call *find_call(Backend *b, Slice id) {
    return TABLE_FIND(&b->ids, jsonrpc_parse_own_id(id), Call, entry);
}

static void notify_all(Group *g, const Rope *message) {
    LIST_FOREACH(Session, session, &g->sessions, group_node)
        session_notify(session, AFFINITY_SESSION, message);
}

/* A shared process logs at the lowest level that anyone wants. */
static bool wants_log(const Session *session, const Message *m) {
    LogLevel level = log_level_read(message_get(m, FIELD_LEVEL));

    return !group_is_shared(session->group) || level == LOG_LEVEL_NONE ||
           level >= session->log_level;
}

static void on_notification(Backend *b, const Message *m, const LineReader *line) {
    Rope whole = message_edited(m, NULL, 0);
    Group *g = b->group;
    Session *session;
    Call *call;

    if (m->method == METHOD_PROGRESS) {
        if ((call = find_call(b, message_get(m, FIELD_PROGRESS_TOKEN))))
            call_progress(call, m);
    } else if (m->method == METHOD_CANCELLED) {
        ask_cancel(b, m);
    } else if (m->method == METHOD_LIST_CHANGED) {
        notify_all(g, &whole);
    } else if (m->method == METHOD_RESOURCE_UPDATED && group_is_shared(g)) {
        subscriptions_deliver(g, m);
    } else if ((session = audience_of(b))) {
        if (m->method != METHOD_LOG || wants_log(session, m))
            session_notify(session, m->method == METHOD_LOG ? AFFINITY_CALL : AFFINITY_SESSION,
                           &whole);
    } else if (m->method != METHOD_LOG && g->scope == SCOPE_USER) {
        notify_all(g, &whole);
    } else
        process_log_line(b->process, "for no one client of a shared process", line);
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

    if (call)
        return call_reply(call, m);
    if (b->handshake == HANDSHAKE_OURS && ours == b->handshake_id)
        return handshake_on_reply(b, m);

    /* Any other late reply is no news, and may hold what is private. */
    if (!id.data)
        process_log_line(b->process, "an error that names no request", line);
    else if (ours > 0 && ours >= b->first_restored && ours <= b->last_restored &&
             message_has(m, FIELD_ERROR))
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

    if (kind == LINE_TOO_LARGE)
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
