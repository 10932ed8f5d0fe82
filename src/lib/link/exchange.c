#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/link/exchange-private.h"

Exchange *exchange_new(FrontLink *link, const LinkHeader *open) {
    Exchange *x = malloc(sizeof *x);

    if (!x)
        return NULL;
    *x = (Exchange){.link = link,
                    .head = {.operation = open->value,
                             .can_stream = open->flags & LINK_CAN_STREAM,
                             .draining = open->flags & LINK_DRAINING,
                             .any_node = open->flags & LINK_ANY_NODE,
                             .has_chosen_id = open->flags & LINK_CHOSEN_ID,
                             .takes_any_profile = open->flags & LINK_ANY_PROFILE,
                             .kills = open->flags & LINK_KILLS,
                             .has_waited = open->flags & LINK_HAS_WAITED}};
    list_init(&x->link_node);
    list_init(&x->backlog_node);
    list_append(&link->all, &x->link_node);
    table_insert(&link->exchanges, &x->entry, open->exchange);
    return x;
}

const ExchangeHead *exchange_head(const Exchange *x) {
    return &x->head;
}

void exchange_set_owner(Exchange *x, const ExchangeOps *ops, void *owner) {
    x->ops = ops;
    x->owner = owner;
}

static void exchange_charge(Exchange *x, size_t size) {
    Backlog *backlog = x->backlog;

    if (!backlog || size == x->charged)
        return;
    backlog->total += size - x->charged;
    if (!x->ended)
        backlog->growing += size - x->charged;
    x->charged = size;
    if (backlog->changed)
        backlog->changed(backlog);
}

static void exchange_free(Exchange *x) {
    list_remove(&x->backlog_node);
    list_remove(&x->link_node);
    table_remove(&x->link->exchanges, &x->entry);
    exchange_charge(x, 0);
    queue_clear(&x->sender.backlog);
    buffer_clear(&x->open);
    envelope_free(&x->body);
    free(x);
}

static LinkHeader header_for(const Exchange *x, LinkType type, uint32_t serial) {
    return (LinkHeader){.type = type, .exchange = (uint32_t)x->entry.key, .serial = serial};
}

static void exchange_after_sending(Exchange *x) {
    channel_flush(&x->link->channel);
    if (x->ended && x->sender.backlog.size == 0)
        exchange_free(x);
    else
        exchange_charge(x, x->sender.backlog.size);
}

void exchange_send(Exchange *x, uint32_t serial, const Rope *message) {
    link_send_message(&x->sender, &x->link->channel.output, header_for(x, LINK_DATA, serial),
                      message);
    channel_flush(&x->link->channel);
    exchange_charge(x, x->sender.backlog.size);
}

void exchange_tell(Exchange *x, LinkType type, uint32_t serial, Slice payload) {
    link_write(&x->link->channel.output, header_for(x, type, serial), payload);
    channel_flush(&x->link->channel);
}

void exchange_tell_in_order(Exchange *x, LinkType type, uint32_t value, Slice payload) {
    LinkHeader header = header_for(x, type, 0);

    header.value = value;
    link_send_frame(&x->sender, &x->link->channel.output, header, payload);
    exchange_after_sending(x);
}

size_t exchange_unsent_bytes(const Exchange *x) {
    return x->sender.backlog.size;
}

size_t exchange_unsent_messages(const Exchange *x) {
    return x->sender.n_messages;
}

void exchange_forget_unsent(Exchange *x) {
    queue_clear(&x->sender.backlog);
}

static void exchange_send_end(Exchange *x, LinkOutcome outcome, uint32_t seconds,
                              const char *cause) {
    LinkHeader header = header_for(x, LINK_END, seconds);

    /* Charged anew below, as a backlog that no longer grows. */
    exchange_charge(x, 0);
    x->ended = true;
    x->ops = NULL;

    header.value = outcome;
    link_send_frame(&x->sender, &x->link->channel.output, header, slice_of(cause));
    exchange_after_sending(x);
}

void exchange_end(Exchange *x, LinkOutcome outcome, const char *cause) {
    exchange_send_end(x, outcome, 0, cause);
}

void exchange_end_too_fast(Exchange *x, usec_t wait, const char *cause) {
    exchange_send_end(x, LINK_RATE_LIMITED, (uint32_t)((wait + SECOND - 1) / SECOND), cause);
}

void exchange_drop(Exchange *x, const char *cause) {
    exchange_forget_unsent(x);
    exchange_end(x, LINK_UNAVAILABLE, cause);
}

/* Leaves the Backlog first, because the owner may free it in the callback. */
static void exchange_leave_owner(Exchange *x) {
    exchange_charge(x, 0);
    list_remove(&x->backlog_node);
    x->backlog = NULL;
    if (x->ops)
        x->ops->abandoned(x->owner);
}

void exchange_credit(Exchange *x, size_t credit) {
    if (x->backlog && x->charged > 0)
        x->backlog->last_read = clock_now();
    link_sender_credit(&x->sender, &x->link->channel.output, credit);
    exchange_after_sending(x);
}

void exchange_abandon(Exchange *x) {
    exchange_leave_owner(x);
    exchange_free(x);
}

void backlog_init(Backlog *backlog, void (*changed)(Backlog *backlog)) {
    *backlog = (Backlog){.changed = changed};
    list_init(&backlog->exchanges);
}

void backlog_add(Backlog *backlog, Exchange *x) {
    exchange_charge(x, 0);
    x->backlog = backlog;
    list_append(&backlog->exchanges, &x->backlog_node);
    exchange_charge(x, x->sender.backlog.size);
}

void backlog_hand_over(Backlog *from, Backlog *to) {
    LIST_FOREACH(Exchange, x, &from->exchanges, backlog_node)
        backlog_add(to, x);
}

void backlog_trim(Backlog *backlog, const SharedSettings *shared) {
    LIST_FOREACH(Exchange, x, &backlog->exchanges, backlog_node) {
        if (backlog->total <= shared_settings_memory_budget(shared) / 4)
            return;
        log_limited("a client is dropped: it has not read the end of a session or stream");
        exchange_drop(x, "Connection closed: the client did not read its messages in time");
    }
}

void backlog_drop_largest(Backlog *backlog, const char *cause) {
    Exchange *largest = NULL;

    LIST_FOREACH(Exchange, x, &backlog->exchanges, backlog_node)
        if (!largest || x->charged > largest->charged)
            largest = x;
    if (largest) {
        exchange_leave_owner(largest);
        exchange_drop(largest, cause);
    }
}
