/*
 * A subscriptions/listen for list changes, while no process runs that could have any. It is
 * acknowledged at once, and becomes a call like any other when a process starts for its group.
 */
#include "lib/era/client-message.h"
#include "lib/era/listen-filter.h"
#include "lib/http/stateless.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/kept-message.h"
#include "pool/service/service-private.h"

struct LazyListen {
    PendingRequest *pending;
    KeptMessage *request;
    unsigned lists;
    bool is_call;
    bool awaits_acknowledgement; /* the one from that call */
};

bool lazy_listen_is_possible(const Message *listen) {
    for (Slice rest = jtext_inside(message_get(listen, FIELD_NOTIFICATIONS));
         jtext_take_token(&rest).data;) {
        Slice value = jtext_take_token(&rest);

        if (!slice_is(value, "true") && !slice_is(value, "false") &&
            !(jtext_is_array(value) && jtext_is_empty(value)))
            return false;
    }
    return true;
}

static Slice id_of(const LazyListen *l) {
    return message_get(&l->request->message, FIELD_ID);
}

static void notify(const LazyListen *l, const Buffer *text) {
    Rope notification = rope_of(buffer_slice(text), NULL);

    if (!text->failed)
        pending_notify(l->pending, &notification);
}

void lazy_listen_forget(PoolSession *s) {
    if (s->listen)
        kept_message_free(&s->listen->request);
    free(TAKE_PTR(s->listen));
}

void lazy_listen_begin(PoolSession *s, Post *post, const Message *listen, Slice capabilities) {
    LazyListen *l = s->listen = calloc(1, sizeof *l);
    AUTO_BUFFER Buffer text = {0};

    if (!l || !(l->request = kept_message_new(listen)) ||
        !(l->pending = pending_new(post, listen))) {
        lazy_listen_forget(s);
        post_answer(post, listen, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY);
        return;
    }
    l->lists = listen_lists_asked_for(message_get(listen, FIELD_NOTIFICATIONS)) &
               listen_lists_offered(capabilities);
    listen_write_acknowledgement(&text, id_of(l), l->lists, NULL);
    notify(l, &text);
}

void lazy_listen_end(PoolSession *s, const CloseReason *reason) {
    const LazyListen *l = s->listen;
    AUTO_BUFFER Buffer text = {0};

    if (!l || l->is_call)
        return;
    /* A result says that it is over for good. An error tells the client to listen again. */
    if (reason && reason->at_limit)
        jsonrpc_write_error(&text, id_of(l), JSONRPC_INTERNAL_ERROR, reason->message);
    else
        stateless_write_listen_end(&text, id_of(l));

    Rope reply = jsonrpc_reply_or_no_memory(&text, id_of(l));
    if (reason)
        pending_answer(l->pending, &reply, 0);
    pending_free(l->pending);
    lazy_listen_forget(s);
}

static void hand_over(PoolSession *s, Translator *t) {
    LazyListen *l = s->listen;
    /* The call may end at once, and the listen with it. */
    CLEANUP(kept_message_free) KeptMessage *request = kept_message_new(&l->request->message);
    Call *call = request ? call_new(translator_backend(t), s->client, &request->message,
                                    slice_of(session_info(s->session)->address), l->pending)
                         : NULL;

    if (!call) {
        lazy_listen_end(s, &(CloseReason){.message = CALL_NO_MEMORY, .at_limit = true});
        return;
    }
    l->is_call = l->awaits_acknowledgement = true;
    pending_set_owner(l->pending, call);
    client_request_forward(call, &request->message);
}

void lazy_listen_hand_over(Group *g, Translator *t) {
    for (Client *client = NULL; group_is_stateless(g) && (client = group_next_client(g, client));) {
        PoolSession *s = client_owner(client);

        if (s->listen && !s->listen->is_call)
            hand_over(s, t);
    }
}

/* Nothing comes before the acknowledgement. */
bool lazy_listen_drops(PoolSession *s) {
    bool drops = s->listen && s->listen->awaits_acknowledgement;

    if (drops)
        s->listen->awaits_acknowledgement = false;
    return drops;
}

void lazy_listen_tell_of_change(PoolSession *s, ListKind kind) {
    AUTO_BUFFER Buffer text = {0};

    if (!(s->listen->lists & LIST_BIT(kind)))
        return;
    list_write_change(&text, kind, id_of(s->listen));
    notify(s->listen, &text);
}
