/* One exchange with a member's pool: what the front does for an HTTP request, with whole messages.
 */
#pragma once

#include "hub/members/member-table.h"
#include "lib/mcp/envelope.h"

typedef struct MemberRequest MemberRequest;

/* Either may close the request, and free it. */
typedef struct MemberRequestOps {
    /* After a reply the request is closed already, and `ended` does not follow. */
    void (*message)(MemberRequest *r, const Message *m, bool is_reply);
    void (*ended)(MemberRequest *r, LinkOutcome outcome, const char *cause);
} MemberRequestOps;

/*
 * The way to one client. While it is blocked the pools get no credit, so they see the client's own
 * pace, and deal with a slow one as they would without the hub.
 */
typedef struct FlowControl {
    List held;
    bool is_blocked;
} FlowControl;

void flow_init(FlowControl *flow);
void flow_set_blocked(FlowControl *flow, bool is_blocked);

/* A zeroed one is closed. */
struct MemberRequest {
    LinkEnd end;
    const MemberRequestOps *ops;
    MemberTable *member_table;
    FlowControl *flow; /* NULL if what it gets is for the hub itself */
    List held;
    Envelope *incoming;
    size_t size;        /* of that, when it is whole */
    bool is_admitted;   /* there is room for that */
    EventCursor cursor; /* of the latest message of a stream */
};

/* What a member is asked, and in whose name. */
typedef struct MemberRequestSpec {
    LinkOperation operation;
    uint16_t flags;
    LinkOpen open;
    const Rope *body;
} MemberRequestSpec;

typedef enum MemberReadiness { MEMBER_READY, MEMBER_SOON, MEMBER_UNREACHABLE } MemberReadiness;

MemberReadiness member_readiness(const HubMember *m);

/* These two are for a member that is ready. The second does not wait for what comes of it. */
void member_request_open(MemberRequest *r, const MemberRequestOps *ops, HubMember *m,
                         FlowControl *flow, const MemberRequestSpec *spec);
void member_send(HubMember *m, const MemberRequestSpec *spec);

static inline bool member_request_is_open(const MemberRequest *r) {
    return r->end.link;
}

/* With `revoke`, the pool cancels its call even if it is in a session. */
void member_request_close(MemberRequest *r, bool revoke);

/* For member-table.c. */
int large_messages_init(LargeMessages *large_messages);
int member_request_on_frame(LinkEnd *end, const LinkFrame *frame);
void member_request_on_lost(LinkEnd *end);
