/* Internals of this directory, by file from the bottom up. Each file calls only earlier ones. */
#pragma once

#include "hub/members/tagging.h"
#include "hub/serve/hub.h"
#include "hub/views/fetch.h"
#include "lib/audit/call-log.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/kept-message.h"
#include "lib/mcp/trace.h"
#include "lib/session/delivery.h"

#define NO_MEMORY "The relay is out of memory"

/* One named hub. The object stays when the hub is removed from the settings. */
typedef struct NamedHub {
    Hub *hub;
    List node;
    const HubConfig *config; /* NULL while the hub is not configured */
    LogSource log;
    SessionSet *set;
    size_t n_sessions[2]; /* [0]: ordinary sessions; [1]: stateless ones */
    char name[];
} NamedHub;

/* A session at a hub, or a request with no session. Joins the client's Session to its View. */
typedef struct HubSession {
    NamedHub *named_hub;
    List node, behind_node;
    uint64_t serial;
    Session *session;
    View *view;
    ViewWatcher watcher;
    FlowControl flow;
    usec_t behind_since;
    List calls;
    char **members; /* for the session record: the members on which it has sessions */

    /* Only for a request with no session. */
    ExchangeHead head;
    char *param_headers;
} HubSession;

typedef struct HubCall HubCall;

/* The implementation of one kind of request. */
typedef struct HubCallOps {
    size_t size; /* of the struct that embeds the HubCall first; it starts zeroed */

    /* Called at the start, and after each wait in the view. May end the call. */
    void (*advance)(HubCall *call);

    /* Both are optional. With `is_aborted`, the members' work on the call must be stopped. */
    void (*clear)(HubCall *call, bool is_aborted);
    void (*cancel)(HubCall *call, const Message *notification);

    bool is_long_lived; /* the call never ends by itself, so shutdown does not wait for it */
    bool is_urgent;     /* it fetches the lists that it needs at once; see views_await_turn() */
} HubCallOps;

/* A client's request, until it is answered. It gets exactly one answer, unless it is cancelled. */
struct HubCall {
    const HubCallOps *ops;
    HubSession *s;
    List node;
    PendingRequest *pending;
    KeptMessage *kept;
    ViewWaiter waiter;
    TraceContext trace; /* from the HTTP header */
    bool can_stream;
    const char *failure; /* set while the call ends with an error from the hub itself */
    unsigned fetched;    /* the parts that this call has requested from all members */
};

static inline const Message *hub_call_request(const HubCall *call) {
    return &call->kept->message;
}

static inline View *hub_call_view(const HubCall *call) {
    return call->s->view;
}

static inline bool hub_call_is_stateless(const HubCall *call) {
    return hub_call_view(call)->kind == VIEW_STATELESS;
}

/* hub-call.c */

/* Begins a call for the POST's current request. The call may be answered before this returns. */
void hub_call_begin(HubSession *s, Post *post, const HubCallOps *ops, const Message *request);

/*
 * Fetches the parts from all members, once per call. Returns true if they are available. Otherwise
 * the call waits, or has ended with an error.
 */
bool hub_call_await(HubCall *call, unsigned parts, Freshness freshness);

/* Writes a reply up to the inside of "result", with the fields that a stateless client needs. */
JsonWriter hub_call_begin_result(const HubCall *call, Buffer *out);

/* The remaining hub_call functions end and free the call. */
void hub_call_end_result(HubCall *call, JsonWriter *w);
/* The same, with `shared` inserted at `offset`. The reply refers to it, and does not copy it. */
void hub_call_end_result_with(HubCall *call, JsonWriter *w, size_t offset, Blob *shared);
void hub_call_answer(HubCall *call, const Rope *reply, int code);
void hub_call_refuse(HubCall *call, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void hub_call_fail(HubCall *call, const char *message);
void hub_call_abort(HubCall *call, const char *message);

/* `notification` is the client's, or NULL if the client has hung up. */
void hub_call_cancel(HubCall *call, const Message *notification);

/* from-member.c */

/* Forwards a member's notification or request, on the stream of `about` (which may be NULL). */
void from_member_pass(HubSession *s, MemberState *state, HubCall *about, const Message *m);

/* route.c */

typedef enum Routing { ROUTED, ROUTING_WAITS, ROUTED_NOWHERE } Routing;

/* The member that a request is for, and that member's own name for what the request refers to. */
typedef struct RouteTarget {
    MemberState *state;
    Buffer own;              /* a JSON string */
    UriForm form;            /* the form in which the client sent the URI */
    const ListingItem *item; /* set if a list was consulted; valid until the event loop runs */
} RouteTarget;

/*
 * Each takes a JSON value, and fills a zeroed RouteTarget. With `needs_item`, a name is found only
 * if it is in a member's list.
 */
Routing route_name(HubCall *call, ListKind kind, Slice name, bool needs_item, RouteTarget *target);
Routing route_uri(HubCall *call, Slice uri, RouteTarget *target);
Routing route_task(const HubCall *call, Slice id, RouteTarget *target);
void target_clear(RouteTarget *target);

/* Returns the view's member if it has exactly one, or else NULL. */
MemberState *route_to_sole_member(const View *v);

/* The kinds of request. */

extern const HubCallOps forward_ops, initialize_ops, list_ops, listen_ops, gather_ops;
/* Returns true if the member supports the skills extension. */
bool member_state_has_skills(const MemberState *state);
/* Logs and counts a tool call that has reached no pool. `member` may be NULL. */
void named_hub_note_refused_call(NamedHub *named_hub, const HubMember *member, Outcome outcome,
                                 CallLogEntry entry);

/* search-tools.c: the three tools of a hub with `search`. */

void search_tools_write_list(JsonWriter *w);
bool search_tools_is_search(const Message *request);
extern const HubCallOps search_ops;

typedef enum Indirection {
    CALLED_DIRECTLY,
    CALLED_THROUGH_TOOL,
    CALLED_IF_READ_ONLY,
    CALLED_WRONGLY
} Indirection;

/* For call_tool and call_read_only_tool, replaces the request with the tool call that it wraps. */
Indirection search_tools_unwrap(HubCall *call);

/* Ends the call with an error result, whose text tells the model what it did wrong. */
void search_tools_fail(HubCall *call, const char *text);

/* request.c: handles the POST's current request. */
void hub_take_request(HubSession *s, Post *post, const Message *request);

/* to-member.c: forwards a client's notification or response. */
void to_member_pass(HubSession *s, const Message *m);

/* hub-session.c */

extern const SessionOps hub_session_ops;

/* Takes ownership of `session`, even on failure. `capabilities` are a stateless request's. */
int hub_session_new(NamedHub *named_hub, Session *session, const Caller *caller, Slice capabilities,
                    HubSession **s);
int hub_session_restore(NamedHub *named_hub, Session *session, SessionRecord *record);
void hub_session_end(HubSession *s, const CloseReason *reason);

/* Of the clients that have stopped reading, drops the one with the largest backlog. */
void hub_drop_slow_client(Hub *hub);

/* hub.c */

NamedHub *hub_find_named(const Hub *hub, Slice name);
