/*
 * The links from the front or the hub to the pools. Each receives its pool's catalog of servers,
 * carries exchanges, and reconnects. The front treats the hub as one more pool.
 */
#pragma once

#include "lib/base/backoff.h"
#include "lib/base/channel.h"
#include "lib/base/table.h"
#include "lib/base/timer.h"
#include "lib/contract/link.h"

typedef struct PoolLink PoolLink;

/* Our end of one exchange. A zeroed LinkEnd is detached. */
typedef struct LinkEnd {
    PoolLink *link; /* NULL once the pool is done with it */
    TableEntry entry;
    List node;
    LinkSender sender;
    size_t consumed; /* bytes of the pool's DATA that the owner has consumed; it adds to this */
} LinkEnd;

typedef struct PoolLinkOps {
    /* The payload of our LINK_HELLO. */
    void (*write_hello)(void *owner, const PoolLink *link, Buffer *out);

    /* Gets any frame but LINK_CREDIT, and may free `end`. An error means a protocol violation. */
    int (*frame)(LinkEnd *end, const LinkFrame *frame);

    /* The link has closed. The owner must detach `end`. */
    void (*lost)(LinkEnd *end);

    /* A link's state or catalog has changed. Nothing may be sent on it until this returns. */
    void (*changed)(void *owner);

    /* Both are optional. `received` follows each read; `lists_changed` gets a LINK_CHANGED. */
    void (*received)(void *owner);
    void (*lists_changed)(void *owner, const LinkFrame *frame);
} PoolLinkOps;

typedef struct PoolLinks {
    const char *dir;
    const SharedSettings *shared;
    const PoolLinkOps *ops;
    void *owner;
    List all;
    PoolLink *hub; /* not in `all`; NULL until it is needed */
    usec_t next_scan;
    bool stopping; /* if set, a pool that goes away is not logged */
} PoolLinks;

typedef enum PoolState {
    POOL_DOWN,       /* until the next try */
    POOL_CONNECTING, /* connected; requests wait for its hello */
    POOL_SILENT,     /* connected, but its hello is overdue */
    POOL_READY,
    POOL_PAUSED, /* it is about to restart: its exchanges go on, and new requests wait */
    POOL_GONE,   /* its socket has been removed */
} PoolState;

struct PoolLink {
    PoolLinks *links;
    List node;
    char *name;
    PoolState state;

    bool is_new; /* all requests wait briefly for it: it may claim another pool's server name */
    bool is_expected; /* it has said that its hello will follow, so that is worth a long wait */
    bool has_missed_hello; /* it has gone before its hello, which is excused only once */
    usec_t heard_at;       /* when it last sent anything, or was connected to */
    bool complained;       /* this outage has been logged */
    Backoff backoff;
    Alarm alarm;

    Catalog catalog; /* the latest, also while it is down */
    Channel channel;
    LinkDecoder decoder;
    Table ends;
    List all; /* the same ends */
    uint32_t last_number;
    size_t unsent; /* bytes that the ends have yet to send */
};

/* Borrows all its arguments. */
void pool_links_init(PoolLinks *links, const char *dir, const SharedSettings *shared,
                     const PoolLinkOps *ops, void *owner);

/* All ends must have been detached. */
void pool_links_clear(PoolLinks *links);

/* At startup and after a reload: sends our hello again, and reconnects to pools that are down. */
void pool_links_refresh(PoolLinks *links);

/* Connects to new sockets in the directory. Returns true if there were any. */
bool pool_links_discover(PoolLinks *links);

/* Returns the hub's link. The first call connects, which starts the hub. NULL if out of memory. */
PoolLink *pool_links_reach_hub(PoolLinks *links);

/* Returns the link after `link`, or the first if that is NULL. The hub's comes last. */
PoolLink *pool_links_next(const PoolLinks *links, const PoolLink *link);

/* Returns true if new requests are to wait for the pool. */
static inline bool pool_link_is_awaited(const PoolLink *link) {
    return link->state == POOL_CONNECTING || link->state == POOL_PAUSED;
}

/* Returns true if exchanges can be opened, though in a pause only for what is under way. */
static inline bool pool_link_is_up(const PoolLink *link) {
    return link->state == POOL_READY || link->state == POOL_PAUSED;
}

/* Returns true if the pool has sent nothing for this long, and is not known to be starting. */
bool pool_link_is_silent_for(const PoolLink *link, usec_t time);

/* Returns true if too much is queued for the pool to add a message of that size. */
bool pool_link_is_full(const PoolLink *link, size_t size);

#define POOL_LINK_FULL "too many large messages wait for this server's pool"

/* Returns true if the server is remote, and another pool's server of that name takes precedence. */
bool pool_link_is_outranked(const PoolLink *link, const CatalogEntry *server);

/* link-end.c */

/* `body` is NULL unless the operation has one. */
void link_end_open(LinkEnd *end, PoolLink *link, LinkOperation operation, uint16_t flags,
                   const LinkOpen *open, const Rope *body);

/* The functions below do nothing if `end` is detached. */

void link_end_tell(LinkEnd *end, LinkType type, uint32_t value);

/* Gives the pool credit for what has been `consumed`. */
void link_end_grant(LinkEnd *end);
void link_end_take_credit(LinkEnd *end, size_t credit);

/* Both detach `end`. link_end_close() first sends LINK_CLOSE with `value`. */
void link_end_detach(LinkEnd *end);
void link_end_close(LinkEnd *end, uint32_t value);
