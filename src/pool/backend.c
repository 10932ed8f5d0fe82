#include "pool/backend.h"

#include <errno.h>
#include <inttypes.h>

#include "pool/ask.h"
#include "pool/call.h"
#include "pool/group.h"
#include "pool/outbound.h"
#include "pool/server.h"
#include "pool/stall.h"

static void backend_on_ended(void *owner, const Ending *ending) {
    group_lose_backend(owner, ending);
}

static const ProcessOps ops = {.line = outbound_on_line, .ended = backend_on_ended};

int backend_new(Group *g, Backend **backend) {
    AUTO_FREE Backend *b = calloc(1, sizeof *b);
    int r = b ? spares_take_or_start(&g->server->spares, &ops, b, &b->process) : -ENOMEM;

    if (r < 0)
        return r;
    b->group = g;
    list_init(&b->node);
    list_init(&b->calls);
    list_init(&b->asks);
    timer_init(&b->retirement);
    list_append(&g->backends, &b->node);
    *backend = TAKE_PTR(b);
    return 0;
}

void backend_free(Backend *b) {
    ask_withdraw_all(b);
    LIST_FOREACH(Call, task, &b->calls, backend_node)
        call_forget_task(task);
    process_stop(&b->process);
    if (b->group->backend == b)
        b->group->backend = NULL;
    list_remove(&b->node);
    timer_stop(&b->retirement);
    table_clear(&b->ids);
    blob_unref(&b->postponed);
    envelope_free(&b->greeting);
    free(b->served.only);
    free(b->abandoned.only);
    free(b);
}

void backend_abort_calls(Backend *b, const Ending *ending, bool tell) {
    LIST_FOREACH(Call, call, &b->calls, backend_node) {
        if (call->answered)
            continue;
        if (tell && call->method == METHOD_TOOL_CALL && b->handshake == HANDSHAKE_PASSED &&
            call->stream && call->stream->exchange)
            session_set_state(call->session, STATE_NONE);
        call_abort(call, ending, false);
    }
}

void backend_write(Backend *b, const Rope *message) {
    if (b->handshake != HANDSHAKE_OURS) {
        process_write(b->process, message);
        return;
    }
    rope_write(&b->postponed->buffer, message);
    buffer_append_char(&b->postponed->buffer, '\n');
}

void backend_write_own(Backend *b, const Buffer *message) {
    Rope rope = rope_of(buffer_slice(message), NULL);

    if (!message->failed && process_congestion(b->process, 0) == 0)
        process_write(b->process, &rope);
}

void backend_request(Backend *b, const char *method, const char *key, const char *value) {
    AUTO_BUFFER Buffer request = {0};

    buffer_printf(&request,
                  "{\"jsonrpc\":\"2.0\",\"id\":%" PRIu64 ",\"method\":\"%s\",\"params\":{\"%s\":",
                  ++b->last_id, method, key);
    json_write_string(&request, value);
    buffer_append(&request, SLICE("}}"));

    Rope rope = rope_of(buffer_slice(&request), NULL);
    if (!request.failed)
        backend_write(b, &rope);
}

size_t backend_congestion(const Backend *b) {
    return process_congestion(b->process, blob_slice(b->postponed).size);
}

void backend_touch(Backend *b) {
    Group *g = b->group;

    if (g->backend == b)
        process_set_idle(b->process, b->n_working == 0 && list_empty(&g->subscribers));
    else if (b->n_calls == 0)
        timer_start(&b->retirement, &g->server->pool->retired_backends);
}

void backend_on_retired(Timer *timer) {
    Backend *b = CONTAINER_OF(timer, Backend, retirement);
    Group *g = b->group;

    backend_free(b);
    group_collect(g);
}
