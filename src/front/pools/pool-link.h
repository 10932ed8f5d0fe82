/* The front's connections to the pools: each learns its servers, carries exchanges, and reconnects.
 */
#pragma once

#include "config/front-config.h"
#include "protocol/link/terms.h"

typedef struct PoolLink PoolLink;
typedef struct PoolLinks PoolLinks;

typedef struct PoolLinkOps {
    /* A request that had to wait may be routed now. It must not be, before this has returned. */
    void (*state_changed)(void *owner);
    void (*received)(void *owner);
} PoolLinkOps;

/* It borrows all that it is given. NULL without memory. */
PoolLinks *pool_links_new(const char *folder, const FrontConfig *config, const Terms *terms,
                          const PoolLinkOps *ops, void *owner);

/* After all exchanges. */
void pool_links_free(PoolLinks **links);

/* At first, and after a reload: tells each pool the terms, and tries at once to reach the others.
 */
void pool_links_refresh(PoolLinks *links);

/* From now on, a pool that goes away is no news. */
void pool_links_stop(PoolLinks *links);

typedef struct PoolLinkCounts {
    size_t pools, ready, exchanges;
} PoolLinkCounts;

PoolLinkCounts pool_links_count(const PoolLinks *links);

/* Whether so much waits for the pool to read it that it must not be given more. */
bool pool_link_is_full(const PoolLink *link);

/* Whether the pool is new enough to be told who calls. */
bool pool_link_knows_users(const PoolLink *link);
