/*
 * One HTTP request, as the serving end of the front's link sees it.
 *
 * Whoever serves it must end it, or hear that its client is gone, and forgets it then. An exchange
 * that has ended stays only to send what is left of its backlog.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/contract/link.h"

typedef struct Exchange Exchange;

/* From LINK_OPEN, whose flags explain the fields. */
typedef struct ExchangeHead {
    LinkOperation operation;
    bool can_stream, draining, any_node, has_chosen_id, takes_any_profile, kills;
} ExchangeHead;

typedef struct ExchangeOps {
    void (*abandoned)(void *owner);
    /* Just before that, if it is because the caller's login no longer holds. Optional. */
    void (*revoked)(void *owner);
    /* The front has turned a POST's response into events, because it is slow. Optional. */
    void (*opened)(void *owner);
} ExchangeOps;

const ExchangeHead *exchange_head(const Exchange *x);

/* For an exchange that is not ended at once. */
void exchange_set_owner(Exchange *x, const ExchangeOps *ops, void *owner);

/* `serial` is that of the request that the message answers, or 0. */
void exchange_send(Exchange *x, uint32_t serial, const Rope *message);

/* A frame that overtakes the backlog. */
void exchange_tell(Exchange *x, LinkType type, uint32_t serial, Slice payload);

/* One that keeps its place among the messages. */
void exchange_tell_in_order(Exchange *x, LinkType type, uint32_t value, Slice payload);

/* What waits for the client to read. */
size_t exchange_unsent_bytes(const Exchange *x);
size_t exchange_unsent_messages(const Exchange *x);
void exchange_forget_unsent(Exchange *x);

void exchange_end(Exchange *x, LinkOutcome outcome, const char *cause);
void exchange_end_too_fast(Exchange *x, usec_t wait, const char *cause);

/* Ends it at once, without what is unsent. */
void exchange_drop(Exchange *x, const char *cause);

/* Adds up what the exchanges of one owner have not been able to send. */
typedef struct Backlog {
    List exchanges;
    size_t total;
    usec_t last_read;                         /* when a client last took some of it */
    size_t growing;                           /* in exchanges that have not ended */
    void (*changed)(struct Backlog *backlog); /* optional */
} Backlog;

void backlog_init(Backlog *backlog, void (*changed)(Backlog *backlog));

/* Takes the exchange out of any other. */
void backlog_add(Backlog *backlog, Exchange *x);

/* For an owner that goes away. */
void backlog_hand_over(Backlog *from, Backlog *to);

/* For one whose exchanges have all ended: drops the oldest until the rest fits in memory. */
void backlog_trim(Backlog *backlog, const SharedSettings *shared);

/* Drops the exchange that has the most unsent. To its owner, the client has gone. */
void backlog_drop_largest(Backlog *backlog, const char *cause);
