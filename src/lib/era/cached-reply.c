#include "lib/era/cached-reply.h"

#include "lib/era/legacy-result.h"
#include "lib/era/to-legacy.h"
#include "lib/era/to-modern.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/repair.h"

static void write_result(Buffer *out, const CachedLists *r, Method method, Slice handshake) {
    Slice version = jtext_find(handshake, "protocolVersion");

    if (method_lists(method))
        buffer_append(out, r->list);
    else if (method == METHOD_DISCOVER && !r->is_modern)
        to_legacy_write_discovery(out, r->init_result);
    else if (method == METHOD_INITIALIZE && r->is_modern)
        to_modern_write_init_result(out, r->init_result, version);
    else if (method == METHOD_INITIALIZE && r->is_shared)
        to_legacy_write_init_result(out, r->init_result, version);
    else
        buffer_append(out, r->init_result);
}

Envelope *cached_reply_make(const CachedLists *r, const Message *request, Slice handshake,
                            Message *reply) {
    AUTO_BUFFER Buffer text = {0};

    if (method_lists(request->method) && !r->list.data) {
        jsonrpc_write_error(&text, SLICE("0"), JSONRPC_METHOD_NOT_FOUND, "Method not found");
    } else {
        AUTO_BUFFER Buffer result = {0};

        write_result(&result, r, request->method, handshake);
        jwrite_to(&text, J_MESSAGE(J_INT("id", 0), J_BUFFER("result", &result)));
    }

    CLEANUP(envelope_free) Envelope *plain = message_rewrite(reply, &text);
    if (!plain || message_has(request, FIELD_META_VERSION))
        return TAKE_PTR(plain);
    return legacy_result_repair(reply, request->method, r->is_modern, handshake) ?: TAKE_PTR(plain);
}

int cached_reply_edit(const CachedLists *r, const Message *request, Splice *reply) {
    splice_add(reply, message_replace(reply->message, FIELD_ID, message_get(request, FIELD_ID)));
    if (!message_has(request, FIELD_META_VERSION))
        return 0;
    return to_legacy_reply(
        reply,
        &(LegacyCall){request->method, .server_info = jtext_find(r->init_result, "serverInfo")});
}
