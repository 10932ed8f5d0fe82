#include "lib/mcp/jsonrpc.h"

#include "lib/base/text.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"

static Slice id_or_null(Slice id) {
    return id.size > 0 ? id : SLICE("null");
}

void jsonrpc_write_error_with_data(Buffer *out, Slice id, int code, const char *message,
                                   Slice data) {
    jwrite_to(out, J_MESSAGE(J_RAW("id", id_or_null(id)),
                             J_OBJECT("error", J_INT("code", code),
                                      J_STRING("message", message ?: ""), J_RAW("data", data))));
}

void jsonrpc_write_error(Buffer *out, Slice id, int code, const char *message) {
    jsonrpc_write_error_with_data(out, id, code, message, SLICE_NONE);
}

int jsonrpc_error_code(const Message *m) {
    Slice digits = message_has(m, FIELD_RESULT) ? SLICE_NONE : message_get(m, FIELD_ERROR_CODE);
    int sign = slice_eat(&digits, SLICE("-")) ? -1 : 1;
    uint64_t value;

    return digits.data && decimal_parse(digits, &value) && value <= INT32_MAX ? sign * (int)value
                                                                              : 0;
}

void jsonrpc_write_result(Buffer *out, Slice id, const char *result_json) {
    jwrite_to(out, J_MESSAGE(J_RAW("id", id_or_null(id)), J_RAW("result", slice_of(result_json))));
}

void jsonrpc_write_initialize(Buffer *out, uint64_t id, const char *revision) {
    jwrite_to(out, J_MESSAGE(J_INT("id", id), J_STRING("method", "initialize"),
                             J_RELAY_HANDSHAKE("params", revision)));
}

void jsonrpc_write_cancellation(Buffer *out, uint64_t id, const char *reason) {
    jwrite_to(out, J_NOTIFICATION("notifications/cancelled", J_INT("requestId", id),
                                  J_STRING("reason", reason)));
}

void jsonrpc_write_warning(Buffer *out, const char *text) {
    jwrite_to(out, J_NOTIFICATION("notifications/message", J_STRING("level", "warning"),
                                  J_STRING("logger", PACKAGE_NAME), J_STRING("data", text)));
}

bool jsonrpc_is_valid_id(Slice id) {
    return (jtext_is_string(id) || jtext_is_number(id)) && jtext_is_valid(id);
}

uint64_t jsonrpc_parse_own_id(Slice id) {
    Slice rest = id.size >= 2 && jtext_is_string(id) ? jtext_inside(id) : id, digits;
    uint64_t value;

    if (slice_split(&rest, '.', &digits) && !slice_is(rest, "0"))
        return 0;
    return decimal_parse(digits, &value) ? value : 0;
}

Rope jsonrpc_reply_or_no_memory(const Buffer *reply, Slice id) {
    Slice error = JSON_LITERAL({"id":0,"jsonrpc":"2.0",
                                "error":{"code":-32603,"message":"The relay is out of memory"}});
    RopeEdit edit = {{strchr(error.data, '0'), 1}, id};

    return reply->failed ? rope_splice(error, NULL, &edit, 1) : rope_of(buffer_slice(reply), NULL);
}
