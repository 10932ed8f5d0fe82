#include "lib/mcp/handshake-params.h"

#include "lib/json/json-text.h"
#include "lib/mcp/revision.h"

#define KEPT_MAX (16 * KIB)

char *handshake_params_keep(const Message *initialize) {
    Slice params = message_get(initialize, FIELD_PARAMS), info = jtext_find(params, "clientInfo");
    /* It is icons that make it large. */
    bool is_large = info.size > KEPT_MAX / 2;
    AUTO_BUFFER Buffer out = {0};

    buffer_append_char(&out, '{');
    json_write_member(&out, "protocolVersion", jtext_find(params, "protocolVersion"));
    json_write_member(&out, "capabilities", jtext_find(params, "capabilities"));
    json_write_member(&out, "clientInfo", is_large ? SLICE("{") : info);
    if (is_large) {
        json_write_member(&out, "name", jtext_find(info, "name"));
        json_write_member(&out, "version", jtext_find(info, "version"));
        buffer_append_char(&out, '}');
    }
    buffer_append_char(&out, '}');
    return out.size <= KEPT_MAX ? buffer_take(&out) : NULL;
}

/* `keys` is a JSON array. */
static bool has_only(Slice object, Slice keys) {
    Slice rest = jtext_is_object(object) ? jtext_inside(object) : SLICE_NONE;

    for (Slice key; (key = jtext_take_token(&rest)).data;)
        if (!slice_is(jtext_take_token(&rest), "null") && !jtext_array_has(keys, jtext_inside(key)))
            return false;
    return true;
}

bool request_has_only_standard_params(const Message *request) {
    Slice keys = request->method == METHOD_INITIALIZE
                     ? SLICE("[\"protocolVersion\",\"capabilities\",\"clientInfo\",\"_meta\"]")
                     : SLICE("[\"_meta\"]");

    return has_only(message_get(request, FIELD_PARAMS), keys) &&
           has_only(message_get(request, FIELD_META),
                    SLICE("[\"progressToken\",\"traceparent\",\"tracestate\",\"" META_VERSION
                          "\",\"" META_CAPABILITIES "\",\"" META_CLIENT_INFO "\",\"" META_LOG_LEVEL
                          "\"]"));
}
