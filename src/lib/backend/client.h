/*
 * A client as its server sees it: what it has said in its handshake, what it has asked for since,
 * and its calls. How messages reach it is its owner's business.
 */
#pragma once

#include "lib/mcp/log-level.h"
#include "lib/mcp/outcome.h"
#include "lib/mcp/server-state.h"
#include "lib/mcp/splice.h"

typedef struct Call Call;
typedef struct Client Client;
typedef struct Group Group;

typedef struct ClientInfo {
    const char *user;
    bool is_stateless;
    bool has_session;    /* otherwise it lasts for one request, whatever its revision */
    bool is_initialized; /* a server has accepted its handshake */
    bool has_called;
    char *handshake; /* the params of its "initialize"; NULL if it has sent none */
    LogLevel log_level;
    char **subscriptions;
    ServerState server_state;
    char *param_headers; /* of a stateless request; see param-headers.h */
} ClientInfo;

typedef struct CallReply {
    const Rope *reply;
    int code;         /* of an error, or 0 */
    const char *busy; /* if set, a later try may work, and this says what is in the way */
    bool is_interim;  /* "input_required": the call goes on, and waits for a retry */
} CallReply;

/* What a notification is about. */
typedef enum Subject {
    SUBJECT_CALL,     /* the one that is given */
    SUBJECT_ANY_CALL, /* probably one of the client's calls */
    SUBJECT_CLIENT,
    /* That list has changed. They are in the order of listen-filter.c. */
    SUBJECT_TOOLS,
    SUBJECT_PROMPTS,
    SUBJECT_RESOURCES,
} Subject;

typedef enum Delivery {
    DELIVERY_SENT,
    DELIVERY_AWAY, /* the client has a stream, and may come back to it */
    DELIVERY_NO_STREAM,
} Delivery;

/* None of these may end a call, or free a client or a backend. */
typedef struct ClientOps {
    /* Says whether the client is there to get it. */
    bool (*answer)(void *owner, Call *call, const CallReply *answer);
    void (*notify)(void *owner, Subject subject, Call *call, const Rope *notification);
    /* A server's request. `call` is the one that has caused it, if that is known. */
    Delivery (*ask)(void *owner, Call *call, const Rope *request);
    /* The call's owner hears no more. `cause` is set if it is the relay that has failed it. */
    void (*call_ended)(void *owner, Call *call, Outcome outcome, const char *cause);
    /*
     * The rest are optional. This one is asked just before a request is written. It says no if it
     * has ended the call, which it alone may do, or has handed it to translator_await_tools().
     */
    bool (*may_write)(void *owner, Call *call, const Message *request);
    /* May add edits to a server's reply. */
    void (*edit_reply)(void *owner, const Call *call, Splice *reply);
    /* Says whether the handshake counts. `call` is the "initialize", or NULL if it has sent none.
     */
    bool (*initialized)(void *owner, Call *call, Slice version);
    /* The ClientInfo has changed in a way that a new process must know of. */
    void (*changed)(void *owner, bool urgent);
} ClientOps;

/* NULL without memory. */
Client *client_new(Slice user, bool is_stateless, const ClientOps *ops, void *owner);

/* After it has left its group. */
void client_free(Client **client);

const ClientInfo *client_info(const Client *client);
void *client_owner(const Client *client);
Group *client_group(const Client *client);

/* For a client from before a restart, ahead of its first group. It takes the subscriptions. */
int client_restore(Client *client, Slice handshake, LogLevel level, char ***subscriptions,
                   bool had_state);

/* Keeps what a later process needs of an "initialize". False if that is too large. */
bool client_keep_handshake(Client *client, const Message *initialize);
void client_note_sessionless(Client *client);
int client_keep_param_headers(Client *client, Slice headers);

/* To be called before a handshake is answered with success. `version` is a JSON value. */
void client_note_initialized(Client *client, Call *call, Slice version);

void client_set_log_level(Client *client, LogLevel level);
void client_step_server_state(Client *client, ServerStateEvent event);

void client_notify(Client *client, Subject subject, const Rope *notification);
