/* The relay's own subscriptions/listen on a modern server, for legacy clients' notifications. */
#include "lib/era/era-private.h"
#include "lib/era/listen-filter.h"
#include "lib/json/json-writer.h"

#define SHORT_LIST 64

void upstream_listen_refresh(Translator *t) {
    UpstreamListen *listen = &t->listen;
    AUTO_BUFFER Buffer members = {0}, filter = {0};

    if (!t->is_modern || group_is_stateless(t->group) || !t->handshake.init_result)
        return;

    unsigned lists = listen_lists_offered(t->handshake.capabilities);
    AUTO_FREE char **uris = group_list_subscriptions(t->group);
    listen->is_outdated = !uris;
    if (!uris || (lists == 0 && !*uris && listen->id == 0 && listen->next_id == 0))
        return;

    if (listen->next_id != 0)
        backend_cancel(t->backend, listen->next_id, "It has been replaced");
    listen_write_filter(&members, lists, uris);
    jwrite_to(&filter, J_OBJECT("notifications", J_BUFFER(NULL, &members)));
    listen->next_id =
        filter.failed ? 0 : internal_request_send(t, "subscriptions/listen", buffer_slice(&filter));
}

void upstream_listen_note_change(Translator *t) {
    if (!t->is_modern || group_count_resources(t->group) <= SHORT_LIST) {
        upstream_listen_refresh(t);
        return;
    }
    t->listen.is_outdated = true;
    if (!timer_running(&t->listen.pause))
        timer_start(&t->listen.pause, &t->upstream->long_listens);
}

/* The old listen stays valid until the new one is acknowledged, so nothing is lost or doubled. */
bool upstream_listen_take(Translator *t, uint64_t id, const Message *notification) {
    UpstreamListen *listen = &t->listen;

    if (notification->method != METHOD_ACKNOWLEDGED)
        return id != 0 && id == listen->id;
    if (id == 0 || id != listen->next_id)
        return false;
    if (listen->id != 0)
        backend_cancel(t->backend, listen->id, "It has been replaced");
    listen->id = id;
    listen->next_id = 0;
    return false;
}

/* A refused listen is retried only with the next call, to avoid an endless loop. */
void upstream_listen_note_end(Translator *t, uint64_t id) {
    UpstreamListen *listen = &t->listen;

    if (id == 0 || (id != listen->id && id != listen->next_id))
        return;
    if (id == listen->id)
        timer_start(&listen->pause, &t->upstream->paused_listens);
    *(id == listen->id ? &listen->id : &listen->next_id) = 0;
    listen->is_outdated = listen->next_id == 0;
}

void upstream_listen_on_paused(Timer *timer) {
    Translator *t = CONTAINER_OF(timer, Translator, listen.pause);

    if (t->listen.is_outdated && translator_congestion(t) == 0)
        upstream_listen_refresh(t);
}
