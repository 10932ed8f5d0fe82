#include "lib/link/pool-link.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "lib/base/clock.h"
#include "lib/base/listener.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/control.h"

#define SCAN_INTERVAL SECOND
#define HELLO_TIMEOUT (5 * SECOND)
#define RESTART_TIMEOUT (30 * SECOND)
#define NEW_TIME (250 * MSEC)
#define RETRY_FIRST (100 * MSEC)
#define RETRY_MAX (2 * SECOND)

#define PEER_FORMAT "%s%s"
#define PEER_ARGS(link) \
    (link) == (link)->links->hub ? "the hub" : "pool ", \
        (link) == (link)->links->hub ? "" : (link)->name

static void pool_link_enter(PoolLink *link, PoolState state) {
    link->state = state;
    link->is_new &= state == POOL_CONNECTING;
    link->is_expected &= pool_link_is_awaited(link);

    link->links->ops->changed(link->links->owner);
}

static void pool_link_complain(PoolLink *link, const char *problem) {
    if (!link->complained && !link->links->stopping)
        log_warning(PEER_FORMAT " cannot be reached: %s", PEER_ARGS(link), problem);
    link->complained = true;
}

static void pool_link_connect(PoolLink *link);

static void pool_link_fail_exchanges(PoolLink *link) {
    for (LinkEnd *end; (end = LIST_FIRST(&link->all, LinkEnd, node));)
        link->links->ops->lost(end);
    channel_close(&link->channel);
    link_decoder_clear(&link->decoder);
}

static void pool_link_retry_later(PoolLink *link, const char *problem) {
    pool_link_complain(link, problem);
    pool_link_enter(link, POOL_DOWN);
    alarm_set(&link->alarm, backoff_next(&link->backoff, RETRY_FIRST, RETRY_MAX));
}

static void pool_link_on_closed(Channel *c, int error) {
    PoolLink *link = CONTAINER_OF(c, PoolLink, channel);
    const char *problem = error == -EPROTONOSUPPORT
                              ? "it is of another release, and must be restarted"
                          : error < 0 ? strerror(-error)
                                      : "it has closed the link";

    /* One that was about to stop when we connected has sent only a pause. Its successor follows. */
    bool has_missed_hello = link->state == POOL_CONNECTING && link->is_expected &&
                            !link->has_missed_hello && error != -EPROTONOSUPPORT;
    bool goes_on = pool_link_is_up(link) || has_missed_hello;

    link->has_missed_hello |= has_missed_hello;
    /* First, so that nothing new is sent while its exchanges fail. */
    link->state = POOL_DOWN;
    pool_link_fail_exchanges(link);
    if (!goes_on || link->links->stopping) {
        pool_link_retry_later(link, problem);
        return;
    }
    /* The socket probably still exists, so requests can wait for the restarted pool. */
    if (!link->is_expected)
        pool_link_complain(link, problem);
    pool_link_connect(link);
}

static void pool_link_send_hello(PoolLink *link) {
    AUTO_BUFFER Buffer hello = {0};

    link->links->ops->write_hello(link->links->owner, link, &hello);
    link->channel.output.failed |= hello.failed;
    link_write(&link->channel.output, (LinkHeader){.type = LINK_HELLO, .value = CONTRACT_VERSION},
               buffer_slice(&hello));
    channel_flush(&link->channel);
}

static int pool_link_on_hello(PoolLink *link, const LinkFrame *frame) {
    if (frame->header.type != LINK_HELLO)
        return -EBADMSG;
    if (frame->header.value != CONTRACT_VERSION)
        return -EPROTONOSUPPORT;

    int r = catalog_parse(frame->payload, &link->catalog);
    if (r < 0)
        return r;

    if (!pool_link_is_up(link))
        pool_link_send_hello(link);
    if (link->complained)
        log_info(PEER_FORMAT " is back", PEER_ARGS(link));
    link->complained = link->has_missed_hello = false;
    backoff_reset(&link->backoff);
    alarm_cancel(&link->alarm);
    pool_link_enter(link, POOL_READY);
    return 0;
}

static void pool_link_on_pause(PoolLink *link, usec_t time) {
    if (pool_link_is_up(link)) {
        link_write(&link->channel.output, (LinkHeader){.type = LINK_PAUSED}, SLICE_NONE);
        channel_flush(&link->channel);
    }
    link->is_expected = true;
    link->is_new = false;
    alarm_set(&link->alarm, time);
    pool_link_enter(link, pool_link_is_up(link) ? POOL_PAUSED : POOL_CONNECTING);
}

static int pool_link_on_frame(PoolLink *link, const LinkFrame *frame) {
    if (frame->header.type == LINK_PAUSE) {
        pool_link_on_pause(link, frame->header.value * MSEC);
        return 0;
    }
    if (!pool_link_is_up(link) || frame->header.type == LINK_HELLO)
        return pool_link_on_hello(link, frame);

    const PoolLinks *links = link->links;
    LinkEnd *end = TABLE_FIND(&link->ends, frame->header.exchange, LinkEnd, entry);

    if (frame->header.type == LINK_CHANGED && links->ops->lists_changed)
        links->ops->lists_changed(links->owner, frame);
    else if (end && frame->header.type == LINK_CREDIT)
        link_end_take_credit(end, frame->header.value);
    else if (end)
        return links->ops->frame(end, frame);
    return 0;
}

static void pool_link_on_received(Channel *c, Slice bytes) {
    PoolLink *link = CONTAINER_OF(c, PoolLink, channel);
    LinkFrame frame;
    int r;

    link->heard_at = clock_now();
    while ((r = link_decode(&link->decoder, &bytes, &frame)) > 0 &&
           (r = pool_link_on_frame(link, &frame)) >= 0)
        continue;
    if (r < 0)
        pool_link_on_closed(c, r);
    if (link->links->ops->received)
        link->links->ops->received(link->links->owner);
}

static const ChannelOps ops = {.received = pool_link_on_received, .closed = pool_link_on_closed};

static void pool_link_connect(PoolLink *link) {
    AUTO_BUFFER Buffer path = {0};

    buffer_printf(&path, "%s/%s" SOCKET_SUFFIX, link->links->dir, link->name);

    int r = path.failed ? -ENOMEM : socket_connect_unix(path.data);
    if (r == -ENOENT) {
        /* Freed from the alarm, since our callers still use it. */
        pool_link_enter(link, POOL_GONE);
        alarm_set(&link->alarm, 0);
        return;
    }
    if (r < 0 || (r = channel_open(&link->channel, r)) < 0) {
        pool_link_retry_later(link, strerror(-r));
        return;
    }
    link->heard_at = clock_now();
    pool_link_enter(link, POOL_CONNECTING);
    if (link->is_expected)
        alarm_set(&link->alarm, RESTART_TIMEOUT);
    else
        alarm_set(&link->alarm, link->is_new ? NEW_TIME : HELLO_TIMEOUT);
}

static void pool_link_free(PoolLink *link) {
    if (link == link->links->hub)
        link->links->hub = NULL;
    list_remove(&link->node);
    channel_close(&link->channel);
    link_decoder_clear(&link->decoder);
    catalog_clear(&link->catalog);
    table_clear(&link->ends);
    alarm_clear(&link->alarm);
    free(link->name);
    free(link);
}

static void pool_link_on_alarm(Alarm *alarm) {
    PoolLink *link = CONTAINER_OF(alarm, PoolLink, alarm);

    if (link->state == POOL_DOWN) {
        pool_link_connect(link);
    } else if (link->state == POOL_GONE) {
        log_info(PEER_FORMAT " has been removed", PEER_ARGS(link));
        pool_link_free(link);
    } else if (link->state == POOL_PAUSED) {
        pool_link_enter(link, POOL_READY);
    } else if (link->is_new) {
        link->is_new = false;
        pool_link_enter(link, POOL_CONNECTING);
        alarm_set(alarm, HELLO_TIMEOUT - NEW_TIME);
    } else {
        pool_link_complain(link, "it does not answer");
        pool_link_enter(link, POOL_SILENT);
    }
}

static PoolLink *pool_link_new(PoolLinks *links, const char *name) {
    PoolLink *link = calloc(1, sizeof *link);

    if (!link)
        return NULL;
    link->links = links;
    list_init(&link->node);
    list_init(&link->all);
    channel_init(&link->channel, &ops);
    if (!(link->name = strdup(name)) || alarm_init(&link->alarm, pool_link_on_alarm) < 0)
        pool_link_free(TAKE_PTR(link));
    return link;
}

static bool pool_link_add(PoolLinks *links, const char *name) {
    LIST_FOREACH(PoolLink, known, &links->all, node)
        if (strcmp(known->name, name) == 0)
            return false;

    PoolLink *link = pool_link_new(links, name);
    if (!link)
        return false;
    link->is_new = true;
    list_append(&links->all, &link->node);
    pool_link_connect(link);
    return true;
}

PoolLink *pool_links_reach_hub(PoolLinks *links) {
    if (!links->hub && (links->hub = pool_link_new(links, HUB_NAME)))
        pool_link_connect(links->hub);
    return links->hub;
}

PoolLink *pool_links_next(const PoolLinks *links, const PoolLink *link) {
    if (link && link == links->hub)
        return NULL;
    return LIST_NEXT(&links->all, link, PoolLink, node) ?: links->hub;
}

bool pool_links_discover(PoolLinks *links) {
    AUTO_STRV char **names = NULL;
    bool found = false;

    if (clock_now() < links->next_scan)
        return false;
    links->next_scan = clock_now() + SCAN_INTERVAL;

    int r = path_list_dir(links->dir, SOCKET_SUFFIX, &names);
    if (r < 0)
        log_errno(r, "cannot look for pools in %s", links->dir);
    for (char **name = names; name && *name; name++)
        found |= pool_link_add(links, *name);
    return found;
}

void pool_links_refresh(PoolLinks *links) {
    for (PoolLink *link = NULL; (link = pool_links_next(links, link));)
        if (pool_link_is_up(link))
            pool_link_send_hello(link);
        else if (link->state == POOL_DOWN)
            pool_link_connect(link);
    links->next_scan = 0;
    pool_links_discover(links);
}

void pool_links_init(PoolLinks *links, const char *dir, const SharedSettings *shared,
                     const PoolLinkOps *owner_ops, void *owner) {
    *links = (PoolLinks){dir, shared, owner_ops, .owner = owner};
    list_init(&links->all);
}

void pool_links_clear(PoolLinks *links) {
    for (PoolLink *link; links->ops && (link = pool_links_next(links, NULL));)
        pool_link_free(link);
}

/* What waits to be read counts too, since it may be this program that is behind. */
bool pool_link_is_silent_for(const PoolLink *link, usec_t time) {
    int unread = 0;

    return !link->is_expected && clock_now() - link->heard_at >= time &&
           (ioctl(link->channel.watch.fd, FIONREAD, &unread) < 0 || unread == 0);
}

/*
 * No pool may hold more than is still free, so that some memory is always left for the others. A
 * small message needs no credit and passes the large ones, unless the pool has stopped reading.
 */
bool pool_link_is_full(const PoolLink *link, size_t size) {
    size_t budget = shared_settings_memory_budget(link->links->shared),
           used = buffer_memory_in_use();

    return used > budget / 2 && (size > LINK_DATA_MAX || link->channel.output.size > budget / 4) &&
           link->unsent + link->channel.output.size > MAX(budget - MIN(used, budget), budget / 4);
}

bool pool_link_is_outranked(const PoolLink *link, const CatalogEntry *server) {
    if (!server->is_remote)
        return false;
    LIST_FOREACH(PoolLink, other, &link->links->all, node)
        for (size_t i = 0; other != link && i < other->catalog.n_entries; i++) {
            const CatalogEntry *rival = &other->catalog.entries[i];

            if (strcmp(rival->name, server->name) == 0 &&
                (!rival->is_remote || strcmp(other->name, link->name) < 0))
                return true;
        }
    return false;
}
