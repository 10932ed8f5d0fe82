/*
 * What a pool and mcp-relay-connect say to each other. The pool starts it for an entry with a URL.
 *
 * Its settings are in the environment, since anyone can read a process's arguments. Standard input
 * and output carry MCP alone, and standard error only goes to the log. All else is a ConnectMessage
 * on a SOCK_SEQPACKET socket, which is its descriptor CONNECT_CHANNEL_FD.
 */
#pragma once

#include <stdint.h>

#include "lib/base/macro.h"
#include "lib/base/slice.h"

#define CONNECT_PROGRAM "mcp-relay-connect"
#define CONNECT_ENTRY_OPTION "entry"
#define CONNECT_CHANNEL_FD 3

#define CONNECT_PREFIX "MCP_RELAY_CONNECT_"
#define CONNECT_URL CONNECT_PREFIX "URL"
#define CONNECT_MAX_SIZE CONNECT_PREFIX "MAX_SIZE"

/* Lines of "Name:value". */
#define CONNECT_HEADERS CONNECT_PREFIX "HEADERS"

/* In those, this and a name and '}' stand for a variable of the caller's own. No UTF-8 can hold it.
 */
#define CONNECT_MARK "\xfe{"

/* The user's OAuth token, which the portal refreshes. */
#define CONNECT_TOKEN CONNECT_PREFIX "TOKEN"

/* What a request that has got no answer shows of the remote server. */
typedef enum RemoteFault {
    REMOTE_FAULT_NONE,
    REMOTE_FAULT_REFUSAL, /* it has turned down a handshake */
    REMOTE_FAULT_DENIAL,  /* it is up, and does not take the credentials */
    REMOTE_FAULT_FAILURE, /* it has failed this request, as a process would by crashing */
    REMOTE_FAULT_OUTAGE,  /* it is down, whoever asks it */
} RemoteFault;

typedef enum ConnectEvent {
    /* From the pool. The text is the new token, and empty if there will be none. */
    CONNECT_NEW_TOKEN = 1,

    /* From connect. */
    CONNECT_TOKEN_REFUSED,
    CONNECT_FAULT,        /* it is sent before the error for that request is written */
    CONNECT_CANNOT_START, /* it is about to exit */
} ConnectEvent;

#define CONNECT_TEXT_MAX (16 * KIB)

/* One packet. It ends with its text, which is the cause unless it is a token. */
typedef struct ConnectMessage {
    uint64_t id;         /* of the pool's request that has got no answer, or 0 */
    uint8_t event;       /* a ConnectEvent */
    uint8_t fault;       /* a RemoteFault */
    uint8_t wants_oauth; /* the server has asked for a bearer token, and the entry has none */
    Slice text;
} ConnectMessage;

/* Neither waits. The second gives 1, 0 if there is none, or a negative errno at the end. */
int connect_message_send(int fd, const ConnectMessage *m);
int connect_message_receive(int fd, ConnectMessage *m, char storage[static CONNECT_TEXT_MAX]);

/* Set if a client is not to be told that a session with state was lost. */
#define CONNECT_QUIET_LOSS CONNECT_PREFIX "QUIET_LOSS"

/*
 * Each pool has a random word. This header has those of all pools that a request has come through,
 * and a front refuses one with a word of its own pools.
 */
#define VIA_HEADER "Mcp-Relay-Via"
#define CONNECT_VIA CONNECT_PREFIX "VIA"
#define CONNECT_CALLERS_VIA CONNECT_PREFIX "CALLERS_VIA"

/* Whether connect sets it itself, and so leaves out one that it is given. */
bool connect_sets_header(Slice name);

/* Appends each part of the URL, or of a header's value, that may be a secret. */
int connect_list_url_secrets(const char *url, char ***secrets);
int connect_list_header_secrets(const char *value, char ***secrets);

/* Whether a word of a URL's path or query is as long and mixed as a key. */
bool connect_url_looks_keyed(const char *url);

/* The "user:password" in a URL, which is empty if there is none. */
Slice url_find_userinfo(const char *url);
