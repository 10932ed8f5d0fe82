/*
 * The part of a request that runs over a pool's link.
 *
 * It keeps the id of every call that the response has yet to answer, its debts. However the
 * exchange ends, those are paid with errors, so no client is left waiting.
 */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "protocol/link/link.h"

typedef struct Request Request;
typedef struct PoolLink PoolLink;

typedef struct Exchange {
    PoolLink *link; /* NULL before it opens, and once the pool is done with it */
    TableEntry entry;
    List node;
    LinkOperation operation;
    LinkSender sender;
    size_t consumed;
    List debts;
    bool has_calls;    /* it is a POST whose response is to carry replies */
    bool passes_calls; /* it is one whose calls are answered elsewhere */
    Buffer endpoint;   /* for HTTP+SSE: the URL for messages, up to the session id */
    char session[33];  /* for HTTP+SSE: the one in the ids of its events */
    bool resumable;
    EventPlace place; /* of the latest event */
} Exchange;

void exchange_init(Exchange *x);

/* Tells the pool, if that still has work for it. */
void exchange_clear(Exchange *x);

/* For each request in a POST to /mcp, before exchange_open(). */
int exchange_add_debt(Exchange *x, uint32_t serial, Slice id);

/* Sends the request with its body. */
void exchange_open(Request *r, PoolLink *link, LinkOperation operation, const LinkOpen *open);

/* To be called when a slow POST's response has turned into events. */
void exchange_note_opened(Exchange *x);

/* Writes nothing unless the stream can be resumed. */
void exchange_write_event_id(const Exchange *x, Buffer *out);

/* To be called when nginx has taken all that was written. */
void exchange_grant_credit(Request *r);

/* These may free the request. An error means that the pool broke the protocol. */
int exchange_on_frame(Request *r, const LinkFrame *frame);

/* Whether a client on this link waits for an answer. */
bool exchange_any_is_owed(const PoolLink *link);

/*
 * For a front that stops: closes the GET streams that no call depends on. A session of HTTP+SSE
 * waits only a moment for its client to be back, so its stream goes `last`, just before we exit.
 */
void exchange_close_spare_streams(PoolLink *link, bool last);

/* Ends the request, at whatever stage, because the pool, the front or the login is going away. */
void exchange_fail(Request *r, const char *cause);
