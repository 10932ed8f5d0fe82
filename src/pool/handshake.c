#include "pool/handshake.h"

#include <errno.h>
#include <stdio.h>

#include "pool/group.h"
#include "pool/roots.h"
#include "pool/server.h"
#include "pool/subscriptions.h"
#include "protocol/json-text.h"
#include "protocol/jsonrpc.h"
#include "protocol/revision.h"

#define KEPT_MAX (16 * KIB)

static void write_member(Buffer *out, const char *key, Slice value) {
    if (value.data)
        buffer_printf(out, "%s\"%s\":%.*s", out->data[out->size - 1] == '{' ? "" : ",", key,
                      SLICE_ARGS(value));
}

/* Only the three standard keys: any other may hold a credential. */
static char *essence_of(Slice params) {
    Slice info = json_find(params, "clientInfo");
    AUTO_BUFFER Buffer out = {0};

    buffer_append_char(&out, '{');
    if (out.failed)
        return NULL;
    write_member(&out, "protocolVersion", json_find(params, "protocolVersion"));
    write_member(&out, "capabilities", json_find(params, "capabilities"));
    /* It is icons that make it large. */
    write_member(&out, "clientInfo", info.size <= KEPT_MAX / 2 ? info : SLICE("{"));
    if (info.size > KEPT_MAX / 2) {
        write_member(&out, "name", json_find(info, "name"));
        write_member(&out, "version", json_find(info, "version"));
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

/* What a shared process offers must not depend on who came first. */
static void write_request(Buffer *out, const Backend *b, const Session *session) {
    if (group_is_shared(b->group))
        jsonrpc_write_initialize(
            out, b->handshake_id, REVISION_LATEST,
            "{\"sampling\":{},\"elicitation\":{},\"roots\":{\"listChanged\":true}}");
    else if (session->handshake)
        buffer_printf(out,
                      "{\"jsonrpc\":\"2.0\",\"id\":%ju,\"method\":\"initialize\",\"params\":%s}",
                      (uintmax_t)b->handshake_id, session->handshake);
    else
        jsonrpc_write_initialize(out, b->handshake_id, REVISION_HTTP_SSE, "{}");
}

int handshake_prepare(Backend *b, const Session *session, Method method) {
    CLEANUP(envelope_free) Envelope *request = NULL;
    AUTO_BUFFER Buffer text = {0};
    RopeEdit edits[2] = {0};

    if (b->handshake != HANDSHAKE_AWAITED)
        return 0;
    if (method == METHOD_INITIALIZE && !group_is_shared(b->group)) {
        b->handshake = HANDSHAKE_PASSED;
        return 0;
    }

    b->handshake_id = ++b->last_id;
    write_request(&text, b, session);
    if (text.failed || !(request = envelope_of(buffer_slice(&text))) ||
        !(b->postponed = b->postponed ?: blob_new()))
        return -ENOMEM;

    Message m = envelope_message(request, 0);
    if (!session->server->config->client_roots)
        roots_hide_capability(&m, edits);
    Rope rope = message_edited(&m, edits, ELEMENTSOF(edits));
    process_write(b->process, &rope);
    b->handshake = HANDSHAKE_OURS;
    session->server->stats.revivals += session->founded;
    return 0;
}

void handshake_answer(Call *call) {
    if (!call->backend->greeting)
        return;

    Message greeting = envelope_message(call->backend->greeting, 0);
    Slice wanted = json_find(slice_of(call->session->handshake), "protocolVersion");
    Slice agreed = message_get(&greeting, FIELD_RESULT_VERSION);

    /* A client hangs up on a revision that is later than its own, and each adds to the last. */
    if (json_is_string(wanted) && revision_is_known(json_inside(wanted)) &&
        wanted.size == agreed.size && memcmp(wanted.data, agreed.data, wanted.size) < 0)
        agreed = wanted;
    call_reply_to_initialize(call, &greeting, agreed);
}

static LogLevel lowest_log_level(const Group *g) {
    LogLevel lowest = LOG_LEVEL_NONE;

    LIST_FOREACH(Session, session, &g->sessions, group_node)
        if (session->log_level != LOG_LEVEL_NONE)
            lowest = MIN(lowest ?: session->log_level, session->log_level);
    return lowest;
}

static void handshake_finish(Backend *b) {
    Rope initialized = rope_of(SLICE(JSONRPC_INITIALIZED), NULL);

    b->handshake = HANDSHAKE_PASSED;
    process_write(b->process, &initialized);

    b->first_restored = b->last_id + 1;
    b->log_level = lowest_log_level(b->group);
    if (b->log_level != LOG_LEVEL_NONE)
        backend_request(b, "logging/setLevel", "level", log_level_name(b->log_level));
    subscriptions_restore(b);
    b->last_restored = b->last_id;

    for (Slice rest = blob_slice(b->postponed), line; slice_split(&rest, '\n', &line);) {
        Rope message = rope_of(line, b->postponed);

        process_write(b->process, &message);
    }
    blob_unref(&b->postponed);
}

static void handshake_fail(Backend *b, const Message *reply) {
    AUTO_BUFFER Buffer message = {0};
    char storage[200];
    Slice why = json_string_content(json_find(message_get(reply, FIELD_ERROR), "message"), storage,
                                    sizeof storage);

    buffer_printf(&message, "Connection closed: the server refused to initialize%s%.*s",
                  why.size > 0 ? ": " : "", SLICE_ARGS(why));
    group_lose_backend(b, &(Ending){.message = buffer_string(&message)});
}

/* For a call that has waited for the handshake. */
static void note_written(const Call *call, const Message *reply) {
    if (!call->session->founded)
        session_found(call->session, message_get(reply, FIELD_RESULT_VERSION));
    if (call->method == METHOD_TOOL_CALL)
        session_set_state(call->session, STATE_HELD);
}

bool handshake_on_reply(Backend *b, const Message *reply) {
    bool shared = group_is_shared(b->group);

    process_set_running(b->process);
    if (!message_has(reply, FIELD_RESULT) || b->postponed->buffer.failed ||
        (shared && !(b->greeting = envelope_of(message_get(reply, FIELD_WHOLE))))) {
        handshake_fail(b, reply);
        return false;
    }

    handshake_finish(b);
    LIST_FOREACH(Call, call, &b->calls, backend_node)
        if (call->method == METHOD_INITIALIZE && shared)
            handshake_answer(call);
        else
            note_written(call, reply);
    backend_touch(b);
    return true;
}
