/* The files of this folder, from the bottom up. Each calls only those before it. */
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

/* One hub by its name. It stays when that leaves the settings. */
typedef struct NamedHub {
    Hub *hub;
    List node;
    const HubConfig *config; /* NULL while there is no such hub */
    LogSource log;
    SessionSet *set;
    size_t n_sessions[2]; /* the second counts the stateless ones */
    char name[];
} NamedHub;

/* A session at a hub, or a request with none: joins the client's side of HTTP to its view. */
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
    char **members; /* for its record: where it has sessions */

    /* Of a request with no session. */
    ExchangeHead head;
    char *param_headers;
} HubSession;

typedef struct HubCall HubCall;

/* What one kind of request needs done. */
typedef struct HubCallOps {
    size_t size; /* of the struct that begins with its HubCall, and is zeroed at first */

    /* At first, and whenever it has waited in its view. It may end the call. */
    void (*advance)(HubCall *call);

    /* These are optional. With `is_given_up`, what members still do for it is to be stopped. */
    void (*clear)(HubCall *call, bool is_given_up);
    void (*cancel)(HubCall *call, const Message *notification);

    bool lasts; /* it has no end of its own, so a stop does not wait for it */
} HubCallOps;

/* A client's request, until it is answered. However it ends, that is once, unless it is cancelled.
 */
struct HubCall {
    const HubCallOps *ops;
    HubSession *s;
    List node;
    PendingRequest *pending;
    KeptMessage *kept;
    ViewWaiter waiter;
    TraceContext trace; /* from the HTTP header */
    bool can_stream;
    const char *failure; /* while it ends with an error of the hub's own */
    unsigned fetched;    /* the parts that have been asked for on its account, from all members */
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

/* For the request that the POST has in hand. It may be answered at once. */
void hub_call_begin(HubSession *s, Post *post, const HubCallOps *ops, const Message *request);

/* Fetches the parts from all members, once. Says whether they are there; otherwise the call waits.
 */
bool hub_call_await(HubCall *call, unsigned parts, Freshness freshness);

/* Writes a reply up to the members of its result, with those that a stateless client needs. */
JsonWriter hub_call_begin_result(const HubCall *call, Buffer *out);

/* Each of the rest ends it. */
void hub_call_end_result(HubCall *call, JsonWriter *w);
void hub_call_answer(HubCall *call, const Rope *reply, int code);
void hub_call_refuse(HubCall *call, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void hub_call_fail(HubCall *call, const char *message);
void hub_call_abort(HubCall *call, const char *message);

/* `notification` is the client's, or NULL if the client has hung up. */
void hub_call_cancel(HubCall *call, const Message *notification);

/* from-member.c */

/* Passes on a member's notification or request, on the stream of `about`, which may be NULL. */
void from_member_pass(HubSession *s, MemberState *state, HubCall *about, const Message *m);

/* route.c */

typedef enum Routing { ROUTED, ROUTING_WAITS, ROUTED_NOWHERE } Routing;

/* Whom a request is for, and what that member calls the thing that it names. */
typedef struct RouteTarget {
    MemberState *state;
    Buffer own;              /* a JSON string */
    UriForm form;            /* in which a URI has come */
    const ListingItem *item; /* if a list has been looked at, and until the loop runs */
} RouteTarget;

/* Each takes a JSON value, and fills a zeroed RouteTarget. With `needs_item`, only what is listed
 * is found. */
Routing route_name(HubCall *call, ListKind kind, Slice name, bool needs_item, RouteTarget *target);
Routing route_uri(HubCall *call, Slice uri, RouteTarget *target);
Routing route_task(const HubCall *call, Slice id, RouteTarget *target);
void target_clear(RouteTarget *target);

/* The only member, or NULL. */
MemberState *route_to_sole_member(const View *v);

/* The kinds of request. */

extern const HubCallOps forward_ops, initialize_ops, list_ops, listen_ops, gather_ops;
/* Whether that member has the extension for skills. */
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

/* For call_tool and call_read_only_tool, makes the call into the one that they name. */
Indirection search_tools_unwrap(HubCall *call);

/* Ends the call with a result that tells the model what it has done wrong. */
void search_tools_fail(HubCall *call, const char *text);

/* request.c: for the request that the POST has in hand. */
void hub_take_request(HubSession *s, Post *post, const Message *request);

/* to-member.c: a client's notification or response. */
void to_member_pass(HubSession *s, const Message *m);

/* hub-session.c */

extern const SessionOps hub_session_ops;

/* Takes the session, also on failure. `capabilities` are those of a stateless request. */
int hub_session_new(NamedHub *named_hub, Session *session, const Caller *caller, Slice capabilities,
                    HubSession **s);
int hub_session_restore(NamedHub *named_hub, Session *session, SessionRecord *record);
void hub_session_end(HubSession *s, const CloseReason *reason);

/* Drops the client that is furthest behind, of those that have stopped reading. */
void hub_drop_slow_client(Hub *hub);

/* hub.c */

NamedHub *hub_find_named(const Hub *hub, Slice name);
