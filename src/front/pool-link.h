/* The front's connection to one pool: learns its servers, carries exchanges, and reconnects. */
#pragma once

#include "base/channel.h"
#include "base/table.h"
#include "front/front.h"
#include "protocol/link/link.h"

typedef enum PoolState {
    POOL_DOWN,     /* until the next try */
    POOL_LEARNING, /* connected, and its greeting is worth waiting for */
    POOL_SILENT,   /* connected, but it has taken too long */
    POOL_READY,
    POOL_GONE, /* its socket has been removed */
} PoolState;

typedef struct PoolLink {
    Front *front;
    List node;
    char *name;
    PoolState state;
    uint32_t version; /* that the pool speaks */
    bool first_try;
    bool complained; /* about this outage */
    usec_t retry_delay;
    Alarm alarm;

    Catalog catalog; /* the latest, also while it is down */
    Channel channel;
    LinkDecoder decoder;
    Table exchanges;
    List all; /* the same exchanges */
    uint32_t last_number;
} PoolLink;

/* Connects to the sockets that are new in the pools' folder. Says whether there were any. */
bool pool_link_discover(Front *front);

/* After a reload: tells a pool the new terms, or tries at once to reach it. */
void pool_link_refresh(PoolLink *link);
void pool_link_free(PoolLink *link);

uint32_t pool_link_next_number(PoolLink *link);
