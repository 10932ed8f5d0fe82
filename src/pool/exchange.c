#include "pool/exchange.h"

#include "pool/front-link.h"

void backlog_init(Backlog *backlog, void (*changed)(Backlog *backlog)) {
    *backlog = (Backlog){.changed = changed};
    list_init(&backlog->exchanges);
}

void backlog_hand_over(Backlog *from, Backlog *to) {
    LIST_FOREACH(Exchange, x, &from->exchanges, backlog_node)
        exchange_charge_to(x, to);
}

void backlog_trim(Backlog *backlog, size_t limit) {
    LIST_FOREACH(Exchange, x, &backlog->exchanges, backlog_node) {
        if (backlog->total <= limit)
            return;
        log_limited("a client is dropped: it has not read the end of a session or stream");
        exchange_drop(x, "Connection closed: the client did not read its messages in time");
    }
}

Exchange *exchange_new(FrontLink *link, const LinkHeader *open) {
    Exchange *x = malloc(sizeof *x);

    if (!x)
        return NULL;
    *x = (Exchange){
        .link = link,
        .operation = open->value,
        .can_stream = open->flags & LINK_CAN_STREAM,
        .draining = open->flags & LINK_DRAINING,
        .any_node = open->flags & LINK_ANY_NODE,
    };
    list_init(&x->link_node);
    list_init(&x->backlog_node);
    list_init(&x->owner_node);
    list_append(&link->all, &x->link_node);
    table_insert(&link->exchanges, &x->entry, open->exchange);
    return x;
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
    list_remove(&x->owner_node);
    list_remove(&x->backlog_node);
    list_remove(&x->link_node);
    table_remove(&x->link->exchanges, &x->entry);
    exchange_charge(x, 0);
    queue_clear(&x->sender.backlog);
    buffer_clear(&x->open);
    envelope_free(&x->body);
    free(x);
}

void exchange_charge_to(Exchange *x, Backlog *backlog) {
    exchange_charge(x, 0);
    x->backlog = backlog;
    list_append(&backlog->exchanges, &x->backlog_node);
    exchange_charge(x, x->sender.backlog.size);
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

void exchange_clear_backlog(Exchange *x) {
    queue_clear(&x->sender.backlog);
}

void exchange_end(Exchange *x, LinkOutcome outcome, const char *cause) {
    exchange_end_with_ticket(x, outcome, 0, cause);
}

void exchange_end_with_ticket(Exchange *x, LinkOutcome outcome, uint32_t serial,
                              const char *cause) {
    LinkHeader header = header_for(x, LINK_END, serial);

    /* Charged anew below, as a backlog that no longer grows. */
    list_remove(&x->owner_node);
    exchange_charge(x, 0);
    x->ended = true;
    x->ops = NULL;

    header.value = outcome;
    link_send_frame(&x->sender, &x->link->channel.output, header, slice_of(cause));
    exchange_after_sending(x);
}

void exchange_drop(Exchange *x, const char *cause) {
    exchange_clear_backlog(x);
    exchange_end(x, LINK_UNAVAILABLE, cause);
}

/* Its owner may end meanwhile, and must then find it in no list of its own. */
static void exchange_disown(Exchange *x) {
    exchange_charge(x, 0);
    list_remove(&x->backlog_node);
    x->backlog = NULL;
    if (x->ops)
        x->ops->abandoned(x);
}

void exchange_cut_off(Exchange *x, const char *cause) {
    exchange_disown(x);
    exchange_drop(x, cause);
}

void exchange_credit(Exchange *x, size_t credit) {
    link_sender_credit(&x->sender, &x->link->channel.output, credit);
    exchange_after_sending(x);
}

void exchange_abandon(Exchange *x) {
    exchange_disown(x);
    exchange_free(x);
}
