#include "lib/era/to-modern.h"

#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/trace.h"

static void write_meta(Buffer *out, const ModernCall *call) {
    Slice info = jtext_find(call->handshake, "clientInfo");

    buffer_append(
        out, SLICE("\"" META_VERSION "\":\"" REVISION_STATELESS "\",\"" META_CAPABILITIES "\":"));
    json_write_without(out, jtext_find(call->handshake, "capabilities"),
                       call->with_roots ? NULL : "roots");
    if (jtext_is_object(info))
        json_write_member(out, META_CLIENT_INFO, info);
    json_write_member(out, META_TRACEPARENT, call->traceparent);
    if (call->log_level != LOG_LEVEL_NONE)
        buffer_printf(out, ",\"" META_LOG_LEVEL "\":\"%s\"", log_level_name(call->log_level));
}

/* What the client has put under our keys must not stand beside what we put there. */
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
            buffer_printf(out, ",%.*s:%.*s", SLICE_ARGS(key), SLICE_ARGS(value));
    }
}

void to_modern_request(Splice *s, const ModernCall *call) {
    const Message *m = s->message;
    Slice meta = message_get(m, FIELD_META), params = message_get(m, FIELD_PARAMS);
    AUTO_BUFFER Buffer in_meta = {0}, in_params = {0};

    write_meta(&in_meta, call);
    if (call->responses.size > 0)
        buffer_printf(&in_params, "\"inputResponses\":{%.*s}", SLICE_ARGS(call->responses));
    if (call->state.data)
        buffer_printf(&in_params, "%s\"requestState\":%.*s", in_params.size > 0 ? "," : "",
                      SLICE_ARGS(call->state));

    if (jtext_is_object(meta)) {
        write_clients_meta(&in_meta, meta, call);
        buffer_printf(splice_replace(s, meta), "{%s}", buffer_string(&in_meta));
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

    if (!jtext_is_string(version) || !revision_is_known(jtext_inside(version)))
        version = SLICE("\"" REVISION_LATEST "\"");
    buffer_printf(out, "{\"protocolVersion\":%.*s,\"capabilities\":", SLICE_ARGS(version));
    json_write_without(out, jtext_find(discovery, "capabilities"), NULL);
    json_write_member(out, "serverInfo",
                      jtext_is_object(info) ? info
                                            : SLICE("{\"name\":\"unnamed\",\"version\":\"0\"}"));
    json_write_member(out, "instructions", jtext_find(discovery, "instructions"));
    buffer_append_char(out, '}');
}

bool to_modern_write_request(Buffer *out, uint64_t id, Slice input_request, Method *method) {
    Slice name = jtext_find(input_request, "method"), params = jtext_find(input_request, "params");

    *method = method_parse(name);
    if (!jtext_is_string(name) || (params.data && !jtext_is_object(params)))
        return false;
    buffer_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%ju,\"method\":%.*s", (uintmax_t)id,
                  SLICE_ARGS(name));
    if (*method == METHOD_ELICITATION &&
        jtext_string_is(jtext_find(params, "mode"), SLICE("url")) &&
        !jtext_find(params, "elicitationId").data)
        /* 2025-11-25 insists on one. */
        buffer_printf(out, ",\"params\":{\"elicitationId\":\"%ju\",%.*s}", (uintmax_t)id,
                      SLICE_ARGS(jtext_inside(params)));
    else
        json_write_member(out, "params", params);
    buffer_append_char(out, '}');
    return true;
}
