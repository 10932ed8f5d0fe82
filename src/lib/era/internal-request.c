/* The requests that the relay makes in its own name. */
#include "lib/era/era-private.h"
#include "lib/era/to-modern.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

/* Written even under congestion: their number is bounded by the admitted client requests. */
uint64_t internal_request_send_as(Translator *t, const char *capabilities, const char *method,
                                  Slice members) {
    AUTO_BUFFER Buffer request = {0};
    uint64_t id = backend_take_id(t->backend);

    jwrite_to(&request,
              J_MESSAGE(J_INT("id", id), J_STRING("method", method),
                        J_OBJECT("params", J_RUN(members),
                                 J_IF(t->is_modern, J_RELAY_META(slice_of(capabilities))))));
    backend_write_buffer(t->backend, &request);
    return id;
}

uint64_t internal_request_send(Translator *t, const char *method, Slice members) {
    return internal_request_send_as(t, "{}", method, members);
}

void internal_request_send_with(Translator *t, const char *method, const char *key,
                                const char *value) {
    AUTO_BUFFER Buffer member = {0};

    jwrite_to(&member, J_STRING(key, value));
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
