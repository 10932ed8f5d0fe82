/* A remote server: where it is, who we are to it, and what has been learned about it. */
#pragma once

#include "connect/login/login.h"
#include "lib/http/param-headers.h"

/* A zeroed one can be cleared. */
typedef struct RemoteServer {
    char *url;
    char **headers; /* "Name: value", for each request */
    Login *login;   /* NULL if there is to be no OAuth */
    size_t max_message_size;

    char *origin; /* its name in errors, since the rest of a URL may be a secret */
    char **secrets;
    char *dpop_nonce;
    ParamRules param_rules;
    bool speaks_http_sse;
    bool wants_oauth; /* it has asked for a bearer token, and we have none */
} RemoteServer;

/* A header that the transport sets itself is left out. */
int remote_server_init(RemoteServer *s, const char *url, char *const *headers,
                       size_t max_message_size);

void remote_server_clear(RemoteServer *s);

/* Whether the headers or the URL have a login of their own. */
bool remote_server_has_fixed_credentials(const RemoteServer *s);

/* Puts stars in the place of each secret that the server may have repeated. */
void remote_server_mask(const RemoteServer *s, Buffer *text);
