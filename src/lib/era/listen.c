/* A client's subscriptions/listen: a call that lasts for as long as its server and its client. */
#include "lib/era/era-private.h"
#include "lib/era/listen-filter.h"
#include "lib/http/stateless.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

typedef struct ServedListen {
    CallExtension extension;
    unsigned lists;
} ServedListen;

static void listen_on_finished(CallExtension *extension, Outcome outcome) {
    free(CONTAINER_OF(extension, ServedListen, extension));
}

static bool subscribe(Translator *t, Client *client, Slice uris) {
    if (!jtext_is_array(uris) || !listen_offers_resources(t->handshake.capabilities))
        return true;
    for (Slice rest = jtext_inside(uris), uri; (uri = jtext_take_token(&rest)).data;)
        if (!subscription_add(t, client, uri))
            return false;
    return true;
}

void listen_serve(Call *call, Slice filter) {
    Translator *t = translator_of_call(call);
    Client *client = call_client(call);
    unsigned lists =
        listen_lists_asked_for(filter) & listen_lists_offered(t->handshake.capabilities);
    AUTO_BUFFER Buffer text = {0};

    if (!subscribe(t, client, jtext_find(filter, "resourceSubscriptions"))) {
        call_refuse(call, JSONRPC_INVALID_PARAMS, SUBSCRIPTION_REFUSAL);
        return;
    }

    listen_write_acknowledgement(&text, call_info(call)->id, lists,
                                 client_info(client)->subscriptions);

    Rope acknowledgement = rope_of(buffer_slice(&text), NULL);
    ServedListen *listen = text.failed ? NULL : malloc(sizeof *listen);
    if (!listen) {
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
        return;
    }
    *listen = (ServedListen){{listen_on_finished}, lists};
    call_extend(call, &listen->extension);
    call_step(call, CALL_ON_SERVE_HERE);
    call_notify(call, &acknowledgement);
}

void listen_note_filter(Call *call, Slice filter) {
    ServedListen *listen = malloc(sizeof *listen);

    if (!listen)
        return;
    *listen = (ServedListen){{listen_on_finished}, listen_lists_asked_for(filter)};
    call_extend(call, &listen->extension);
}

bool listen_asks_for(const Call *call, const Message *m) {
    CallExtension *extension = call_extension(call, listen_on_finished);

    return extension &&
           (CONTAINER_OF(extension, ServedListen, extension)->lists & listen_list_changed_by(m));
}

void listen_deliver(Call *call, const Message *m) {
    AUTO_BUFFER Buffer tag = {0};
    AUTO_SPLICE Splice s;
    Rope rope;

    splice_init(&s, m);
    if (!translator_of_call(call)->is_modern && m->method == METHOD_LIST_CHANGED &&
        !listen_asks_for(call, m))
        return;

    if (message_has(m, FIELD_META_SUBSCRIPTION)) {
        splice_add(&s, message_replace(m, FIELD_META_SUBSCRIPTION, call_info(call)->id));
    } else {
        jwrite_to(&tag, J_RAW(META_SUBSCRIPTION, call_info(call)->id));
        splice_prepend_params(&s, SLICE_NONE, buffer_slice(&tag));
    }
    if (!tag.failed && splice_finish(&s, &rope))
        call_notify(call, &rope);
}

void listen_end(Call *call) {
    AUTO_BUFFER Buffer text = {0};

    stateless_write_listen_end(&text, call_info(call)->id);
    Rope result = rope_of(buffer_slice(&text), NULL);
    if (text.failed)
        call_fail(call, OUTCOME_CLOSED, CALL_NO_MEMORY);
    else
        call_answer(call, &result, OUTCOME_OK, 0);
}

/* A result ends the listen for good. An error tells the client to listen again. */
void listen_end_all(Translator *t, const CloseReason *reason) {
    for (Call *call; (call = call_first_listen(t->backend));)
        if (reason->crashed || reason->evicted || !handshake_is_done(t))
            call_abort(call, reason, false);
        else
            listen_end(call);
}
