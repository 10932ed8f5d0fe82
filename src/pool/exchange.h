/*
 * One HTTP request, as the pool sees it.
 *
 * Whoever serves it must end it, or hear that its client is gone, and forgets it then. An exchange
 * that has ended stays only to send what is left of its backlog.
 */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "protocol/link/link.h"
#include "protocol/mcp/envelope.h"

typedef struct Exchange Exchange;
typedef struct FrontLink FrontLink;

/* Adds up what the exchanges of one owner have not been able to send. */
typedef struct Backlog {
    List exchanges;
    size_t total;
    size_t growing;                           /* in exchanges that have not ended */
    void (*changed)(struct Backlog *backlog); /* optional */
} Backlog;

void backlog_init(Backlog *backlog, void (*changed)(Backlog *backlog));

/* For an owner that goes away. */
void backlog_hand_over(Backlog *from, Backlog *to);

/* Drops the oldest exchanges until it is within the limit. All of them must have ended. */
void backlog_trim(Backlog *backlog, size_t limit);

typedef struct ExchangeOps {
    void (*abandoned)(Exchange *x);
    /* The front has turned a POST's response into events, because it is slow. Optional. */
    void (*opened)(Exchange *x);
} ExchangeOps;

struct Exchange {
    FrontLink *link;
    TableEntry entry;
    List link_node;
    LinkOperation operation;
    bool can_stream, ended;
    bool draining, any_node; /* see the flags of LINK_OPEN */

    /* Until it is served. */
    Buffer open;
    Envelope *body;
    size_t consumed;

    LinkSender sender;
    Backlog *backlog;
    List backlog_node;
    size_t charged;

    /* For whoever serves it. */
    const ExchangeOps *ops;
    void *owner;
    List owner_node;
};

Exchange *exchange_new(FrontLink *link, const LinkHeader *open);

void exchange_charge_to(Exchange *x, Backlog *backlog);
void exchange_send(Exchange *x, uint32_t serial, const Rope *message);

/* A frame that overtakes the backlog. */
void exchange_tell(Exchange *x, LinkType type, uint32_t serial, Slice payload);

/* One that keeps its place among the messages. */
void exchange_tell_in_order(Exchange *x, LinkType type, uint32_t value, Slice payload);

void exchange_clear_backlog(Exchange *x);
void exchange_end(Exchange *x, LinkOutcome outcome, const char *cause);
void exchange_end_with_ticket(Exchange *x, LinkOutcome outcome, uint32_t serial, const char *cause);

/* Ends it at once, without its backlog. */
void exchange_drop(Exchange *x, const char *cause);

/* The same, by someone other than whoever serves it. To that one, the client has gone. */
void exchange_cut_off(Exchange *x, const char *cause);

/* For the link. */
void exchange_credit(Exchange *x, size_t credit);
void exchange_abandon(Exchange *x);
