#include <errno.h>

#include "base/path.h"
#include "base/strv.h"
#include "control/control.h"
#include "front/pools/pools-private.h"

#define SCAN_INTERVAL SECOND
#define LEARNING_TIME (5 * SECOND)
#define NEW_TIME (250 * MSEC)
#define RETRY_FIRST (100 * MSEC)
#define RETRY_MAX (2 * SECOND)

static void pool_link_enter(PoolLink *link, PoolState state) {
    link->state = state;
    link->is_new &= state == POOL_LEARNING;

    link->links->ops->state_changed(link->links->owner);
}

static void pool_link_complain(PoolLink *link, const char *problem) {
    if (!link->complained && !link->links->stopping)
        log_warning("pool %s cannot be reached: %s", link->name, problem);
    link->complained = true;
}

static void pool_link_connect(PoolLink *link);

static void pool_link_fail_exchanges(PoolLink *link) {
    for (Exchange *x; (x = LIST_FIRST(&link->all, Exchange, node));)
        exchange_fail(x, "the pool that runs the server has stopped");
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
    const char *problem = error == -EPROTONOSUPPORT ? "it speaks another version of the link"
                          : error < 0               ? strerror(-error)
                                                    : "it has closed the link";

    pool_link_fail_exchanges(link);
    if (link->state != POOL_READY || link->links->stopping) {
        pool_link_retry_later(link, problem);
        return;
    }
    /* Its socket is probably still there, and then requests can wait for its successor. */
    pool_link_complain(link, problem);
    pool_link_connect(link);
}

static void pool_link_send_terms(PoolLink *link) {
    AUTO_BUFFER Buffer hello = {0};

    terms_write(&hello, link->links->terms);
    link->channel.output.failed |= hello.failed;
    link_write(&link->channel.output, (LinkHeader){.type = LINK_HELLO, .value = link->version},
               buffer_slice(&hello));
    channel_flush(&link->channel);
}

static int pool_link_on_hello(PoolLink *link, const LinkFrame *frame) {
    if (frame->header.type != LINK_HELLO)
        return -EBADMSG;
    if (frame->header.value < LINK_VERSION_OLDEST || frame->header.value > LINK_VERSION)
        return -EPROTONOSUPPORT;

    int r = catalog_parse(frame->payload, &link->catalog);
    if (r < 0 || link->state == POOL_READY)
        return r;

    link->version = frame->header.value;
    pool_link_send_terms(link);
    if (link->complained)
        log_info("pool %s is back", link->name);
    link->complained = false;
    backoff_reset(&link->backoff);
    alarm_cancel(&link->alarm);
    pool_link_enter(link, POOL_READY);
    return 0;
}

static int pool_link_on_frame(PoolLink *link, const LinkFrame *frame) {
    if (link->state != POOL_READY || frame->header.type == LINK_HELLO)
        return pool_link_on_hello(link, frame);

    Exchange *x = TABLE_FIND(&link->exchanges, frame->header.exchange, Exchange, entry);
    return x ? exchange_on_frame(x, frame) : 0;
}

static void pool_link_on_received(Channel *c, Slice bytes) {
    PoolLink *link = CONTAINER_OF(c, PoolLink, channel);
    LinkFrame frame;
    int r;

    while ((r = link_decode(&link->decoder, &bytes, &frame)) > 0 &&
           (r = pool_link_on_frame(link, &frame)) >= 0)
        continue;
    if (r < 0)
        pool_link_on_closed(c, r);
    link->links->ops->received(link->links->owner);
}

static const ChannelOps ops = {.received = pool_link_on_received, .closed = pool_link_on_closed};

static void pool_link_connect(PoolLink *link) {
    AUTO_BUFFER Buffer path = {0};

    buffer_printf(&path, "%s/%s" SOCKET_SUFFIX, link->links->folder, link->name);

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
    pool_link_enter(link, POOL_LEARNING);
    alarm_set(&link->alarm, link->is_new ? NEW_TIME : LEARNING_TIME);
}

static void pool_link_free(PoolLink *link) {
    list_remove(&link->node);
    channel_close(&link->channel);
    link_decoder_clear(&link->decoder);
    catalog_clear(&link->catalog);
    table_clear(&link->exchanges);
    alarm_clear(&link->alarm);
    free(link->name);
    free(link);
}

static void pool_link_on_alarm(Alarm *alarm) {
    PoolLink *link = CONTAINER_OF(alarm, PoolLink, alarm);

    if (link->state == POOL_DOWN) {
        pool_link_connect(link);
    } else if (link->state == POOL_GONE) {
        log_info("pool %s has been removed", link->name);
        pool_link_free(link);
    } else if (link->is_new) {
        link->is_new = false;
        pool_link_enter(link, POOL_LEARNING);
        alarm_set(alarm, LEARNING_TIME - NEW_TIME);
    } else {
        pool_link_complain(link, "it does not answer");
        pool_link_enter(link, POOL_SILENT);
    }
}

static bool pool_link_add(PoolLinks *links, const char *name) {
    LIST_FOREACH(PoolLink, known, &links->all, node)
        if (strcmp(known->name, name) == 0)
            return false;

    PoolLink *link = calloc(1, sizeof *link);
    if (!link)
        return false;

    link->links = links;
    link->is_new = true;

    list_init(&link->node);
    list_init(&link->all);
    channel_init(&link->channel, &ops);
    if (!(link->name = strdup(name)) || alarm_init(&link->alarm, pool_link_on_alarm) < 0) {
        pool_link_free(link);
        return false;
    }
    list_append(&links->all, &link->node);
    pool_link_connect(link);
    return true;
}

bool pool_links_discover(PoolLinks *links) {
    AUTO_STRV char **names = NULL;
    bool found = false;

    if (clock_now() < links->next_scan)
        return false;
    links->next_scan = clock_now() + SCAN_INTERVAL;

    int r = path_list_folder(links->folder, SOCKET_SUFFIX, &names);
    if (r < 0)
        log_errno(r, "cannot look for pools in %s", links->folder);
    for (char **name = names; name && *name; name++)
        found |= pool_link_add(links, *name);
    return found;
}

void pool_links_refresh(PoolLinks *links) {
    LIST_FOREACH(PoolLink, link, &links->all, node)
        if (link->state == POOL_READY)
            pool_link_send_terms(link);
        else if (link->state == POOL_DOWN)
            pool_link_connect(link);
    links->next_scan = 0;
    pool_links_discover(links);
}

PoolLinks *pool_links_new(const char *folder, const FrontConfig *config, const Terms *terms,
                          const PoolLinkOps *owner_ops, void *owner) {
    PoolLinks *links = malloc(sizeof *links);

    if (!links)
        return NULL;
    *links = (PoolLinks){folder, config, terms, owner_ops, .owner = owner};
    list_init(&links->all);
    return links;
}

void pool_links_free(PoolLinks **links) {
    AUTO_FREE PoolLinks *all = TAKE_PTR(*links);

    if (all)
        LIST_FOREACH(PoolLink, link, &all->all, node)
            pool_link_free(link);
}

void pool_links_stop(PoolLinks *links) {
    links->stopping = true;
}

PoolLinkCounts pool_links_count(const PoolLinks *links) {
    PoolLinkCounts counts = {0};

    LIST_FOREACH(PoolLink, link, &links->all, node) {
        counts.pools++;
        counts.ready += link->state == POOL_READY;
        counts.exchanges += link->exchanges.count;
    }
    return counts;
}

/* No pool may hold more than is still free, so that some memory is always left for the others. */
bool pool_link_is_full(const PoolLink *link) {
    size_t budget = terms_memory_budget(link->links->terms), used = buffer_memory_in_use();

    return used > budget / 2 &&
           link->unsent + link->channel.output.size > MAX(budget - MIN(used, budget), budget / 4);
}

bool pool_link_knows_users(const PoolLink *link) {
    return link->version >= 2;
}
