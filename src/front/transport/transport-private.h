/* McpRequest, and the functions that the files of this directory share. */
#pragma once

#include "front/pools/pool-exchange.h"
#include "front/transport/front.h"

typedef enum AuthState { NEEDS_NO_AUTH, AWAITS_AUTH, AUTHENTICATED } AuthState;

typedef struct Uploader Uploader;

/* A large request body that is still arriving. */
typedef struct Upload {
    Uploader *uploader; /* NULL unless an upload is in progress */
    List node;
    size_t size;
} Upload;

/* The front's state for one HttpRequest, with which it is freed. */
typedef struct McpRequest {
    Front *front;
    HttpRequest *http;
    const RequestHead *head; /* of `http` */
    List node;               /* in awaiting_auth or awaiting_pools */
    EdgeChoice edge;
    bool is_health_check; /* of the whole relay; needs no authentication */
    bool is_listen, is_get_stream;
    AuthState auth;
    Identity identity;
    Upload upload;
    PoolExchange *exchange;
} McpRequest;

/* serve.c: answers a complete request, passes it to a pool, or queues it to be served later. */
void serve(McpRequest *r);

/* Avoids reading a large body that would be refused anyway. Returns true if `r` has been freed. */
bool serve_refuse_if_backed_up(McpRequest *r);

/* gate.c */

int gate_on_head(void *front, HttpRequest *http);
void gate_on_complete(void *request);
void gate_on_freed(void *request);

void gate_check_again(void *front);
void gate_on_wait_ended(void *front);

/* upload.c */

bool upload_make_room(void *request, size_t size);
void upload_end(McpRequest *r);

/* Logs the sender of a message that is refused for lack of memory. */
void mcp_request_log_no_room(const McpRequest *r, const char *why);

/* landing.c */
void landing_explain(void *front, HttpRequest *http, HttpStatus status, const char *message);
