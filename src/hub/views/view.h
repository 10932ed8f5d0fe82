/*
 * A hub as one client sees it: the members available to the client, each with a MemberState that
 * holds the member's lists for that client, and the client's session there. A client with a session
 * has a view of its own. Stateless requests share a view if every member would answer them alike.
 */
#pragma once

#include "hub/members/member-request.h"
#include "hub/views/known-lists.h"
#include "hub/views/listing.h"
#include "lib/config/hub-config.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/log-level.h"
#include "lib/mcp/server-state.h"
#include "lib/mcp/session-id.h"

/* A "part" of a MemberState is one of its lists, or its initialize result. Sets use LIST_BIT(). */

typedef struct View View;
typedef struct MemberState MemberState;
typedef struct MemberFetch MemberFetch;

typedef enum ViewKind {
    VIEW_SESSION,
    VIEW_STATELESS,
    VIEW_SESSIONLESS, /* of a client from before 2026-07-28 that sends no session id */
} ViewKind;

/* See merge_get(). */
#define MERGED_MAX 32

typedef struct Merged {
    Digest key;
    Blob *text;
} Merged;

/* All views, and their shared state. */
typedef struct Views {
    MemberTable *member_table;
    Listings listings;
    KnownLists known;
    Merged merged[MERGED_MAX]; /* the most recently used first */
    List all;
    List waiting; /* the views that have waiters */
    TimerQueue full_waits, short_waits;

    size_t n_awaited; /* fetches that a client waits for; see views_await_turn() */
    List turns;       /* of ViewWaiter */
    const struct ViewWaiter *turn_holder;
    Task next_turn;
    Alarm catalogs; /* ends the wait for a pool that sends no catalog */

    List to_check; /* views to recheck; see view-sync.c */
    Alarm check;
    TimerQueue retries;

    Table shared; /* the views of requests with no session */
    TimerQueue unused;
} Views;

/* Waits for a list, a member's session or a pool. When woken it rechecks, and may wait again. */
typedef struct ViewWaiter {
    List node;
    void (*wake)(struct ViewWaiter *waiter);
} ViewWaiter;

typedef struct ViewWatcher ViewWatcher;

/* Only `lists_changed` is required. No callback may free a watcher or the view. */
typedef struct ViewWatcherOps {
    void (*lists_changed)(ViewWatcher *w, unsigned lists);

    /* A member has joined or left the view, or an earlier failure is worth retrying. */
    void (*recheck)(ViewWatcher *w);

    /*
     * Only for a session: a member has sent a message outside any call, or a session on a member
     * has begun or ended.
     */
    void (*message)(ViewWatcher *w, MemberState *state, const Message *m);
    void (*sessions_changed)(ViewWatcher *w);
} ViewWatcherOps;

/* A receiver of notifications: a session, or a listen. */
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
    char *failure;   /* of the latest attempt */
    bool was_busy;   /* that was a limit, and no fault of the server */
    bool has_called; /* a tool */
    ServerState server_state;
    char **plain_uris; /* URIs subscribed to without a tag, whose updates must be untagged too */
} MemberSession;

/* One member as one view sees it. Freed only with the view. */
struct MemberState {
    View *view;
    HubMember *member;
    bool is_included; /* the member is in the hub, and available to the caller */
    unsigned version;

    Listing *listings[PARTS];
    MemberFetch *fetches[PARTS];
    usec_t fetched[PARTS];
    unsigned current;    /* the parts that have been fetched since they last changed */
    unsigned failed;     /* the parts whose fetch has failed */
    unsigned late;       /* the parts for which the client has an earlier answer, or none yet */
    unsigned overloaded; /* the parts that are missing because the relay has too much to do */
    unsigned unchecked;  /* the lists whose change the client may need to be notified of */

    MemberSession session;
};

struct View {
    Views *views;
    const HubConfig *const *config; /* *config is NULL while the hub is not configured */
    ViewKind kind;
    List node;

    char *identity; /* what `caller` points into */
    Caller caller;
    char *handshake; /* the client's "initialize" params, or if stateless its capabilities */
    LogLevel log_level;
    const SessionId *id; /* of the hub's session; NULL until its client has sent it */
    FlowControl *flow;   /* of the hub's session, or NULL */
    bool is_listening;

    MemberState **states; /* by the member's index */
    size_t n_states;
    bool has_states;
    unsigned generation;         /* of the member table, when `states` was last updated */
    unsigned given;              /* the lists that the client has received */
    unsigned being_listed;       /* the lists that it has requested, and not yet received */
    const MemberState *last_app; /* the member whose widget the client read last */

    bool is_killed; /* by an administrator */

    List waiters, watchers;
    List waiting_node, check_node;
    Task wake;
    Timer retry;
    unsigned n_retries, retries_to_skip;

    TableEntry entry; /* this and the fields below are only for a shared view */
    Digest key;
    size_t references;
    Timer unused;
};

/* Iterates over the members that are included in the view, in order of name. */
MemberState *view_next_member(const View *v, const MemberState *state);

#define MEMBER_STATES_FOREACH(state, view) \
    for (MemberState *state = NULL; (state = view_next_member(view, state));)

/* Falls back to ignoring case, since some clients lowercase a URI's host. May return NULL. */
MemberState *view_find_member_by_tag(const View *v, const char *tag);

/* Returns the capabilities and instructions of "initialize" or server/discover, or absent. */
static inline Slice member_state_init_result(const MemberState *state) {
    const Listing *l = state->listings[PART_INIT_RESULT];

    return l ? buffer_slice(&l->text) : SLICE_NONE;
}

Slice member_state_capabilities(const MemberState *state);

void waiter_init(ViewWaiter *w, void (*wake)(ViewWaiter *w));
void view_wait(View *v, ViewWaiter *w);

/*
 * Only so many fetches are under way at once. That bounds the hub's memory and how long a call
 * waits behind them on a link. Returns true if the waiter may fetch now; otherwise it is woken in
 * its turn.
 */
bool views_await_turn(Views *views, ViewWaiter *w);
/* Returns true if there is room for fetches that nobody waits for. */
bool views_are_idle_enough(const Views *views);
void views_on_next_turn(Task *task);

/* Wakes all waiters of the view, later in this turn of the event loop. */
void view_wake(View *v);
void view_on_wake(Task *task);

void view_watch(View *v, ViewWatcher *w, const ViewWatcherOps *ops);

/* Notifies the watchers. With `search` the tool list never changes, so it is left out. */
void view_notify_change(View *v, unsigned lists);

/* Schedules a retry of failed fetches and streams, and a `recheck`, with backoff. */
void view_retry_later(View *v);

/* Replies to the hub's own requests are matched by exchange, so the requests can share one id. */
#define J_HUB_REQUEST(method, ...) \
    J_MESSAGE(J_STRING("id", PACKAGE_NAME "-hub"), J_STRING("method", method), __VA_ARGS__)

/* "initialize" or server/discover, as the client would send it. */
void view_write_initialize(Buffer *out, const View *v);

/* `cursor` is a JSON value, or absent. */
void view_write_request(Buffer *out, const View *v, const char *method, Slice cursor);

/* Fills in the server, session and caller of `spec`, which then points into `headers`. */
void member_state_prepare(MemberState *state, MemberRequestSpec *spec, Buffer *headers);

/* Adds "members": the "server" and "session" of each session that the view has in a pool. */
void view_describe_sessions(const View *v, json_object *out);
