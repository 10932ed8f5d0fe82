/*
 * A hub as one client sees it: the members that are open to it, and for each a seat with what that
 * member has listed for it, and its session there. A client with a session has a view of its own.
 * Stateless requests share one if they would get the same from every member.
 */
#pragma once

#include "hub/members/member-request.h"
#include "hub/views/listing.h"
#include "lib/config/hub-config.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/log-level.h"
#include "lib/mcp/server-state.h"
#include "lib/mcp/session-id.h"

/* A seat has a part for each list, and this one. Sets of parts are as those of lists. */
#define PART_INIT_RESULT LIST_KINDS
#define PARTS (PART_INIT_RESULT + 1)
#define PARTS_ALL (LISTS_ALL | LIST_BIT(PART_INIT_RESULT))

typedef struct View View;
typedef struct MemberState MemberState;
typedef struct MemberFetch MemberFetch;

typedef enum ViewKind {
    VIEW_SESSION,
    VIEW_STATELESS,
    VIEW_SESSIONLESS, /* of a client from before 2026-07-28 that sends no session id */
} ViewKind;

/* All of the hub's. */
typedef struct Views {
    MemberTable *member_table;
    Listings listings;
    List all;
    List waiting; /* those in which something waits */
    TimerQueue full_waits, short_waits;
    Table leaders; /* see fetch.c */

    List to_check; /* see upkeep.c */
    Alarm check;
    TimerQueue retries;

    Table shared; /* those of requests with no session */
    TimerQueue unused;
} Views;

/* What waits for a list, a member's session or a pool. Woken, it looks again, and may wait again.
 */
typedef struct ViewWaiter {
    List node;
    void (*wake)(struct ViewWaiter *waiter);
} ViewWaiter;

typedef struct ViewWatcher ViewWatcher;

/* Only the first is needed. None may free a watcher or the view. */
typedef struct ViewWatcherOps {
    void (*lists_changed)(ViewWatcher *w, unsigned lists);

    /* A seat has been taken or left, or what has failed before is worth another try. */
    void (*look_again)(ViewWatcher *w);

    /* These are for a session: what a member has sent outside any call, and word that a member's
     * session has begun or ended. */
    void (*message)(ViewWatcher *w, MemberState *state, const Message *m);
    void (*sessions_changed)(ViewWatcher *w);
} ViewWatcherOps;

/* A client that can be told things: a session, or a listen. */
struct ViewWatcher {
    List node;
    const ViewWatcherOps *ops;
};

typedef enum MemberSessionState {
    SESSION_NONE,
    SESSION_BEGINNING,
    SESSION_OPEN
} MemberSessionState;

/* The client's session on one member. */
typedef struct MemberSession {
    MemberSessionState state;
    SessionIdText id;      /* empty until it is first needed */
    MemberRequest request; /* its "initialize", and then its GET */
    unsigned attempt;
    char *failure; /* of the latest attempt */
    ServerState server_state;
    char **plain_uris; /* that it has subscribed to with no tag, and so must hear of with none */
} MemberSession;

/* It lasts as long as its view. */
struct MemberState {
    View *view;
    HubMember *member;
    bool is_included; /* the member is in the hub, and open to the caller */
    unsigned version;

    Listing *listings[LIST_KINDS];
    char *init_result; /* the result of "initialize" or server/discover */
    MemberFetch *fetches[PARTS];
    usec_t fetched[PARTS];
    unsigned current;   /* the parts that have been fetched since they last changed */
    unsigned failed;    /* those that could not be */
    unsigned unchecked; /* the lists of whose change the client may have to be told */

    MemberSession session;
};

struct View {
    Views *views;
    const HubConfig *const *config; /* which is NULL while there is no such hub */
    ViewKind kind;
    List node;

    char *identity; /* what `caller` points into */
    Caller caller;
    char *handshake; /* the params of its "initialize", or a stateless client's capabilities */
    LogLevel log_level;
    const SessionId *id; /* of the hub's session; NULL until its client has shown it */
    FlowControl *flow;   /* the same */
    bool is_listening;

    MemberState **states; /* by the member's index */
    size_t n_states;
    bool has_states;
    unsigned generation;         /* of the members, when the seats were last looked at */
    unsigned given;              /* the lists that the client has */
    unsigned being_listed;       /* those that it has asked for, and is going to get */
    const MemberState *last_app; /* whose widget it has read last */

    bool is_killed; /* by an administrator */

    List waiters, watchers;
    List waiting_node, check_node;
    Task wake;
    Timer retry;
    unsigned n_retries, retries_to_skip;

    TableEntry entry; /* this and the rest are for one that is shared */
    Digest key;
    size_t references;
    Timer unused;
};

/* The seats that are taken, by their members' names. */
MemberState *view_next_member(const View *v, const MemberState *state);

#define MEMBER_STATES_FOREACH(state, view) \
    for (MemberState *state = NULL; (state = view_next_member(view, state));)

/* Some clients turn the host in a URI to lower case, so that is tried second. May give NULL. */
MemberState *view_find_member_by_tag(const View *v, const char *tag);

void waiter_init(ViewWaiter *w, void (*wake)(ViewWaiter *w));
void view_wait(View *v, ViewWaiter *w);

/* Has all its waiters woken, once the caller has returned. */
void view_wake(View *v);
void view_on_wake(Task *task);

void view_watch(View *v, ViewWatcher *w, const ViewWatcherOps *ops);

/* Under `search` the tools that a client lists never change. */
void view_tell_of_change(View *v, unsigned lists);

/* Has `look_again` called, and what has failed tried again, after a pause that grows. */
void view_retry_later(View *v);

/* The reply to a request of the hub's own is known by its exchange, so they can all have one id. */
#define J_HUB_REQUEST(method, ...) \
    J_MESSAGE(J_STRING("id", PACKAGE_NAME "-hub"), J_STRING("method", method), __VA_ARGS__)

/* "initialize" or server/discover, as the client would send it. */
void view_write_initialize(Buffer *out, const View *v);

/* `cursor` is a JSON value, or absent. */
void view_write_request(Buffer *out, const View *v, const char *method, Slice cursor);

/* Fills in all that says who asks whom. `headers` gets what `spec` then points into. */
void member_state_prepare(MemberState *state, MemberRequestSpec *spec, Buffer *headers);
