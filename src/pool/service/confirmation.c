#include "pool/service/confirmation.h"

#include <stdio.h>

#include "lib/base/text.h"
#include "lib/contract/approval.h"
#include "lib/json/json-text.h"
#include "lib/mcp/arguments.h"
#include "lib/mcp/jsonrpc.h"

/* Begins the request's id, and the requestState. A server's requests have numbers for ids. */
#define PREFIX "mcp-relay-approval-"
#define INPUT_KEY "confirmation"

bool confirmation_is_possible(Slice capabilities) {
    Slice elicitation = jtext_find(capabilities, "elicitation");

    return jtext_is_object(elicitation) &&
           (jtext_find(elicitation, "form").data || !jtext_find(elicitation, "url").data);
}

/* It has no "mode", which a client before 2025-11-25 would not know, and which is the default. */
static void write_params(JsonWriter *w, json_object *details) {
    AUTO_BUFFER Buffer message = {0};

    buffer_printf(&message, "Run the tool \"");
    text_write_visibly(&message, jtree_get_bytes(details, "tool"));
    buffer_printf(&message, "\" of server \"%s\"?\n", jtree_get_string(details, "server"));
    JTREE_FOREACH(need, jtree_member(details, "needs", json_type_array))
        if (*jtree_get_string(need, "reason"))
            buffer_printf(&message, "Asked because: %s\n", jtree_get_string(need, "reason"));
    arguments_write_lines(&message, jtree_get_bytes(details, "arguments"));
    w->out->failed |= message.failed;
    jwrite(w, J_OBJECT(
                  "params", J_TEXT("message", slice_trim(buffer_slice(&message))),
                  J_OBJECT("requestedSchema", J_STRING("type", "object"), J_OBJECT("properties"))));
}

typedef struct ConfirmationId {
    char text[sizeof PREFIX + APPROVAL_ID_SIZE + 24];
} ConfirmationId;

static ConfirmationId id_of(const char *approval, uint64_t serial) {
    ConfirmationId id;

    snprintf(id.text, sizeof id.text, PREFIX "%.*s-%ju", APPROVAL_ID_SIZE, approval,
             (uintmax_t)serial);
    return id;
}

void confirmation_write_request(Buffer *out, const char *approval, uint64_t serial,
                                json_object *details) {
    ConfirmationId id = id_of(approval, serial);
    JsonWriter w = {out};

    jwrite(&w, J_BEGIN_OBJECT(NULL), J_STRING("jsonrpc", "2.0"), J_STRING("id", id.text),
           J_STRING("method", "elicitation/create"));
    write_params(&w, details);
    jwrite(&w, J_END_OBJECT);
}

void confirmation_write_cancellation(Buffer *out, const char *approval, uint64_t serial) {
    ConfirmationId id = id_of(approval, serial);

    jwrite_to(out, J_NOTIFICATION("notifications/cancelled", J_STRING("requestId", id.text),
                                  J_STRING("reason", "The call no longer waits for the answer")));
}

static bool accepts(Slice result) {
    return jtext_string_is(jtext_find(result, "action"), SLICE("accept"));
}

uint64_t confirmation_read_response(const Message *response, bool *is_accepted) {
    ConfirmationId storage;
    Slice id =
        jtext_string_content(message_get(response, FIELD_ID), storage.text, sizeof storage.text);
    uint64_t serial;

    if (response->kind != MESSAGE_RESPONSE || !slice_eat(&id, SLICE(PREFIX)) ||
        !decimal_parse(slice_skip(id, APPROVAL_ID_SIZE + 1), &serial))
        return 0;
    *is_accepted = accepts(message_get(response, FIELD_RESULT));
    return serial;
}

void confirmation_write_input_required(Buffer *out, Slice id, const char *approval,
                                       json_object *details) {
    ConfirmationId state = id_of(approval, 0);
    JsonWriter w = {out};

    jwrite(&w, J_BEGIN_OBJECT(NULL), J_STRING("jsonrpc", "2.0"), J_RAW("id", id),
           J_BEGIN_OBJECT("result"), J_STRING("resultType", "input_required"),
           J_STRING("requestState", state.text), J_BEGIN_OBJECT("inputRequests"),
           J_BEGIN_OBJECT(INPUT_KEY), J_STRING("method", "elicitation/create"));
    write_params(&w, details);
    jwrite(&w, J_END_OBJECT, J_END_OBJECT, J_END_OBJECT, J_END_OBJECT);
}

bool confirmation_read_retry(const Message *call, char *approval, bool *is_accepted) {
    ConfirmationId storage;
    Slice state = jtext_string_content(message_get(call, FIELD_REQUEST_STATE), storage.text,
                                       sizeof storage.text);

    if (!slice_eat(&state, SLICE(PREFIX)))
        return false;
    snprintf(approval, APPROVAL_ID_SIZE + 1, "%.*s", SLICE_ARGS(state));
    *is_accepted = accepts(jtext_find(message_get(call, FIELD_INPUT_RESPONSES), INPUT_KEY));
    return true;
}

void call_write_without_input(Buffer *out, const Message *call) {
    JsonWriter w = {out};

    jwrite(&w, J_BEGIN_OBJECT(NULL), J_STRING("jsonrpc", "2.0"),
           J_RAW("id", message_get(call, FIELD_ID)), J_STRING("method", "tools/call"),
           J_BEGIN_OBJECT("params"));
    for (Slice members = jtext_inside(message_get(call, FIELD_PARAMS)), key;
         (key = jtext_take_token(&members)).data;) {
        Slice value = jtext_take_token(&members);

        if (jtext_key_match(key, SLICE("requestState")) == JSON_KEY_OTHER &&
            jtext_key_match(key, SLICE("inputResponses")) == JSON_KEY_OTHER)
            jwrite(&w, J_MEMBER(key, value));
    }
    jwrite(&w, J_END_OBJECT, J_END_OBJECT);
}
