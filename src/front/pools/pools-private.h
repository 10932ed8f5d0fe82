/* The internals of a PoolExchange, shared by pool-exchange.c and pool-frame.c. */
#pragma once

#include "front/pools/pool-exchange.h"
#include "lib/contract/link.h"

/* A request that the response has yet to answer. */
typedef struct PendingId {
    List node;
    uint32_t serial;
    Slice id;
    char storage[];
} PendingId;

struct PoolExchange {
    HttpRequest *request;
    const SharedSettings *shared;
    const FrontConfig *config;
    LinkEnd end;
    LinkOperation operation;
    EdgeChoice edge;
    bool is_listen, is_oauth;
    bool has_calls;    /* a POST whose response is to carry replies */
    bool passes_calls; /* a POST whose calls are answered on another stream */
    List pending;
    Buffer endpoint;    /* for HTTP+SSE: the URL for messages, up to the session id */
    char session[33];   /* for HTTP+SSE: the session id to put in event ids */
    Buffer env_headers; /* for HTTP+SSE, to reattach with */
    void (*detached)(HttpRequest *r);
    bool resumable, is_primed, is_reattaching;
    EventCursor cursor; /* of the latest event */
};

/* pool-exchange.c */

int pool_exchange_add_pending(PoolExchange *x, uint32_t serial, Slice id);
void pool_exchange_forget_pending(PoolExchange *x, uint32_t serial);
void pool_exchange_forget_all_pending(PoolExchange *x);

/* Grants the pool credit for the data that has been written to nginx. */
void pool_exchange_grant_credit(void *exchange);

bool pool_exchange_is_stream(const PoolExchange *x);

/* Detaches `x` and returns true if it can go on with the pool's successor. Call when it ends. */
bool pool_exchange_outlast_pool(PoolExchange *x, const char *message);

/* Answers all pending requests with the error `message`, and frees the HTTP request. */
void pool_exchange_conclude(PoolExchange *x, const char *message);
