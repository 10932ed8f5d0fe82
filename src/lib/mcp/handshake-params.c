#include "lib/mcp/handshake-params.h"

#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "lib/mcp/revision.h"

#define KEPT_MAX (16 * KIB)

char *handshake_params_keep(const Message *initialize) {
    Slice params = message_get(initialize, FIELD_PARAMS), info = jtext_find(params, "clientInfo");
    /* A large clientInfo is due to icons, so keep only its name and version. */
    bool is_large = info.size > KEPT_MAX / 2;
    AUTO_BUFFER Buffer out = {0};

    jwrite_to(&out, J_OBJECT(NULL, J_RAW("protocolVersion", jtext_find(params, "protocolVersion")),
                             J_RAW("capabilities", jtext_find(params, "capabilities")),
                             J_IF(!is_large, J_RAW("clientInfo", info)),
                             J_IF(is_large,
                                  J_OBJECT("clientInfo", J_RAW("name", jtext_find(info, "name")),
                                           J_RAW("version", jtext_find(info, "version"))))));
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
