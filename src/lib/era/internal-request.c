/* The requests that the relay makes in its own name. */
#include "lib/era/era-private.h"
#include "lib/era/to-modern.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/revision.h"

/* There is at most one for each thing that a client has been allowed to ask, so all are written. */
uint64_t internal_request_send_as(Translator *t, const char *capabilities, const char *method,
                                  Slice members) {
    AUTO_BUFFER Buffer request = {0};
    uint64_t id = backend_take_id(t->backend);

    buffer_printf(&request, "{\"jsonrpc\":\"2.0\",\"id\":%ju,\"method\":\"%s\",\"params\":{%.*s",
                  (uintmax_t)id, method, SLICE_ARGS(members));
    if (t->is_modern)
        buffer_printf(&request,
                      "%s\"_meta\":{\"" META_VERSION "\":\"" REVISION_STATELESS
                      "\",\"" META_CAPABILITIES "\":%s,\"" META_CLIENT_INFO "\":" RELAY_INFO "}",
                      members.size > 0 ? "," : "", capabilities);
    buffer_append(&request, SLICE("}}"));
    backend_write_buffer(t->backend, &request);
    return id;
}

uint64_t internal_request_send(Translator *t, const char *method, Slice members) {
    return internal_request_send_as(t, "{}", method, members);
}

void internal_request_send_with(Translator *t, const char *method, const char *key,
                                const char *value) {
    AUTO_BUFFER Buffer member = {0};

    buffer_printf(&member, "\"%s\":", key);
    json_write_string(&member, value);
    if (!member.failed)
        internal_request_send(t, method, buffer_slice(&member));
}

void internal_request_set_log_level(Translator *t, LogLevel level) {
    t->log_level = level;
    internal_request_send_with(t, "logging/setLevel", "level", log_level_name(level));
}

void translator_send_liveness_check(Translator *t) {
    internal_request_send(t, t->is_modern ? "server/discover" : "ping", SLICE_NONE);
}

size_t translator_congestion(const Translator *t) {
    return backend_congestion(t->backend, t->postponed_size);
}
