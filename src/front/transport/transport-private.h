#pragma once

#include "front/pools/pool-exchange.h"
#include "front/transport/front.h"

typedef enum AuthState { NEEDS_NO_AUTH, AWAITS_KEYS, AUTHENTICATED } AuthState;

typedef struct Uploader Uploader;

/* A large body while it arrives. */
typedef struct Upload {
    Uploader *uploader; /* NULL before and after */
    List node;
    size_t size;
} Upload;

/* An HTTP request, with what the front has made of it. It is freed with that. */
typedef struct McpRequest {
    Front *front;
    HttpRequest *http;
    const RequestHead *head; /* of that */
    List node;               /* while it waits */
    EdgeChoice edge;
    bool is_health_check; /* of the relay as a whole, which is open to anyone */
    bool is_listen, is_get_stream;
    AuthState auth;
    Identity identity;
    Upload upload;
    PoolExchange *exchange;
} McpRequest;

/* serve.c: answers a complete request, passes it to a pool, or leaves it to be served again. */
void serve(McpRequest *r);

/* Spares reading a large body that would be refused anyway. Says whether the request is freed. */
bool serve_refuse_if_backed_up(McpRequest *r);

/* steps.c */

int gate_on_head(void *front, HttpRequest *http);
void gate_on_complete(void *request);
void gate_on_freed(void *request);

void gate_check_again(void *front);
void gate_on_keys(void *front);

/* upload.c */

bool upload_make_room(void *request, size_t size);
void upload_end(McpRequest *r);

/* Names the sender of a message that is refused for lack of room. */
void mcp_request_log_no_room(const McpRequest *r, const char *why);

/* landing.c */
void landing_explain(void *front, HttpRequest *http, HttpStatus status, const char *message);
