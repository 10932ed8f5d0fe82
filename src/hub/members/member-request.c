#include "hub/members/member-request.h"

#include <errno.h>

#define RETRY_INTERVAL (20 * MSEC)

#define NO_MEMORY "The relay is out of memory"

/* A small message arrives whole without any further credit. */
static bool is_small(const MemberRequest *r) {
    return r->size <= LINK_WINDOW / 2;
}

/* Reserved messages that have partly arrived are counted twice, which errs on the safe side. */
static bool has_room_for(const MemberTable *member_table, size_t size) {
    size_t budget = shared_settings_memory_budget(member_table->links.shared),
           used = buffer_memory_in_use();

    return used + member_table->large_messages.reserved + size <= budget / 2 ||
           (member_table->large_messages.reserved == 0 && used + size <= budget);
}

/* An admitted large message is always read to its end, so that its reservation is released. */
static void grant_if_possible(MemberRequest *r) {
    LargeMessages *large_messages = &r->member_table->large_messages;
    bool needs_room = r->incoming && !is_small(r) && !r->is_admitted;

    list_remove(&r->held);
    if (r->flow && r->flow->is_blocked && !r->is_admitted) {
        list_append(&r->flow->held, &r->held);
        return;
    }
    if (needs_room && !has_room_for(r->member_table, r->size)) {
        list_append(&large_messages->waiting, &r->held);
        if (!large_messages->retry.set)
            alarm_set(&large_messages->retry, RETRY_INTERVAL);
        return;
    }
    large_messages->reserved += needs_room ? r->size : 0;
    r->is_admitted |= needs_room;
    link_end_grant(&r->end);
}

static void grant_to_all(List *held) {
    List all;

    list_take_all(&all, held);
    for (MemberRequest *r; (r = LIST_FIRST(&all, MemberRequest, held));)
        grant_if_possible(r);
}

static void large_messages_on_retry(Alarm *alarm) {
    LargeMessages *large_messages = CONTAINER_OF(alarm, LargeMessages, retry);

    if (!list_empty(&large_messages->waiting))
        large_messages->make_room(large_messages);
    grant_to_all(&large_messages->waiting);
}

int large_messages_init(LargeMessages *large_messages) {
    list_init(&large_messages->waiting);
    return alarm_init(&large_messages->retry, large_messages_on_retry);
}

void flow_init(FlowControl *flow) {
    *flow = (FlowControl){0};
    list_init(&flow->held);
}

void flow_set_blocked(FlowControl *flow, bool is_blocked) {
    flow->is_blocked = is_blocked;
    if (!is_blocked && !list_empty(&flow->held))
        grant_to_all(&flow->held);
}

MemberReadiness member_readiness(const HubMember *m) {
    if (m->link && m->link->state == POOL_READY)
        return MEMBER_READY;
    return m->link && pool_link_is_awaited(m->link) ? MEMBER_SOON : MEMBER_UNREACHABLE;
}

void member_request_open(MemberRequest *r, const MemberRequestOps *ops, HubMember *m,
                         FlowControl *flow, const MemberRequestSpec *spec) {
    *r = (MemberRequest){
        .ops = ops, .member_table = m->member_table, .flow = flow, .cursor = r->cursor};
    list_init(&r->held);
    link_end_open(&r->end, m->link, spec->operation, spec->flags, &spec->open, spec->body);
}

static Envelope *take_incoming(MemberRequest *r) {
    r->member_table->large_messages.reserved -= r->is_admitted ? r->size : 0;
    r->is_admitted = false;
    return TAKE_PTR(r->incoming);
}

static void detach(MemberRequest *r) {
    CLEANUP(envelope_free) Envelope *unfinished = take_incoming(r);

    list_remove(&r->held);
    link_end_detach(&r->end);
}

void member_request_close(MemberRequest *r, bool revoke) {
    if (!member_request_is_open(r))
        return;
    link_end_tell(&r->end, LINK_CLOSE, revoke ? LINK_REVOKED : 0);
    detach(r);
}

static void send_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    if (is_reply)
        counted_free(r);
}

static void send_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    counted_free(r);
}

void member_send(HubMember *m, const MemberRequestSpec *spec) {
    static const MemberRequestOps ops = {send_on_message, send_on_ended};
    MemberRequest *r = counted_malloc(sizeof *r);

    if (!r)
        return;
    *r = (MemberRequest){0};
    member_request_open(r, &ops, m, NULL, spec);
}

static int on_data(MemberRequest *r, const LinkFrame *frame) {
    const LinkHeader *header = &frame->header;
    bool is_last = header->flags & LINK_LAST;

    if (!!(header->flags & LINK_FIRST) == (r->incoming != NULL))
        return -EBADMSG;
    if (header->flags & LINK_FIRST) {
        r->size = header->value;
        r->incoming = envelope_new();
    }
    if (r->incoming && envelope_size(r->incoming) + frame->payload.size > r->size)
        return -EBADMSG;
    if (!r->incoming || envelope_feed(r->incoming, frame->payload) < 0 ||
        (is_last && envelope_finish(r->incoming) < 0)) {
        member_request_close(r, true);
        r->ops->ended(r, LINK_UNAVAILABLE, NO_MEMORY);
        return 0;
    }
    if (is_last && (!envelope_is_json(r->incoming) || envelope_is_batch(r->incoming)))
        return -EBADMSG;

    CLEANUP(envelope_free) Envelope *whole = is_last ? take_incoming(r) : NULL;
    r->end.consumed += link_frame_cost(header);
    if (whole && header->serial != 0)
        detach(r);
    else
        grant_if_possible(r);
    if (!whole)
        return 0;

    Message m = envelope_message(whole, 0);
    r->cursor.position++;
    r->ops->message(r, &m, header->serial != 0);
    return 0;
}

static void on_end(MemberRequest *r, LinkOutcome outcome, Slice payload) {
    AUTO_FREE char *cause =
        payload.size > 0 && outcome != LINK_NOT_ALLOWED ? slice_dup(payload) : NULL;

    detach(r);
    r->ops->ended(r, outcome,
                  cause
                      ?: outcome == LINK_NOT_ALLOWED
                         ? "Forbidden: this server is not open to this user (allow)"
                         : "Connection closed");
}

int member_request_on_frame(LinkEnd *end, const LinkFrame *frame) {
    MemberRequest *r = CONTAINER_OF(end, MemberRequest, end);

    switch (frame->header.type) {
    case LINK_DATA:
        return on_data(r, frame);
    case LINK_STREAM:
        return link_parse_cursor(frame->payload, &r->cursor) ? 0 : -EBADMSG;
    case LINK_TAG:
        return slice_take_into(&(Slice){frame->payload.data, frame->payload.size}, &r->tag,
                               sizeof r->tag)
                   ? 0
                   : -EBADMSG;
    case LINK_HELD:
        if (r->ops->held)
            r->ops->held(r, frame->header.value);
        return 0;
    case LINK_END:
        on_end(r, frame->header.value, frame->payload);
        return 0;
    default:
        /* The other frames only serve to build an HTTP response. */
        return 0;
    }
}

void member_request_on_lost(LinkEnd *end) {
    on_end(CONTAINER_OF(end, MemberRequest, end), LINK_UNAVAILABLE,
           SLICE("Connection closed: the pool that runs the server has stopped"));
}
