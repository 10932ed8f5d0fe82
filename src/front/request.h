/*
 * One HTTP request, from its first FastCGI record to its last. This file collects and guards it;
 * serve.c decides what it asks for, exchange.c gets that from a pool, and response.c writes it.
 */
#pragma once

#include "front/connection.h"
#include "front/exchange.h"
#include "front/response.h"
#include "protocol/http/head.h"
#include "protocol/mcp/envelope.h"

typedef enum RequestStage { STAGE_PARAMS, STAGE_BODY, STAGE_COMPLETE } RequestStage;

struct Request {
    Connection *connection;
    RequestStage stage;
    Buffer params;
    Head head;
    Envelope *body; /* of a POST, until it has gone to the pool */
    EdgeChoice edge;
    bool is_health_check; /* of the relay as a whole, which is open to anyone */
    bool is_stateless, is_listen;
    bool is_admitted, awaits_keys; /* neither is set for what needs no login */
    Identity identity;
    List waiting_node;
    Exchange exchange;
    Response response;
};

Request *request_new(Connection *c);

/* Empty content ends the stream. An error is the connection's; the request may be gone anyway. */
int request_take_params(Request *r, Slice content);
int request_take_body(Request *r, Slice content);

/* Each of the rest frees the request. */

/* Ends the response where it is. */
void request_finish(Request *r);

/* Answers with a JSON-RPC error. `id` may be absent. */
void request_fail(Request *r, HttpStatus status, Slice id, int code, const char *message);

/* The code for a failure of the relay's own. */
int request_error_code(const Request *r);

/* The same, for a fault of the request as a whole. */
void request_refuse(Request *r, HttpStatus status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Answers with a short text, or with no body. */
void request_reply(Request *r, HttpStatus status, const char *text);

void request_free(Request *r);

static inline Front *request_front(const Request *r) {
    return r->connection->front;
}
