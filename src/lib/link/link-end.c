#include "lib/link/pool-link.h"

static LinkHeader header_for(const LinkEnd *end, LinkType type, uint32_t value) {
    return (LinkHeader){.type = type, .exchange = (uint32_t)end->entry.key, .value = value};
}

void link_end_open(LinkEnd *end, PoolLink *link, LinkOperation operation, uint16_t flags,
                   const LinkOpen *open, const Rope *body) {
    /* Skip 0, which marks frames that belong to no exchange. */
    while (++link->last_number == 0 || TABLE_FIND(&link->ends, link->last_number, LinkEnd, entry))
        continue;
    *end = (LinkEnd){.link = link};
    table_insert(&link->ends, &end->entry, link->last_number);
    list_init(&end->node);
    list_append(&link->all, &end->node);

    LinkHeader header = header_for(end, LINK_OPEN, operation);
    header.flags = flags;
    link_write_open(&link->channel.output, header, open);
    if (body)
        link_send_message(&end->sender, &link->channel.output, header_for(end, LINK_DATA, 0), body);
    link->unsent += end->sender.backlog.size;
    channel_flush(&link->channel);
}

void link_end_tell(LinkEnd *end, LinkType type, uint32_t value) {
    if (!end->link)
        return;
    link_write(&end->link->channel.output, header_for(end, type, value), SLICE_NONE);
    channel_flush(&end->link->channel);
}

void link_end_grant(LinkEnd *end) {
    if (!end->link || end->consumed == 0)
        return;
    link_grant(&end->link->channel.output, (uint32_t)end->entry.key, &end->consumed);
    if (end->consumed == 0)
        channel_flush(&end->link->channel);
}

void link_end_take_credit(LinkEnd *end, size_t credit) {
    PoolLink *link = end->link;

    if (!link)
        return;
    link->unsent -= end->sender.backlog.size;
    link_sender_credit(&end->sender, &link->channel.output, credit);
    link->unsent += end->sender.backlog.size;
    channel_flush(&link->channel);
}

void link_end_detach(LinkEnd *end) {
    PoolLink *link = TAKE_PTR(end->link);

    if (!link)
        return;
    table_remove(&link->ends, &end->entry);
    list_remove(&end->node);
    link->unsent -= end->sender.backlog.size;
    queue_clear(&end->sender.backlog);
}

void link_end_close(LinkEnd *end, uint32_t value) {
    link_end_tell(end, LINK_CLOSE, value);
    link_end_detach(end);
}
