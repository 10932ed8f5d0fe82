/* The structs that exchange.c and front-link.c share. */
#pragma once

#include "lib/base/channel.h"
#include "lib/base/table.h"
#include "lib/link/exchange.h"
#include "lib/link/front-link.h"

typedef struct FrontLink {
    FrontLinks *links;
    List node;
    Channel channel;
    LinkDecoder decoder;
    Table exchanges;
    List all; /* the same exchanges */
    bool has_hello, is_hub;
    bool has_sent_hello;
    unsigned n_pauses; /* that the front has yet to confirm */
} FrontLink;

struct Exchange {
    FrontLink *link;
    TableEntry entry;
    List link_node;
    ExchangeHead head;
    bool ended;

    /* Until it is served. */
    Buffer open;
    Envelope *body;
    size_t consumed;

    LinkSender sender;
    Backlog *backlog;
    List backlog_node;
    size_t charged;

    const ExchangeOps *ops;
    void *owner;
};

Exchange *exchange_new(FrontLink *link, const LinkHeader *open);
void exchange_credit(Exchange *x, size_t credit);

/* For an exchange whose client is gone: notifies the owner, and frees the exchange. */
void exchange_abandon(Exchange *x);
