/* A remote server: its URL, our credentials for it, and what has been detected about it. */
#pragma once

#include "connect/login/login.h"
#include "lib/http/param-headers.h"

/* A zeroed RemoteServer may be cleared. */
typedef struct RemoteServer {
    char *url;
    char **headers; /* "Name: value", for each request */
    Login *login;   /* NULL if OAuth is not used */
    size_t max_message_size;

    char *origin; /* names it in errors, since the rest of the URL may be secret */
    char **secrets;
    char *dpop_nonce;
    ParamRules param_rules;
    bool speaks_http_sse;
    bool wants_oauth; /* it has asked for a bearer token, and we have none */
} RemoteServer;

/* Headers that the transport sets itself are dropped. */
int remote_server_init(RemoteServer *s, const char *url, char *const *headers,
                       size_t max_message_size);

void remote_server_clear(RemoteServer *s);

/* Returns true if there is an Authorization header, or the URL has a user and password. */
bool remote_server_has_fixed_credentials(const RemoteServer *s);

/* Replaces with asterisks any secret in `text`, which the server may have echoed. */
void remote_server_mask(const RemoteServer *s, Buffer *text);
