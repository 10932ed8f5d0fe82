#include "pool/listen.h"

#include "era/listen-filter.h"
#include "pool/subscriptions.h"
#include "protocol/http/stateless.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"
#include "protocol/mcp/revision.h"
#include "protocol/mcp/splice.h"

static bool subscribe(Call *call, Slice uris) {
    if (!json_is_array(uris) || !listen_offers_resources(call->backend->handshake.capabilities))
        return true;
    for (Slice rest = json_inside(uris), uri; (uri = json_take_token(&rest)).data;)
        if (!subscriptions_add(call->backend, call->session, uri))
            return false;
    return true;
}

void listen_serve(Call *call, Slice filter) {
    AUTO_BUFFER Buffer text = {0};

    if (!subscribe(call, json_find(filter, "resourceSubscriptions"))) {
        call_refuse(call, JSONRPC_INVALID_PARAMS, SUBSCRIPTION_REFUSAL);
        return;
    }
    call->lists = listen_lists_asked_for(filter) &
                  listen_lists_offered(call->backend->handshake.capabilities);

    buffer_printf(&text,
                  "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/subscriptions/acknowledged\","
                  "\"params\":{\"_meta\":{\"" META_SUBSCRIPTION "\":%.*s},\"notifications\":",
                  SLICE_ARGS(call->id));
    listen_write_filter(&text, call->lists, call->session->subscriptions);
    buffer_append(&text, SLICE("}}"));

    Rope acknowledgement = rope_of(buffer_slice(&text), NULL);
    if (text.failed)
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
    else
        stream_send(call->stream, &acknowledgement);
}

void listen_deliver(Call *call, const Message *m) {
    AUTO_BUFFER Buffer tag = {0};
    AUTO_SPLICE Splice s;
    Rope rope;

    splice_init(&s, m);
    if (!call->backend->is_modern && m->method == METHOD_LIST_CHANGED &&
        !(call->lists & listen_list_changed_by(m)))
        return;

    if (message_has(m, FIELD_META_SUBSCRIPTION)) {
        splice_add(&s, message_replace(m, FIELD_META_SUBSCRIPTION, call->id));
    } else {
        json_write_member(&tag, META_SUBSCRIPTION, call->id);
        splice_prepend_params(&s, SLICE_NONE, buffer_slice(&tag));
    }
    if (!tag.failed && splice_finish(&s, &rope))
        stream_send(call->stream, &rope);
}

void listen_end(Call *call) {
    AUTO_BUFFER Buffer text = {0};

    stateless_write_listen_end(&text, call->id);
    Rope result = rope_of(buffer_slice(&text), NULL);
    if (text.failed)
        call_fail(call, OUTCOME_CLOSED, CALL_NO_MEMORY);
    else
        call_answer(call, &result, OUTCOME_OK, 0);
}

void listen_end_all(Backend *b, const Ending *ending) {
    LIST_FOREACH(Call, call, &b->listens, backend_node)
        if (ending->crashed || !backend_is_ready(b))
            call_abort(call, ending, false);
        else
            listen_end(call);
}
