#include "pool/backend.h"

#include <errno.h>
#include <inttypes.h>

#include "base/strv.h"
#include "pool/ask.h"
#include "pool/call.h"
#include "pool/server.h"
#include "protocol/json-text.h"
#include "protocol/jsonrpc.h"
#include "protocol/revision.h"

#define SUBSCRIPTIONS_MAX 256

static Call *backend_find_call(Backend *b, Slice id) {
    return TABLE_FIND(&b->calls, jsonrpc_parse_own_id(id), Call, entry);
}

static void backend_on_notification(Backend *b, const Message *m) {
    Rope whole = message_edited(m, NULL, 0);
    Call *call;

    if (m->method == METHOD_CANCELLED)
        ask_cancel(b, m);
    else if (m->method != METHOD_PROGRESS)
        session_notify(b->session, m->method == METHOD_LOG ? AFFINITY_CALL : AFFINITY_SESSION,
                       &whole);
    else if ((call = backend_find_call(b, message_get(m, FIELD_PROGRESS_TOKEN))))
        call_progress(call, m);
}

/* Tells whoever waits for a message that cannot be passed on. */
static void backend_on_unusable(Backend *b, Slice id, bool is_request, const char *why) {
    Call *call;

    if (is_request)
        ask_refuse(b, id, JSONRPC_INVALID_REQUEST, why);
    else if ((call = backend_find_call(b, id)))
        call_doom(call, why);
}

/* Returns false if the session has ended. */
static bool backend_on_message(Backend *b, const Message *m, LineReader *line) {
    Slice id = message_get_id(m, FIELD_ID);
    Call *call;

    switch (m->kind) {
    case MESSAGE_REQUEST:
        ask_begin(b, m);
        break;
    case MESSAGE_NOTIFICATION:
        backend_on_notification(b, m);
        break;
    case MESSAGE_RESPONSE:
        if ((call = backend_find_call(b, id)))
            return call_reply(call, m);
        /* A late reply is no news, and may hold what is private. */
        if (!id.data)
            process_log_line(b->process, "an error that names no request", line);
        break;
    case MESSAGE_INVALID:
        process_log_line(b->process, "not JSON-RPC", line);
        /* A log line may well have an "id" and a "result" of its own. */
        if (id.data &&
            (message_has(m, FIELD_JSONRPC) || json_is_object(message_get(m, FIELD_RESULT))))
            backend_on_unusable(b, id,
                                message_has(m, FIELD_METHOD) && !message_has(m, FIELD_RESULT) &&
                                    !message_has(m, FIELD_ERROR),
                                m->fault);
        break;
    }
    return true;
}

static void backend_on_line(void *owner, LineKind kind, LineReader *line) {
    Backend *b = owner;
    AUTO_BUFFER Buffer why = {0};

    if (kind == LINE_JSON) {
        for (size_t i = 0; i < envelope_count(&line->envelope); i++) {
            Message m = envelope_message(&line->envelope, i);

            if (!backend_on_message(b, &m, line))
                break;
        }
        return;
    }

    if (kind == LINE_TOO_LARGE)
        buffer_printf(&why, "it is larger than %zu bytes (maxMessageSize)",
                      b->session->server->pool->terms.max_message_size);
    else
        buffer_printf(&why, "it is not JSON: %s at byte %" PRIu32, line->envelope.scanner.fault,
                      line->envelope.scanner.position);
    process_log_line(b->process, kind == LINE_TOO_LARGE ? buffer_string(&why) : "not JSON", line);

    const Salvage *salvage = line_reader_salvage(line);
    /* Text that merely quotes a request is not one. */
    bool is_request = salvage->has_method && kind == LINE_TOO_LARGE;
    if (salvage_id(salvage).data && (is_request || salvage_is_reply(salvage)))
        backend_on_unusable(b, salvage_id(salvage), is_request, buffer_string(&why));
}

static void backend_on_ended(void *owner, const Ending *ending) {
    Backend *b = owner;

    b->process = NULL;
    session_end(b->session, ending);
}

static const ProcessOps ops = {.line = backend_on_line, .ended = backend_on_ended};

int backend_new(Session *session, Backend **backend) {
    AUTO_FREE Backend *b = calloc(1, sizeof *b);
    int r = b ? spares_take_or_start(&session->server->spares, &ops, b, &b->process) : -ENOMEM;

    if (r < 0)
        return r;
    b->session = session;
    list_init(&b->tasks);
    list_init(&b->asks);
    *backend = TAKE_PTR(b);
    return 0;
}

void backend_free(Backend **backend) {
    Backend *b = TAKE_PTR(*backend);

    if (!b)
        return;
    process_stop(&b->process);
    call_forget_tasks(b, 0);
    ask_forget_all(b);
    table_clear(&b->calls);
    strv_clear(&b->subscriptions);
    blob_unref(&b->postponed);
    free(b);
}

int backend_prepare(Backend *b, Method method) {
    AUTO_BUFFER Buffer request = {0};

    if (b->handshake != HANDSHAKE_AWAITED)
        return 0;
    if (method == METHOD_INITIALIZE) {
        b->handshake = HANDSHAKE_PASSED;
        return 0;
    }

    jsonrpc_write_initialize(&request, b->last_id + 1, REVISION_HTTP_SSE);
    if (request.failed || !(b->postponed = b->postponed ?: blob_new()) || !call_new_handshake(b))
        return -ENOMEM;
    backend_write_own(b, &request);
    b->handshake = HANDSHAKE_OURS;
    return 0;
}

void backend_finish_handshake(Backend *b) {
    Rope initialized = rope_of(SLICE(JSONRPC_INITIALIZED), NULL);

    b->handshake = HANDSHAKE_PASSED;
    process_write(b->process, &initialized);
    for (Slice rest = blob_slice(b->postponed), line; slice_split(&rest, '\n', &line);) {
        Rope message = rope_of(line, b->postponed);

        process_write(b->process, &message);
    }
    blob_unref(&b->postponed);
}

void backend_write(Backend *b, const Rope *message) {
    if (b->handshake != HANDSHAKE_OURS) {
        process_write(b->process, message);
        return;
    }
    rope_write(&b->postponed->buffer, message);
    buffer_append_char(&b->postponed->buffer, '\n');
}

void backend_write_own(Backend *b, const Buffer *message) {
    Rope rope = rope_of(buffer_slice(message), NULL);

    if (!message->failed && process_congestion(b->process, 0) == 0)
        process_write(b->process, &rope);
}

size_t backend_congestion(const Backend *b) {
    return process_congestion(b->process, blob_slice(b->postponed).size);
}

void backend_touch(Backend *b) {
    if (b->process)
        process_set_idle(b->process, b->n_working == 0 && !(b->subscriptions && *b->subscriptions));
}

void backend_set_subscribed(Backend *b, Slice uri, bool subscribed) {
    size_t n = strv_length(b->subscriptions), i = 0;

    while (i < n && !slice_is(uri, b->subscriptions[i]))
        i++;
    if (subscribed && i == n && n < SUBSCRIPTIONS_MAX) {
        strv_push(&b->subscriptions, uri);
    } else if (!subscribed && i < n) {
        free(b->subscriptions[i]);
        b->subscriptions[i] = b->subscriptions[n - 1];
        b->subscriptions[n - 1] = NULL;
    }
}
