/*
 * The internals of this directory, file by file from the bottom up. Each file calls only those
 * listed before it, except that handshake.c calls early_notifications_release(). "Legacy" is any
 * revision with a handshake, and "modern" is 2026-07-28.
 */
#pragma once

#include "lib/backend/attribution.h"
#include "lib/backend/server-request.h"
#include "lib/base/table.h"
#include "lib/era/client-message.h"
#include "lib/era/retry.h"
#include "lib/http/param-headers.h"

struct Upstream {
    BackendContext context;
    Eras eras;
    bool detects_eras;
    Table parked, request_states;
    TimerQueue handshakes, gathering, paused_rounds, paused_listens, state_timers;
    TimerQueue long_listens, queue, elicitations, completed_elicitations, paused_fetches;
};

typedef enum HandshakeState {
    HANDSHAKE_NOT_BEGUN,
    HANDSHAKE_INITIALIZING, /* clients' messages wait during this state and the next */
    HANDSHAKE_LISTING,
    HANDSHAKE_DONE,
} HandshakeState;

typedef struct Handshake {
    HandshakeState state;
    char *params;                        /* for an "initialize" of ours */
    uint64_t initialize_id, discover_id; /* 0 until it has been sent */
    bool initialize_refused, discover_refused;
    bool is_confirmed; /* the client's own handshake has had notifications/initialized */
    bool is_detecting_era;
    unsigned n_ticks, n_restarts;
    Timer tick;
    KeptMessage *refusal;
    /* The reply to the relay's handshake; NULL if the client made its own. */
    KeptMessage *init_result;
    Slice result, capabilities, server_info; /* slices of `init_result` */
    uint64_t first_restored, last_restored;  /* ids of our requests that restore state afterwards */
} Handshake;

typedef struct UpstreamListen {
    uint64_t id, next_id; /* `next_id` takes over once it is acknowledged */
    bool is_outdated;
    Timer pause;
} UpstreamListen;

/* One list that the relay asks for itself. */
typedef struct ListFetch {
    uint64_t id; /* of the request that is under way, or 0 */
    ListPages pages;
    usec_t began;
    bool was_asked_first;
    bool has_changed; /* since it began */
    unsigned n_repeats;
} ListFetch;

typedef struct Lists {
    bool has_stateless_clients;
    ListFetch fetches[LIST_KINDS];
    unsigned watched;    /* fetched after the handshake, and after a change before the first call */
    unsigned after_call; /* fetched once the first call is answered */
    Timer pause;         /* between the two */
    bool wants_all;
    char *capabilities;  /* of the first client, for a modern server */
    bool has_had_call;   /* or any other client message that could affect the lists */
    bool knows_tools;    /* the relay has listed them since they last changed */
    bool needs_schemas;  /* see translator_watch_tools_if_modern() */
    List awaiting_tools; /* of KeptMessage; see translator_await_tools() */
    const char *failure;
    ParamRules param_rules;
} Lists;

/* The calls that wait under maxCallsPerProcess. */
typedef struct CallQueue {
    List waiting; /* of KeptMessage */
    Timer next;
    uint64_t last_user; /* a hash of the user who last got a slot */
} CallQueue;

/* An error of the server's that names no request. */
typedef struct UnnamedError {
    KeptMessage *message; /* until it is known which call it is for */
    uint64_t last_id;     /* the latest of our ids that the error can refer to */

} UnnamedError;

struct Translator {
    Upstream *upstream;
    Group *group;
    Backend *backend;
    const TranslatorOps *ops;
    void *owner;
    bool is_modern;
    Handshake handshake;
    List early; /* the server's notifications from before its first answer */
    size_t early_size;
    List postponed;        /* of KeptMessage, until the handshake is done */
    size_t postponed_size; /* of the notifications among those */
    CallQueue queue;
    UnnamedError unnamed;
    List elicitations;       /* of ElicitationWait */
    bool awaits_elicitation; /* the server has sent a user to a URL, and not reported completion */
    LogLevel log_level;      /* of a shared process: the lowest that anyone has asked for */
    UpstreamListen listen;
    Lists lists;
    List subscribing; /* the calls of resources/subscribe that have added a subscription */
    List parked;
    List request_states;
    size_t n_request_states;
};

static inline const BackendSettings *settings_of(const Translator *t) {
    return &t->upstream->context.settings;
}

static inline bool handshake_is_done(const Translator *t) {
    return t->handshake.state == HANDSHAKE_DONE;
}

static inline bool call_is_stateless(const Call *call) {
    return client_info(call_client(call))->is_stateless;
}

static inline bool call_is_translated(const Call *call) {
    return call_is_stateless(call) != translator_of_call(call)->is_modern;
}

/* internal-request.c */

/* Sends a request of the relay's own, and returns its id. `members` go into its params. */
uint64_t internal_request_send(Translator *t, const char *method, Slice members);

/* The same, but a modern server is told of these capabilities, a JSON object. */
uint64_t internal_request_send_as(Translator *t, const char *capabilities, const char *method,
                                  Slice members);

/* Sends a request with one string parameter, and ignores the reply. */
void internal_request_send_with(Translator *t, const char *method, const char *key,
                                const char *value);

void internal_request_set_log_level(Translator *t, LogLevel level);

/* upstream-listen.c */

/*
 * Replaces the relay's listen to cover all that the clients want. Does nothing if none is needed.
 */
void upstream_listen_refresh(Translator *t);

/* Refreshes after one subscription has changed. With many subscriptions, refreshes are batched. */
void upstream_listen_note_change(Translator *t);

/* Takes a notification with a subscription id. Returns true if it is to be forwarded. */
bool upstream_listen_take(Translator *t, uint64_t id, const Message *notification);

/* To be called with the id of any request of ours that has ended. */
void upstream_listen_note_end(Translator *t, uint64_t id);
void upstream_listen_on_paused(Timer *timer);

/* list-fetch.c */

void list_fetch_begin(Translator *t, unsigned lists);
void list_fetch_note_change(Translator *t, unsigned lists);
void list_fetch_on_paused(Timer *timer);

/* Returns true if the reply was to a list fetch. */
bool list_fetch_take_reply(Translator *t, uint64_t id, const Message *reply);

/* For each reply to a client's request. */
void list_fetch_note_reply(Call *call, const Message *reply);

void list_fetch_note_init_result(Translator *t, const Client *client, Slice result);
void lists_clear(Lists *lists);

/* request-state.c */

/* `state` is a JSON value, or absent. */
void request_state_add(Translator *t, const Client *client, Slice state);
void request_state_forget_all(Translator *t);
void request_state_on_timeout(Timer *timer);

/* subscription.c */

#define SUBSCRIPTION_REFUSAL \
    "Invalid params: a URI is no string or is too long, or there are too many"

typedef enum SubscriptionChange {
    SUBSCRIPTION_FORWARD, /* the server must be asked */
    SUBSCRIPTION_DONE,    /* nothing changes for the server */
    SUBSCRIPTION_INVALID,
} SubscriptionChange;

/* Applies a client's resources/subscribe or resources/unsubscribe. Each `uri` is a JSON value. */
SubscriptionChange subscription_apply(Call *call, Slice uri);

/* For a listen: subscribes the server too, if necessary. Returns false on a bad URI or a limit. */
bool subscription_add(Translator *t, Client *client, Slice uri);

/* Subscribes a new instance to all that its clients have been granted. */
void subscription_restore_all(Translator *t);

/* Calls `deliver` for each client whom a notifications/resources/updated concerns. */
void subscription_deliver(Group *g, const Message *notification,
                          void (*deliver)(Client *client, const Message *notification));

/* listen.c */

/* On a legacy server, the relay serves the listen from list_changed and resources/subscribe. */
void listen_serve(Call *call, Slice filter);

/* On a modern server, the relay only records which list changes the client wants. */
void listen_note_filter(Call *call, Slice filter);
bool listen_asks_for(const Call *call, const Message *list_change);

/* Passes a notification on, under the id that the client knows, if the listen wants it. */
void listen_deliver(Call *call, const Message *notification);

/* Ends the listen with a result, which tells the client that it was not a failure. */
void listen_end(Call *call);
void listen_end_all(Translator *t, const CloseReason *reason);

/* url-elicitation.c */

/* For a stateless retry on a legacy server. Returns true if it has ended or held the call. */
bool url_elicitation_take_retry(Call *call, const Message *retry);

/* For each legacy reply to a stateless call. Returns true if the call is held for a retry. */
bool url_elicitation_take_reply(Call *call, const Message *reply);

/* Handles notifications/elicitation/complete: retries the held calls. */
void url_elicitation_note_complete(Translator *t);

/* Ends the wait of the call whose timer has fired, and returns the call. */
Call *url_elicitation_release(Timer *timer);

/* call-queue.c */

/* Returns true if the call was queued for a slot, or has failed because memory ran out. */
bool call_queue_add_if_busy(Call *call, const Message *request);

/* Dequeues the next call that may have a slot, or returns NULL. */
Call *call_queue_take_next(Translator *t);

/* local-answer.c */

/* Returns true if the call needs no forwarding. The call and `request` may then have been freed. */
bool local_answer(Call *call, const Message *request);

/* forward.c */

/* These wait for the handshake if need be. */
void forward_when_ready(Call *call, const Message *request);
void forward_notification(Translator *t, const Message *notification);

/* To be called when the handshake is done. */
void forward_postponed(Translator *t);

/* To be called when a list fetch has finished or failed. */
void forward_after_tools(Translator *t);

void forward_on_turn(Timer *timer);
void forward_on_elicitation(Timer *timer);

/* Writes the request again, with what a modern server has asked for. */
void forward_retry(Call *call, Slice responses, Slice state);

/* `lacking` is what to_legacy_missing_capabilities() returned during the call, or NULL. */
void forward_reply(Call *call, const Message *reply, const char *lacking);

/* input-round.c */

/* For a reply of "input_required". The call may fail, and be freed. */
void input_round_begin(Call *call, const Message *reply);

/* Returns true if this progress notification may be sent to a legacy client. */
bool input_round_admits_progress(Call *call, const Message *notification);
void input_round_on_paused(Timer *timer);

/* parked-call.c */

/* Keeps a server's request for the call's next "input_required". Returns an error text, or NULL. */
const char *parked_call_add_request(Call *call, const Message *request);

/* Passes the reply on, or keeps it for the retry. */
void parked_call_take_reply(Call *call, const Message *reply);
void parked_call_on_gathered(Timer *timer);

/* unnamed-error.c */

void unnamed_error_take(Translator *t, const Message *m);

/* To be called after each reply that does name its request. */
void unnamed_error_find_call(Translator *t);

/* handshake.c */

#define HANDSHAKE_TICK (250 * MSEC)

/*
 * Takes the reply to a client's own "initialize". Returns true if the server refused it, and the
 * call is held while server/discover is tried.
 */
bool handshake_take_clients_reply(Call *call, const Message *reply);

/* Returns true if the reply was to the handshake or a list fetch. `t` may then have been freed. */
bool handshake_take_reply(Translator *t, uint64_t id, const Message *reply);

void handshake_clear(Handshake *h);
void handshake_on_tick(Timer *timer);

/* server-message.c: forwards the notifications held until the handshake was answered. */
void early_notifications_release(Translator *t);
void early_notifications_clear(Translator *t);
