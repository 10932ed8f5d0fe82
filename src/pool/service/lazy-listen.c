/*
 * Serves a subscriptions/listen for list changes while no process runs. The listen is acknowledged
 * at once, and its call is held until a process starts for its group.
 */
#include "lib/era/client-message.h"
#include "lib/era/listen-filter.h"
#include "lib/http/stateless.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/kept-message.h"
#include "pool/service/service-private.h"

struct LazyListen {
    Call *call;
    unsigned lists;
    bool is_held;
    bool awaits_acknowledgement; /* from the process; the client has had ours already */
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
    return call_info(l->call)->id;
}

static void notify(const LazyListen *l, const Buffer *text) {
    Rope notification = rope_of(buffer_slice(text), NULL);

    if (!text->failed)
        pending_notify(call_owner(l->call), &notification);
}

void lazy_listen_forget(PoolSession *s) {
    free(TAKE_PTR(s->listen));
}

bool lazy_listen_begin(PoolSession *s, Call *call, const Message *listen, Slice capabilities) {
    LazyListen *l = s->listen = malloc(sizeof *l);
    AUTO_BUFFER Buffer text = {0};

    if (!l) {
        call_refuse(call, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY);
        return false;
    }
    *l = (LazyListen){call,
                      listen_lists_asked_for(message_get(listen, FIELD_NOTIFICATIONS)) &
                          listen_lists_offered(capabilities),
                      .is_held = true};
    listen_write_acknowledgement(&text, id_of(l), l->lists, NULL);
    notify(l, &text);
    return true;
}

void lazy_listen_end(PoolSession *s, const CloseReason *reason) {
    const LazyListen *l = s->listen;
    AUTO_BUFFER Buffer text = {0};

    if (!l || !l->is_held)
        return;
    /* A result says that the listen is over for good. An error tells the client to listen again. */
    if (reason->at_limit)
        jsonrpc_write_error(&text, id_of(l), JSONRPC_INTERNAL_ERROR, reason->message);
    else
        stateless_write_listen_end(&text, id_of(l));
    call_conclude_with(l->call, &text, 0, OUTCOME_OK, NULL);
}

void lazy_listen_release_all(Group *g) {
    for (Client *client = NULL; group_is_stateless(g) && (client = group_next_client(g, client));) {
        const PoolSession *s = client_owner(client);

        if (!s->listen || !s->listen->is_held)
            continue;
        s->listen->is_held = false;
        s->listen->awaits_acknowledgement = true;
        s->service->services->stages->release(s->listen->call);
    }
}

/* The process's first notification is always its acknowledgement. */
bool lazy_listen_drops(PoolSession *s) {
    bool drops = s->listen && s->listen->awaits_acknowledgement;

    if (drops)
        s->listen->awaits_acknowledgement = false;
    return drops;
}

void lazy_listen_notify_change(PoolSession *s, ListKind kind) {
    AUTO_BUFFER Buffer text = {0};

    if (!(s->listen->lists & LIST_BIT(kind)))
        return;
    list_write_change(&text, kind, id_of(s->listen));
    notify(s->listen, &text);
}
