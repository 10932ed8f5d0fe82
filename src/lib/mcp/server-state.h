/*
 * The rule for lost state, for the pool, the hub and connect: a tool call never runs against state
 * that has gone without its client knowing.
 *
 * A server may hold state for a client from its first tool call on. When that process or session
 * is lost, the next tool call is refused with a notice. So is any other that had arrived by then,
 * such as the rest of a batch, since its sender cannot have seen the notice.
 */
#pragma once

#include "lib/mcp/message.h"

typedef enum ServerStateKind {
    SERVER_STATE_NONE,
    SERVER_STATE_HELD,
    SERVER_STATE_LOST, /* and the client has yet to be told */
} ServerStateKind;

/* Tracks whether a server may hold state for one client. Zeroed: no tool call yet. */
typedef struct ServerState {
    ServerStateKind kind;
    uint64_t told_at; /* the stamp of the latest notice */
} ServerState;

typedef enum ServerStateEvent {
    STATE_ON_CALL_SENT,     /* a tool call has passed the rule, and is with the server */
    STATE_ON_CALL_ANSWERED, /* for an owner that cannot tell earlier whether a call has run */
    STATE_ON_LOSS,
    STATE_ON_TOLD,
} ServerStateEvent;

void server_state_step(ServerState *s, ServerStateEvent event);

/* Each stamp is greater than the last. A request gets one when it arrives. */
uint64_t server_state_stamp(void);

/* Returns true if the call must be refused. The owner then replies, and steps STATE_ON_TOLD. */
bool server_state_refuses(const ServerState *s, const Message *request, uint64_t arrival);
void server_state_write_refusal(Buffer *out, Slice id);
