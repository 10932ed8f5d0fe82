#pragma once

#include "base/backoff.h"
#include "base/channel.h"
#include "base/table.h"
#include "base/timer.h"
#include "front/pools/exchange.h"
#include "protocol/link/catalog.h"

struct PoolLinks {
    const char *folder;
    const FrontConfig *config;
    const Terms *terms;
    const PoolLinkOps *ops;
    void *owner;
    List all;
    usec_t next_scan;
    bool stopping;
};

typedef enum PoolState {
    POOL_DOWN,     /* until the next try */
    POOL_LEARNING, /* connected, and its greeting is worth waiting for */
    POOL_SILENT,   /* connected, but it has taken too long */
    POOL_READY,
    POOL_GONE, /* its socket has been removed */
} PoolState;

struct PoolLink {
    PoolLinks *links;
    List node;
    char *name;
    PoolState state;
    uint32_t version; /* that the pool speaks */

    bool is_new; /* all requests wait a moment for it, since it may claim a name that another has */
    bool complained; /* about this outage */
    Backoff backoff;
    Alarm alarm;

    Catalog catalog; /* the latest, also while it is down */
    Channel channel;
    LinkDecoder decoder;
    Table exchanges;
    List all; /* the same exchanges */
    uint32_t last_number;
    size_t unsent; /* what its exchanges have yet to send */
};

/* A request that the response has yet to answer. */
typedef struct Pending {
    List node;
    uint32_t serial;
    Slice id;
    char storage[];
} Pending;

struct Exchange {
    Request *request;
    PoolLinks *links;
    PoolLink *link; /* NULL once the pool is done with it */
    TableEntry entry;
    List node;
    LinkOperation operation;
    EdgeChoice edge;
    bool is_listen, is_oauth;
    bool has_calls;    /* it is a POST whose response is to carry replies */
    bool passes_calls; /* it is one whose calls are answered elsewhere */
    LinkSender sender;
    size_t consumed;
    List pending;
    Buffer endpoint;  /* for HTTP+SSE: the URL for messages, up to the session id */
    char session[33]; /* for HTTP+SSE: the one in the ids of its events */
    bool resumable, is_primed;
    EventPlace place; /* of the latest event */
};

/* exchange.c */

/* The pool will hear no more of it. */
void exchange_detach(Exchange *x);

int exchange_add_pending(Exchange *x, uint32_t serial, Slice id);
void exchange_forget_pending(Exchange *x, uint32_t serial);
void exchange_forget_all_pending(Exchange *x);

/* Gives the pool credit for what nginx has taken. */
void exchange_grant_credit(void *exchange);

bool exchange_is_stream(const Exchange *x);

/* Answers what is pending with that error, and frees the request. */
void exchange_conclude(Exchange *x, const char *message);

/* pool-frame.c: this may free the request. An error means that the pool broke the protocol. */
int exchange_on_frame(Exchange *x, const LinkFrame *frame);

/* pool-link.c: connects to the sockets that are new in the folder. Says whether there were any. */
bool pool_links_discover(PoolLinks *links);
