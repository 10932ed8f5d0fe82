/*
 * The connections to the pools, of the front or of the hub: each learns its pool's servers, carries
 * exchanges, and reconnects. To the front, the hub is one more pool.
 */
#pragma once

#include "lib/base/backoff.h"
#include "lib/base/channel.h"
#include "lib/base/table.h"
#include "lib/base/timer.h"
#include "lib/contract/link.h"

typedef struct PoolLink PoolLink;

/* Our end of one exchange. A zeroed one is on no link. */
typedef struct LinkEnd {
    PoolLink *link; /* NULL once the pool is done with it */
    TableEntry entry;
    List node;
    LinkSender sender;
    size_t consumed; /* the owner counts here what it has taken of the pool's DATA */
} LinkEnd;

typedef struct PoolLinkOps {
    /* The payload of our LINK_HELLO. */
    void (*write_hello)(void *owner, const PoolLink *link, Buffer *out);

    /* Any frame but CREDIT. It may free the end. An error means that the pool broke the protocol.
     */
    int (*frame)(LinkEnd *end, const LinkFrame *frame);

    /* Its link has closed. The owner must detach it. */
    void (*lost)(LinkEnd *end);

    /* A link has another state or catalog. Nothing may be sent on it before this has returned. */
    void (*changed)(void *owner);

    /* These two are optional. The second gets a LINK_CHANGED. */
    void (*received)(void *owner);
    void (*lists_changed)(void *owner, const LinkFrame *frame);
} PoolLinkOps;

typedef struct PoolLinks {
    const char *dir;
    const SharedSettings *shared;
    const PoolLinkOps *ops;
    void *owner;
    List all;
    PoolLink *hub; /* not among those, and NULL until it is needed */
    usec_t next_scan;
    bool stopping; /* then a pool that goes away is no news */
} PoolLinks;

typedef enum PoolState {
    POOL_DOWN,       /* until the next try */
    POOL_CONNECTING, /* connected, and its greeting is worth waiting for */
    POOL_SILENT,     /* connected, but it has taken too long */
    POOL_READY,
    POOL_GONE, /* its socket has been removed */
} PoolState;

struct PoolLink {
    PoolLinks *links;
    List node;
    char *name;
    PoolState state;

    bool is_new; /* all requests wait a moment for it, since it may claim a name that another has */
    bool complained; /* about this outage */
    Backoff backoff;
    Alarm alarm;

    Catalog catalog; /* the latest, also while it is down */
    Channel channel;
    LinkDecoder decoder;
    Table ends;
    List all; /* the same ends */
    uint32_t last_number;
    size_t unsent; /* what those have yet to send */
};

/* It borrows all that it is given. */
void pool_links_init(PoolLinks *links, const char *dir, const SharedSettings *shared,
                     const PoolLinkOps *ops, void *owner);

/* After all exchanges. */
void pool_links_clear(PoolLinks *links);

/* At first, and after a reload: greets each pool again, and tries at once to reach the others. */
void pool_links_refresh(PoolLinks *links);

/* Connects to the sockets that are new in the folder. Says whether there were any. */
bool pool_links_discover(PoolLinks *links);

/* Connects to the hub, which starts it, unless that has been done. NULL without memory. */
PoolLink *pool_links_reach_hub(PoolLinks *links);

/* The one after `link`, or with NULL the first. The hub's comes last. */
PoolLink *pool_links_next(const PoolLinks *links, const PoolLink *link);

/* Whether so much waits for the pool that it must not be given a message of that size. */
bool pool_link_is_full(const PoolLink *link, size_t size);

#define POOL_LINK_FULL "too many large messages wait for this server's pool"

/* Whether the server is remote, and another pool has one of its name that goes before it. */
bool pool_link_is_outranked(const PoolLink *link, const CatalogEntry *server);

/* link-end.c */

/* `body` is NULL unless the operation has one. */
void link_end_open(LinkEnd *end, PoolLink *link, LinkOperation operation, uint16_t flags,
                   const LinkOpen *open, const Rope *body);

/* Each of the rest does nothing to an end that is on no link. */

void link_end_tell(LinkEnd *end, LinkType type, uint32_t value);

/* Gives the pool credit for what has been `consumed`. */
void link_end_grant(LinkEnd *end);
void link_end_take_credit(LinkEnd *end, size_t credit);

/* The pool will hear no more of it. The second tells it so first, with a value for LINK_CLOSE. */
void link_end_detach(LinkEnd *end);
void link_end_close(LinkEnd *end, uint32_t value);
