/*
 * What a pool tells mcp-relay-connect, which it starts for an entry with a URL. All of it is in the
 * environment, since anyone can read a process's arguments.
 */
#pragma once

#include "lib/base/slice.h"

#define CONNECT_PROGRAM "mcp-relay-connect"
#define CONNECT_ENTRY_OPTION "entry"
#define CONNECT_LOG_NAME "mcp-relay connect"

#define CONNECT_PREFIX "MCP_RELAY_CONNECT_"
#define CONNECT_URL CONNECT_PREFIX "URL"
#define CONNECT_MAX_SIZE CONNECT_PREFIX "MAX_SIZE"

/* Lines of "Name:value". */
#define CONNECT_HEADERS CONNECT_PREFIX "HEADERS"

/* In those, this and a name and '}' stand for a variable of the caller's own. No UTF-8 can hold it.
 */
#define CONNECT_MARK "\xfe{"

/*
 * A person's OAuth token, which the portal refreshes. The two lines are no JSON, so no client and
 * no remote server can write them. The pool sends the first, with a new token or with none after
 * it.
 */
#define CONNECT_TOKEN CONNECT_PREFIX "TOKEN"
#define CONNECT_NEW_TOKEN "mcp-relay token="
#define CONNECT_TOKEN_REFUSED "mcp-relay token refused"

/* What a request that has got no answer shows of the remote server. */
typedef enum RemoteFault {
    REMOTE_FAULT_NONE,
    REMOTE_FAULT_REFUSAL, /* it has turned down a handshake */
    REMOTE_FAULT_DENIAL,  /* it is up, and does not take the credentials */
    REMOTE_FAULT_FAILURE, /* it has failed this request, as a process would by crashing */
    REMOTE_FAULT_OUTAGE,  /* it is down, whoever asks it */
} RemoteFault;

/* A third such line, ahead of that request's error. The fault's digit and the cause follow. */
#define CONNECT_FAULT "mcp-relay fault "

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

/* Part of the cause of a failed start, if the remote server has asked for a bearer token. */
#define CONNECT_WANTS_OAUTH "add \"oauth\": true to its entry"
