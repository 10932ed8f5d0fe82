/*
 * The rule for lost state, for the pool, the hub and connect: a tool call never runs against state
 * that has gone without its client knowing.
 *
 * A server may hold state for a client from its first tool call on, unless its protocol is
 * stateless. When that process or session is lost, the next tool call is refused with a notice. So
 * is any other that had arrived by then, such as the rest of a batch, since its sender cannot have
 * seen the notice.
 *
 * If the client has called only read-only tools, further ones run, and get the notice beside their
 * result. The next call that writes is still refused, since even a read can select a page.
 */
#pragma once

#include "lib/mcp/splice.h"

typedef enum ServerStateKind {
    SERVER_STATE_NONE,
    SERVER_STATE_READ, /* from read-only tools alone */
    SERVER_STATE_HELD,
    SERVER_STATE_READ_LOST,
    SERVER_STATE_READ_NOTED, /* lost, and a result has said so */
    SERVER_STATE_LOST,       /* and the client has yet to be told */
    SERVER_STATE_KINDS,
} ServerStateKind;

/* Tracks whether a server may hold state for one client. Zeroed: no tool call yet. */
typedef struct ServerState {
    ServerStateKind kind;
    uint64_t told_at; /* the stamp of the latest refusal */
} ServerState;

typedef enum ServerStateEvent {
    STATE_ON_READ,          /* a read-only tool is called */
    STATE_ON_CALL_SENT,     /* any other call has passed the rule, and is with the server */
    STATE_ON_CALL_ANSWERED, /* for an owner that cannot tell earlier whether a call has run */
    STATE_ON_STATELESS,     /* the server turns out to keep nothing between calls */
    STATE_ON_LOSS,
    STATE_ON_NOTICE, /* beside a result */
    STATE_ON_TOLD,   /* by a refusal or an error */
} ServerStateEvent;

void server_state_step(ServerState *s, ServerStateEvent event);

/* Returns true if the present instance of the server may hold state. */
static inline bool server_state_is_held(const ServerState *s) {
    return s->kind == SERVER_STATE_READ || s->kind == SERVER_STATE_HELD;
}

/* If so, it no longer matters whether a tool is read-only. */
static inline bool server_state_has_writes(const ServerState *s) {
    return s->kind == SERVER_STATE_HELD || s->kind == SERVER_STATE_LOST;
}

/* Each stamp is greater than the last. A request gets one when it arrives. */
uint64_t server_state_stamp(void);

typedef enum StateVerdict {
    STATE_ALLOWS,
    STATE_ADDS_NOTICE, /* the call runs; see server_state_add_notice() */
    STATE_REFUSES,     /* the owner replies, and steps STATE_ON_TOLD */
} StateVerdict;

StateVerdict server_state_judge(const ServerState *s, const Message *request, uint64_t arrival,
                                bool is_read_only);
void server_state_write_refusal(Buffer *out, Slice id);

/* Returns false if the reply has no content to add to. Otherwise step STATE_ON_NOTICE. */
bool server_state_add_notice(Splice *reply);
