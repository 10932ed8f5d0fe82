/*
 * One exchange with a member's pool. It is like the front's exchange for an HTTP request, but
 * delivers whole messages.
 */
#pragma once

#include "hub/members/member-table.h"
#include "lib/mcp/envelope.h"

typedef struct MemberRequest MemberRequest;

/* Each callback may close and free the request. */
typedef struct MemberRequestOps {
    /* With `is_reply`, the request is already closed, and `ended` is not called. */
    void (*message)(MemberRequest *r, const Message *m, bool is_reply);
    void (*ended)(MemberRequest *r, LinkOutcome outcome, const char *cause);
    /* Optional; see LINK_HELD. */
    void (*held)(MemberRequest *r, bool is_held);
} MemberRequestOps;

/*
 * Back-pressure from one client. While it is blocked the pools get no credit, so they see the
 * client's own pace, and handle a slow client as they would without the hub.
 */
typedef struct FlowControl {
    List held;
    bool is_blocked;
} FlowControl;

void flow_init(FlowControl *flow);
void flow_set_blocked(FlowControl *flow, bool is_blocked);

/* A zeroed request is closed. */
struct MemberRequest {
    LinkEnd end;
    const MemberRequestOps *ops;
    MemberTable *member_table;
    FlowControl *flow; /* NULL if the messages are for the hub itself */
    List held;
    Envelope *incoming;
    size_t size;        /* full size of `incoming` */
    bool is_admitted;   /* memory is reserved for `incoming` */
    EventCursor cursor; /* of the latest message of a stream */
    ListTag tag;
};

/* What to send to a member, and on whose behalf. */
typedef struct MemberRequestSpec {
    LinkOperation operation;
    uint16_t flags;
    LinkOpen open;
    const Rope *body;
} MemberRequestSpec;

typedef enum MemberReadiness { MEMBER_READY, MEMBER_SOON, MEMBER_UNREACHABLE } MemberReadiness;

MemberReadiness member_readiness(const HubMember *m);

/* Both require that the link is up, and a request MEMBER_READY. member_send() ignores the outcome.
 */
void member_request_open(MemberRequest *r, const MemberRequestOps *ops, HubMember *m,
                         FlowControl *flow, const MemberRequestSpec *spec);
void member_send(HubMember *m, const MemberRequestSpec *spec);

static inline bool member_request_is_open(const MemberRequest *r) {
    return r->end.link;
}

/* With `revoke`, the pool cancels the call even if it belongs to a session. */
void member_request_close(MemberRequest *r, bool revoke);

/* For member-table.c. */
int large_messages_init(LargeMessages *large_messages);
int member_request_on_frame(LinkEnd *end, const LinkFrame *frame);
void member_request_on_lost(LinkEnd *end);
