#include "lib/era/to-modern.h"

#include "lib/base/text.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/trace.h"

static void write_meta(Buffer *out, const ModernCall *call) {
    Slice info = jtext_find(call->handshake, "clientInfo");

    jwrite_to(out, J_STRING(META_VERSION, REVISION_STATELESS),
              J_WITHOUT(META_CAPABILITIES, jtext_find(call->handshake, "capabilities"),
                        call->with_roots ? NULL : "roots"),
              J_IF(jtext_is_object(info), J_RAW(META_CLIENT_INFO, info)),
              J_RAW(META_TRACEPARENT, call->traceparent),
              J_STRING(META_LOG_LEVEL,
                       call->log_level != LOG_LEVEL_NONE ? log_level_name(call->log_level) : NULL));
}

/* Copies the client's _meta, except keys that could be mistaken for the ones we set. */
static void write_clients_meta(Buffer *out, Slice meta, const ModernCall *call) {
    static const char *const ours[] = {META_VERSION, META_CAPABILITIES, META_CLIENT_INFO,
                                       META_LOG_LEVEL};

    for (Slice rest = jtext_inside(meta), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        bool is_ours = call->traceparent.data &&
                       jtext_key_match(key, SLICE(META_TRACEPARENT)) == JSON_KEY_SAME;

        for (size_t i = 0; i < ELEMENTSOF(ours); i++)
            is_ours |= jtext_key_match(key, slice_of(ours[i])) != JSON_KEY_OTHER;
        if (call->token.data && jtext_key_match(key, SLICE("progressToken")) == JSON_KEY_SAME)
            value = call->token;
        if (!is_ours)
            jwrite_append(out, J_MEMBER(key, value));
    }
}

void to_modern_request(Splice *s, const ModernCall *call) {
    const Message *m = s->message;
    Slice meta = message_get(m, FIELD_META), params = message_get(m, FIELD_PARAMS);
    AUTO_BUFFER Buffer in_meta = {0}, in_params = {0};

    write_meta(&in_meta, call);
    jwrite_to(&in_params,
              J_IF(call->responses.size > 0, J_OBJECT("inputResponses", J_RUN(call->responses))),
              J_RAW("requestState", call->state));
    if (jtext_is_object(meta)) {
        write_clients_meta(&in_meta, meta, call);
        jwrite_to(splice_replace(s, meta), J_OBJECT(NULL, J_BUFFER(NULL, &in_meta)));
        buffer_append(splice_prepend(s, params), buffer_slice(&in_params));
    } else
        splice_prepend_params(s, buffer_slice(&in_params), buffer_slice(&in_meta));
    s->text.failed |= in_meta.failed || in_params.failed;
}

void to_modern_reply(Splice *s, Method method) {
    const Message *m = s->message;

    if (method == METHOD_READ && jsonrpc_error_code(m) == JSONRPC_INVALID_PARAMS &&
        jtext_find(jtext_find(message_get(m, FIELD_ERROR), "data"), "uri").data)
        buffer_printf(splice_replace(s, message_get(m, FIELD_ERROR_CODE)), "%d",
                      JSONRPC_NO_SUCH_RESOURCE);
}

void to_modern_write_init_result(Buffer *out, Slice discovery, Slice version) {
    Slice info = jtext_find(jtext_find(discovery, "_meta"), META_SERVER_INFO);

    jwrite_to(
        out, J_OBJECT(NULL, J_RAW("protocolVersion", revision_or_latest(version)),
                      J_WITHOUT("capabilities", jtext_find(discovery, "capabilities"), NULL),
                      J_RAW("serverInfo",
                            jtext_is_object(info) ? info
                                                  : JSON_LITERAL({"name":"unnamed","version":"0"})),
                                J_RAW("instructions", jtext_find(discovery, "instructions"))));
}

bool to_modern_write_request(Buffer *out, uint64_t id, Slice input_request, Method *method) {
    Slice name = jtext_find(input_request, "method"), params = jtext_find(input_request, "params");
    Decimal digits;

    *method = method_parse(name);
    if (!jtext_is_string(name) || (params.data && !jtext_is_object(params)))
        return false;

    /* 2025-11-25 insists on an elicitationId. */
    bool lacks_id = *method == METHOD_ELICITATION &&
                    jtext_string_is(jtext_find(params, "mode"), SLICE("url")) &&
                    !jtext_find(params, "elicitationId").data;
    jwrite_to(
        out,
        J_MESSAGE(
            J_INT("id", id), J_RAW("method", name), J_IF(!lacks_id, J_RAW("params", params)),
            J_IF(lacks_id, J_OBJECT("params", J_TEXT("elicitationId", decimal_format(&digits, id)),
                                    J_RUN(lacks_id ? jtext_inside(params) : SLICE_NONE)))));
    return true;
}
