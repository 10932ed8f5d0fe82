#include "pool/backend.h"

#include <errno.h>

#include "era/to-modern.h"
#include "pool/ask.h"
#include "pool/group.h"
#include "pool/handshake.h"
#include "pool/listen.h"
#include "pool/outbound.h"
#include "pool/pin.h"
#include "pool/server.h"
#include "protocol/mcp/jsonrpc.h"

static void backend_on_ended(void *owner, const Ending *ending) {
    if (!handshake_survive(owner, ending))
        group_lose_backend(owner, ending);
}

static const ProcessOps ops = {.line = outbound_on_line, .ended = backend_on_ended};

int backend_new(Group *g, const Tenant *tenant, Backend **backend) {
    AUTO_FREE Backend *b = calloc(1, sizeof *b);
    int r = b ? spares_take_or_start(&g->server->spares, tenant, &ops, b, &b->process) : -ENOMEM;

    if (r < 0)
        return r;
    b->group = g;

    List *lists[] = {&b->node, &b->postponed, &b->calls, &b->listens, &b->asks, &b->pins};
    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        list_init(lists[i]);
    timer_init(&b->retirement);
    timer_init(&b->feed.pause);
    timer_init(&b->handshake.tick);
    param_rules_init(&b->param_rules);
    list_append(&g->backends, &b->node);
    *backend = TAKE_PTR(b);
    return 0;
}

void backend_free(Backend *b) {
    ask_withdraw_all(b);
    LIST_FOREACH(Call, task, &b->calls, backend_node)
        call_forget_task(task);
    LIST_FOREACH(Parcel, notification, &b->postponed, node)
        parcel_free(&(Parcel *){notification});
    pin_forget_all(b);
    process_stop(&b->process);
    if (b->group->backend == b)
        b->group->backend = NULL;
    list_remove(&b->node);
    timer_stop(&b->retirement);
    timer_stop(&b->feed.pause);
    table_clear(&b->ids);
    handshake_clear(&b->handshake);
    param_rules_clear(&b->param_rules);
    free(b->served.only);
    free(b->abandoned.only);
    free(b);
}

int backend_replace_process(Backend *b) {
    Process *old = b->process;
    int r = process_new_successor(old, &b->process);

    if (r == 0) {
        ask_withdraw_all(b);
        process_stop(&old);
    }
    return r;
}

void backend_abort_calls(Backend *b, const Ending *ending, bool tell) {
    listen_end_all(b, ending);
    LIST_FOREACH(Call, call, &b->calls, backend_node) {
        if (call->answered)
            continue;
        if (tell && call->method == METHOD_TOOL_CALL && call->is_sent && call->stream &&
            call->stream->exchange)
            session_set_state(call->session, STATE_NONE);
        call_abort(call, ending, false);
    }
}

void backend_write_own(Backend *b, const Buffer *message) {
    Rope rope = rope_of(buffer_slice(message), NULL);

    if (!message->failed && process_congestion(b->process, 0) == 0)
        process_write(b->process, &rope);
}

/* There is at most one of these for each thing that a client has been allowed to ask. */
static void write_always(Backend *b, const Buffer *message) {
    Rope rope = rope_of(buffer_slice(message), NULL);

    if (!message->failed)
        process_write(b->process, &rope);
}

uint64_t backend_request(Backend *b, const char *method, Slice members) {
    AUTO_BUFFER Buffer request = {0};

    buffer_printf(&request, "{\"jsonrpc\":\"2.0\",\"id\":%ju,\"method\":\"%s\",\"params\":{%.*s",
                  (uintmax_t)++b->last_id, method, SLICE_ARGS(members));
    if (b->is_modern)
        buffer_printf(&request, "%s\"_meta\":{" TO_MODERN_OWN_META "}",
                      members.size > 0 ? "," : "");
    buffer_append(&request, SLICE("}}"));
    write_always(b, &request);
    return b->last_id;
}

void backend_request_with(Backend *b, const char *method, const char *key, const char *value) {
    AUTO_BUFFER Buffer member = {0};

    buffer_printf(&member, "\"%s\":", key);
    json_write_string(&member, value);
    if (!member.failed)
        backend_request(b, method, buffer_slice(&member));
}

void backend_cancel(Backend *b, uint64_t id, const char *reason) {
    AUTO_BUFFER Buffer text = {0};

    jsonrpc_write_cancellation(&text, id, reason);
    write_always(b, &text);
}

size_t backend_congestion(const Backend *b) {
    size_t waiting = 0;

    LIST_FOREACH(Parcel, parcel, &b->postponed, node)
        waiting += sizeof *parcel + message_get(&parcel->message, FIELD_WHOLE).size;
    return process_congestion(b->process, waiting);
}

void backend_touch(Backend *b) {
    Group *g = b->group;

    if (g->backend == b)
        process_set_idle(b->process, b->n_working == 0 && list_empty(&g->subscribers));
    else if (b->n_calls == 0)
        timer_start(&b->retirement, &g->server->pool->retired_backends);
    else
        timer_stop(&b->retirement);
}

void backend_on_retired(Timer *timer) {
    Backend *b = CONTAINER_OF(timer, Backend, retirement);
    Group *g = b->group;

    backend_free(b);
    group_collect(g);
}
