/*
 * One HTTP request, as the serving end of the front's link sees it.
 *
 * The owner must drop its pointer once it has ended the exchange, or `abandoned` has been called.
 * An ended exchange lives on only until the rest of its backlog is sent.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/contract/link.h"

typedef struct Exchange Exchange;

/* From LINK_OPEN, whose flags explain the fields. */
typedef struct ExchangeHead {
    LinkOperation operation;
    bool can_stream, draining, any_node, has_chosen_id, takes_any_profile, kills, has_waited;
} ExchangeHead;

typedef struct ExchangeOps {
    void (*abandoned)(void *owner);
    /*
     * Optional. Called just before `abandoned` if the caller's authentication is no longer valid.
     */
    void (*revoked)(void *owner);
    /* Optional. The front has switched a slow POST's response to an event stream. */
    void (*opened)(void *owner);
} ExchangeOps;

const ExchangeHead *exchange_head(const Exchange *x);

/* For an exchange that is not ended at once. */
void exchange_set_owner(Exchange *x, const ExchangeOps *ops, void *owner);

/* `serial` is that of the request that the message answers, or 0. */
void exchange_send(Exchange *x, uint32_t serial, const Rope *message);

/* Sends a control frame at once, ahead of the backlog. */
void exchange_tell(Exchange *x, LinkType type, uint32_t serial, Slice payload);

/* Queues a control frame behind the backlog. */
void exchange_tell_in_order(Exchange *x, LinkType type, uint32_t value, Slice payload);

/* The backlog: output that waits for the client to read. */
size_t exchange_unsent_bytes(const Exchange *x);
size_t exchange_unsent_messages(const Exchange *x);
void exchange_forget_unsent(Exchange *x);

void exchange_end(Exchange *x, LinkOutcome outcome, const char *cause);
void exchange_end_too_fast(Exchange *x, usec_t wait, const char *cause);

/* Ends the exchange at once, and discards its unsent output. */
void exchange_drop(Exchange *x, const char *cause);

/* Accounts for the unsent output of all exchanges of one owner. */
typedef struct Backlog {
    List exchanges;
    size_t total;
    usec_t last_read; /* when a client last took some of it */
    size_t growing;   /* the part of `total` in exchanges that have not ended */
    void (*changed)(struct Backlog *backlog); /* optional */
} Backlog;

void backlog_init(Backlog *backlog, void (*changed)(Backlog *backlog));

/* Removes the exchange from any other Backlog. */
void backlog_add(Backlog *backlog, Exchange *x);

/* Moves all exchanges, for an owner that is about to be freed. */
void backlog_hand_over(Backlog *from, Backlog *to);

/* For a Backlog of ended exchanges: drops the oldest until the rest fits the memory budget. */
void backlog_trim(Backlog *backlog, const SharedSettings *shared);

/* Drops the exchange with the most unsent output. Its owner gets `abandoned`. */
void backlog_drop_largest(Backlog *backlog, const char *cause);
