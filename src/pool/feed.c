#include "pool/feed.h"

#include "era/listen-filter.h"
#include "pool/group.h"
#include "pool/server.h"
#include "pool/subscriptions.h"

void feed_refresh(Backend *b) {
    AUTO_BUFFER Buffer filter = {0};
    Feed *feed = &b->feed;

    if (!b->is_modern || b->group->is_stateless || !b->handshake.greeting)
        return;

    unsigned lists = listen_lists_offered(b->handshake.capabilities);
    AUTO_FREE char **uris = subscriptions_list(b->group);
    feed->is_outdated = !uris;
    if (!uris || (lists == 0 && !*uris && feed->id == 0 && feed->next_id == 0))
        return;

    if (feed->next_id != 0)
        backend_cancel(b, feed->next_id, "It has been replaced");
    buffer_append(&filter, SLICE("\"notifications\":"));
    listen_write_filter(&filter, lists, uris);
    feed->next_id =
        filter.failed ? 0 : backend_request(b, "subscriptions/listen", buffer_slice(&filter));
}

/* The old one counts until the very line where the new one begins, so nothing is lost or doubled.
 */
bool feed_take(Backend *b, uint64_t id, const Message *notification) {
    Feed *feed = &b->feed;

    if (notification->method != METHOD_ACKNOWLEDGED)
        return id != 0 && id == feed->id;
    if (id == 0 || id != feed->next_id)
        return false;
    if (feed->id != 0)
        backend_cancel(b, feed->id, "It has been replaced");
    feed->id = id;
    feed->next_id = 0;
    return false;
}

/* After a refusal it is the next call that asks again. To do so by ourselves would never end. */
void feed_note_end(Backend *b, uint64_t id) {
    Feed *feed = &b->feed;

    if (id == 0 || (id != feed->id && id != feed->next_id))
        return;
    if (id == feed->id)
        timer_start(&feed->pause, &b->group->server->pool->paused_feeds);
    *(id == feed->id ? &feed->id : &feed->next_id) = 0;
    feed->is_outdated = feed->next_id == 0;
}

void feed_on_paused(Timer *timer) {
    Backend *b = CONTAINER_OF(timer, Backend, feed.pause);

    if (b->feed.is_outdated && backend_congestion(b) == 0)
        feed_refresh(b);
}
