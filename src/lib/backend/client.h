/*
 * A client as its server sees it: its handshake, its log level and subscriptions, and its calls.
 * The owner delivers messages to it, through ClientOps.
 */
#pragma once

#include "lib/mcp/envelope.h"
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
    const char *busy; /* if set, a retry may succeed, and this is the reason for the refusal */
    bool is_interim;  /* "input_required": the call goes on, and waits for a retry */
} CallReply;

/* What a notification is about. */
typedef enum Subject {
    SUBJECT_CALL,     /* the call that is passed along */
    SUBJECT_ANY_CALL, /* probably one of the client's calls */
    SUBJECT_CLIENT,
    /* That list has changed. The order matches the table in era/listen-filter.c. */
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
    /* Returns true if the client is there to receive the answer. */
    bool (*answer)(void *owner, Call *call, const CallReply *answer);
    void (*notify)(void *owner, Subject subject, Call *call, const Rope *notification);
    /* A server's request. `call` is the one that has caused it, if that is known. */
    Delivery (*ask)(void *owner, Call *call, const Rope *request);
    /* The last callback for this call. `cause` is set if the relay itself failed the call. */
    void (*call_ended)(void *owner, Call *call, Outcome outcome, const char *cause);
    /*
     * The rest are optional. may_write is called just before a request is written. It returns false
     * if it has ended the call (the only callback that may), or passed it to
     * translator_await_tools().
     */
    bool (*may_write)(void *owner, Call *call, const Message *request);
    /* May replace a server's reply as message_rewrite() does, before it is translated. */
    Envelope *(*rewrite_reply)(void *owner, Call *call, Message *reply);
    /* May add edits to a server's reply. */
    void (*edit_reply)(void *owner, const Call *call, Splice *reply);
    /* Returns true to mark the client initialized. `call` is its "initialize", or NULL if none. */
    bool (*initialized)(void *owner, Call *call, Slice version);
    /* The ClientInfo has changed in a way that a new process must know of. */
    void (*changed)(void *owner, bool urgent);
} ClientOps;

/* Returns NULL if out of memory. */
Client *client_new(Slice user, bool is_stateless, const ClientOps *ops, void *owner);

/* The client must have left its group. */
void client_free(Client **client);

const ClientInfo *client_info(const Client *client);
void *client_owner(const Client *client);
Group *client_group(const Client *client);

/* Restores a stored client, before it joins a group. Takes ownership of *subscriptions. */
int client_restore(Client *client, Slice handshake, LogLevel level, char ***subscriptions,
                   ServerStateKind state);

/* Keeps the "initialize" params for later processes. False if too large or out of memory. */
bool client_keep_handshake(Client *client, const Message *initialize);
void client_note_sessionless(Client *client);
int client_keep_param_headers(Client *client, Slice headers);

/* To be called before a handshake is answered with success. `version` is a JSON value. */
void client_note_initialized(Client *client, Call *call, Slice version);

void client_set_log_level(Client *client, LogLevel level);
void client_step_server_state(Client *client, ServerStateEvent event);

void client_notify(Client *client, Subject subject, const Rope *notification);
