#include "lib/mcp/repair.h"

#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

static bool is_null(Slice value) {
    return slice_is(value, "null");
}

static bool has_value(const Message *m, Field field) {
    return message_has(m, field) && !is_null(message_get(m, field));
}

/* Some libraries give every message an id. */
static bool is_notification_with_null_id(const Message *m) {
    return is_null(message_get(m, FIELD_ID)) && !has_value(m, FIELD_RESULT) &&
           !has_value(m, FIELD_ERROR) && message_has(m, FIELD_JSONRPC) &&
           m->found->ambiguous == 0 &&
           slice_starts_with(message_get(m, FIELD_METHOD), SLICE("\"notifications/"));
}

/* Returns true if there is a top-level key that JSON-RPC does not define. Values are skipped. */
static bool has_other_members(const Message *m) {
    const JsonMatch *whole = &m->found->at[FIELD_WHOLE];

    for (size_t at = whole->value; at < whole->end; at++) {
        Field field = FIELD_JSONRPC;

        if (m->blob->buffer.data[at] != '"')
            continue;
        while (field <= FIELD_ERROR && !(message_has(m, field) && m->found->at[field].key == at))
            field++;
        if (field > FIELD_ERROR)
            return true;
        at = m->found->at[field].end - 1;
    }
    return false;
}

static bool is_proper_error(Slice error) {
    return jtext_is_number(jtext_find(error, "code")) &&
           jtext_is_string(jtext_find(error, "message"));
}

static bool response_has_defects(const Message *m) {
    if (has_value(m, FIELD_RESULT))
        return is_null(message_get(m, FIELD_ERROR)) || has_other_members(m);
    return message_has(m, FIELD_RESULT) || has_other_members(m) ||
           !is_proper_error(message_get(m, FIELD_ERROR));
}

static bool request_has_defects(const Message *m) {
    Slice params = message_get(m, FIELD_PARAMS);

    return has_other_members(m) || is_null(params) || is_null(message_get(m, FIELD_META)) ||
           is_null(message_get(m, FIELD_META_PROGRESS_TOKEN)) ||
           is_null(message_get(m, FIELD_TASK)) ||
           (method_takes_input(m->method) && is_null(message_get(m, FIELD_ARGUMENTS))) ||
           (method_lists(m->method) && is_null(jtext_find(params, "cursor")));
}

/* Drops the optional members that MCP defines if they are null. */
static void write_without_nulls(JsonWriter *w, Slice object, bool is_meta) {
    for (Slice rest = jtext_inside(object), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        bool is_optional =
            is_meta ? jtext_string_is(key, SLICE("progressToken"))
                    : jtext_array_has(JSON_LITERAL(["_meta","task","arguments","cursor"]),
                                                   jtext_inside(key));

        if (!is_meta && jtext_is_object(value) && jtext_string_is(key, SLICE("_meta"))) {
            jwrite(w, J_KEY(key), J_BEGIN_OBJECT(NULL));
            write_without_nulls(w, value, true);
            jwrite(w, J_END_OBJECT);
        } else if (!is_optional || !is_null(value))
            jwrite(w, J_MEMBER(key, value));
    }
}

static void write_error(JsonWriter *w, Slice error) {
    Slice code = jtext_find(error, "code");
    Slice message = jtext_is_string(error) ? error : jtext_find(error, "message");
    Slice data =
        jtext_is_object(error) || jtext_is_string(error) ? jtext_find(error, "data") : error;

    jwrite(w, J_OBJECT("error",
                       jtext_is_number(code) ? J_RAW("code", code)
                                             : J_INT("code", JSONRPC_INTERNAL_ERROR),
                       jtext_is_string(message) ? J_RAW("message", message)
                                                : J_STRING("message", "An error with no message"),
                       J_RAW("data", data)));
}

static void write_response(JsonWriter *w, const Message *m) {
    Slice error = message_get(m, FIELD_ERROR);

    jwrite(w, J_RAW("id", message_get(m, FIELD_ID)));
    if (has_value(m, FIELD_RESULT))
        jwrite(w, J_RAW("result", message_get(m, FIELD_RESULT)));
    else if (!has_value(m, FIELD_ERROR) && message_has(m, FIELD_RESULT))
        jwrite(w, J_OBJECT("result"));
    else if (is_proper_error(error))
        jwrite(w, J_RAW("error", error));
    else
        write_error(w, error);
}

static void write_request(JsonWriter *w, const Message *m) {
    Slice params = message_get(m, FIELD_PARAMS);

    jwrite(w, J_RAW("id", message_get_id(m, FIELD_ID)),
           J_RAW("method", message_get(m, FIELD_METHOD)));
    if (jtext_is_object(params)) {
        jwrite(w, J_BEGIN_OBJECT("params"));
        write_without_nulls(w, params, false);
        jwrite(w, J_END_OBJECT);
    }
}

Envelope *message_rewrite(Message *m, const Buffer *text) {
    CLEANUP(envelope_free) Envelope *e = text->failed ? NULL : envelope_new();

    if (!e || envelope_feed(e, buffer_slice(text)) < 0 || envelope_finish(e) < 0 ||
        !envelope_is_json(e) || envelope_message(e, 0).kind == MESSAGE_INVALID)
        return NULL;
    *m = envelope_message(e, 0);
    return TAKE_PTR(e);
}

Envelope *message_repair(Message *m) {
    AUTO_BUFFER Buffer text = {0};

    if (!(m->kind == MESSAGE_RESPONSE  ? response_has_defects(m)
          : m->kind == MESSAGE_INVALID ? is_notification_with_null_id(m)
                                       : request_has_defects(m)))
        return NULL;
    JsonWriter w = {&text};
    jwrite(&w, J_BEGIN_OBJECT(NULL), J_STRING("jsonrpc", "2.0"));
    (m->kind == MESSAGE_RESPONSE ? write_response : write_request)(&w, m);
    jwrite(&w, J_END_OBJECT);
    return message_rewrite(m, &text);
}
