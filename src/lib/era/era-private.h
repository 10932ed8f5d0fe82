/* The files of this folder, from the bottom up. Each calls only those before it. */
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
    TimerQueue long_listens, queue, elicitations, completed_elicitations;
};

typedef enum HandshakeState {
    HANDSHAKE_NOT_BEGUN,
    HANDSHAKE_INITIALIZING, /* this and the next are the relay's own, and clients' messages wait for
                               them */
    HANDSHAKE_LISTING,
    HANDSHAKE_DONE,
} HandshakeState;

typedef struct Handshake {
    HandshakeState state;
    char *params;                        /* for an "initialize" of ours */
    uint64_t initialize_id, discover_id; /* 0 until it has been sent */
    bool initialize_refused, discover_refused;
    bool is_confirmed; /* the client's own has been followed by notifications/initialized */
    bool is_detecting_era;
    unsigned n_ticks, n_restarts;
    Timer tick;
    KeptMessage *refusal;
    KeptMessage *init_result; /* the reply that has ended it, unless that was to the client's own */
    Slice result, capabilities, server_info; /* in that */
    uint64_t first_restored, last_restored;  /* the ids of the requests of ours that followed it */
} Handshake;

typedef struct UpstreamListen {
    uint64_t id, next_id; /* the next takes over once it is acknowledged */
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
    unsigned watched; /* asked for at the start, and after a change that precedes all calls */
    bool wants_all;
    char *capabilities;  /* of the first client, for a modern server */
    bool has_had_call;   /* or anything else from a client on which its answers may depend */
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
    uint64_t last_user; /* a hash of whose turn it was last */
} CallQueue;

/* An error of the server's that names no request. */
typedef struct UnnamedError {
    KeptMessage *message; /* until it is known which call it is for */
    uint64_t last_id;     /* that it can be about */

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
    List elicitations;       /* the calls that wait for one */
    bool awaits_elicitation; /* it has sent someone to a URL, and has not said since that they are
                                done */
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

/* Returns its id. `members` are those of its params. */
uint64_t internal_request_send(Translator *t, const char *method, Slice members);

/* The same, but a modern server is told of these capabilities, a JSON object. */
uint64_t internal_request_send_as(Translator *t, const char *capabilities, const char *method,
                                  Slice members);

/* The same with one string in it, and a reply that is of no interest. */
void internal_request_send_with(Translator *t, const char *method, const char *key,
                                const char *value);

void internal_request_set_log_level(Translator *t, LogLevel level);

/* upstream-listen.c */

/* Asks anew for all that the clients want. It does nothing unless they need a listen of ours. */
void upstream_listen_refresh(Translator *t);

/* The same after one subscription has changed. A long list is sent only now and then. */
void upstream_listen_note_change(Translator *t);

/* For a notification with a subscription's id. Says whether it is to be passed on. */
bool upstream_listen_take(Translator *t, uint64_t id, const Message *notification);

/* To be called with the id of any request of ours that has ended. */
void upstream_listen_note_end(Translator *t, uint64_t id);
void upstream_listen_on_paused(Timer *timer);

/* list-fetch.c */

void list_fetch_begin(Translator *t, unsigned lists);
void list_fetch_note_change(Translator *t, unsigned lists);

/* Says whether the reply was to one of its requests. */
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

/* For a listen: subscribes the server too, if need be. False if it is invalid. */
bool subscription_add(Translator *t, Client *client, Slice uri);

/* Subscribes a new instance to all that its clients have been granted. */
void subscription_restore_all(Translator *t);

/* Calls `deliver` for each client whom a notifications/resources/updated concerns. */
void subscription_deliver(Group *g, const Message *notification,
                          void (*deliver)(Client *client, const Message *notification));

/* listen.c */

/* On an old server the relay serves it, from list changes and resources/subscribe. */
void listen_serve(Call *call, Slice filter);

/* On a new one, it only has to know which list changes are wanted. */
void listen_note_filter(Call *call, Slice filter);
bool listen_asks_for(const Call *call, const Message *list_change);

/* Passes a notification on, under the id that the client knows, if the listen wants it. */
void listen_deliver(Call *call, const Message *notification);

/* Ends it with a result, which tells the client that nothing is amiss. */
void listen_end(Call *call);
void listen_end_all(Translator *t, const CloseReason *reason);

/* url-elicitation.c */

/* For a stateless retry on an old server. Says whether it has ended the call, or holds it. */
bool url_elicitation_take_retry(Call *call, const Message *retry);

/* For each reply in that direction. Says whether the call is held, to be tried again. */
bool url_elicitation_take_reply(Call *call, const Message *reply);

/* The server says that someone has finished at a URL. */
void url_elicitation_note_complete(Translator *t);

/* Ends the wait of the call whose time is up, and gives it. */
Call *url_elicitation_release(Timer *timer);

/* call-queue.c */

/* Says whether the call has to wait, or has failed for lack of memory. */
bool call_queue_add_if_busy(Call *call, const Message *request);

/* The call whose turn has come, or NULL. */
Call *call_queue_take_next(Translator *t);

/* local-answer.c */

/* Says whether the call needs no forwarding. It may then be gone, and the request with it. */
bool local_answer(Call *call, const Message *request);

/* forward.c */

/* These wait for the handshake if need be. */
void forward_when_ready(Call *call, const Message *request);
void forward_notification(Translator *t, const Message *notification);

/* To be called when the handshake is done. */
void forward_postponed(Translator *t);

/* To be called when a list of the relay's own has come, or has failed. */
void forward_after_tools(Translator *t);

void forward_on_turn(Timer *timer);
void forward_on_elicitation(Timer *timer);

/* Writes the request again, with what a modern server has asked for. */
void forward_retry(Call *call, Slice responses, Slice state);

/* `lacking` is what to_legacy_lacking() has said during the call, or NULL. */
void forward_reply(Call *call, const Message *reply, const char *lacking);

/* input-round.c */

/* For a reply of "input_required". The call may fail, and be gone. */
void input_round_begin(Call *call, const Message *reply);

/* Whether a session's client may see it. */
bool input_round_admits_progress(Call *call, const Message *notification);
void input_round_on_paused(Timer *timer);

/* parked-call.c */

/* Keeps a server's request for the call's next "input_required". Returns why not, or NULL. */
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

/* For the reply to a client's own "initialize". Says whether it has kept the call, to ask anew. */
bool handshake_take_clients_reply(Call *call, const Message *reply);

/* Says whether the reply was to a request of the handshake's. The translator may then be gone. */
bool handshake_take_reply(Translator *t, uint64_t id, const Message *reply);

void handshake_clear(Handshake *h);
void handshake_on_tick(Timer *timer);

/* server-message.c: passes on what the server has said before its client had the handshake's
 * answer. */
void early_notifications_release(Translator *t);
void early_notifications_clear(Translator *t);
