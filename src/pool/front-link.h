/* A connection from a front: turns its frames into exchanges, and has each served when complete. */
#pragma once

#include "pool/exchange.h"
#include "pool/pool.h"

struct FrontLink {
    Pool *pool;
    List pool_node;
    Channel channel;
    LinkDecoder decoder;
    Table exchanges;
    List all; /* the same exchanges */
    bool greeted;
};

void front_link_accept(int fd, Pool *pool);

/* Tells every front which servers there are. None is greeted before there is a configuration. */
void front_link_greet_all(Pool *pool);
void front_link_close_all(Pool *pool);
bool front_link_any_has_output(const Pool *pool);
