#include "protocol/mcp/greeting.h"

#include "protocol/json/json-text.h"
#include "protocol/mcp/revision.h"

#define KEPT_MAX (16 * KIB)

char *greeting_keep(const Message *initialize) {
    Slice params = message_get(initialize, FIELD_PARAMS), info = json_find(params, "clientInfo");
    /* It is icons that make it large. */
    bool is_large = info.size > KEPT_MAX / 2;
    AUTO_BUFFER Buffer out = {0};

    buffer_append_char(&out, '{');
    json_write_member(&out, "protocolVersion", json_find(params, "protocolVersion"));
    json_write_member(&out, "capabilities", json_find(params, "capabilities"));
    json_write_member(&out, "clientInfo", is_large ? SLICE("{") : info);
    if (is_large) {
        json_write_member(&out, "name", json_find(info, "name"));
        json_write_member(&out, "version", json_find(info, "version"));
        buffer_append_char(&out, '}');
    }
    buffer_append_char(&out, '}');
    return out.size <= KEPT_MAX ? buffer_take(&out) : NULL;
}

/* `keys` is a JSON array. */
static bool has_only(Slice object, Slice keys) {
    Slice rest = json_is_object(object) ? json_inside(object) : SLICE_NONE;

    for (Slice key; (key = json_take_token(&rest)).data;)
        if (!slice_is(json_take_token(&rest), "null") && !json_array_has(keys, json_inside(key)))
            return false;
    return true;
}

bool greeting_is_all_it_says(const Message *request) {
    Slice keys = request->method == METHOD_INITIALIZE
                     ? SLICE("[\"protocolVersion\",\"capabilities\",\"clientInfo\",\"_meta\"]")
                     : SLICE("[\"_meta\"]");

    return has_only(message_get(request, FIELD_PARAMS), keys) &&
           has_only(message_get(request, FIELD_META),
                    SLICE("[\"progressToken\",\"traceparent\",\"tracestate\",\"" META_VERSION
                          "\",\"" META_CAPABILITIES "\",\"" META_CLIENT_INFO "\",\"" META_LOG_LEVEL
                          "\"]"));
}
