/*
 * A server's request to its client, such as for sampling or elicitation, until it is answered.
 *
 * The client sees an id of ours, so only a response to a request that it was really sent reaches
 * the server. If the client cannot be asked, or does not answer, the server gets an error.
 */
#pragma once

#include "lib/backend/call.h"

#define SERVER_REQUEST_TOO_MANY "too many requests wait for it"
#define SERVER_REQUEST_NO_STREAM "it has no open stream"
#define SERVER_REQUEST_REMOVED "the server was removed, so no answer could reach it"

typedef struct ServerRequest ServerRequest;

/* `id` is the server's. Returns NULL if the client has too many requests, or if out of memory. */
ServerRequest *server_request_new(Backend *b, Client *client, Slice id);
void server_request_free(ServerRequest *request);

uint64_t server_request_our_id(const ServerRequest *request);

/* Returns the client's request after `request`, or its first if that is NULL. */
ServerRequest *server_request_next(const Client *client, const ServerRequest *request);

/* Callbacks for a request that comes from a call's "inputRequests". They may end the call. */
typedef struct InputOps {
    void (*answered)(Call *call, Slice key, const Message *response);
    void (*failed)(Call *call, const char *why);
} InputOps;

/* Makes `id` a key of the call's "inputRequests". The outcome goes to `ops`, not to the server. */
void server_request_bind(ServerRequest *request, Call *call, const InputOps *ops);

/* `text` must carry our id. Returns true if it was sent, or is held until a stream opens. */
bool server_request_send(ServerRequest *request, const Rope *text);

/*
 * The same for a ping, which is held only briefly. If the client does not answer, the relay does.
 */
bool server_request_send_ping(ServerRequest *request, const Rope *text);

/* The buffer for a request not yet sent. A stateless client's requests are only written here. */
Buffer *server_request_held(ServerRequest *request);

/* To be called when the client has a new stream. */
void server_request_send_held(Client *client);

void server_request_take_response(Client *client, const Message *response);

/* Sends `result` to the server, unless its input is congested, and frees the request. */
void server_request_answer(ServerRequest *request, Slice result);

/*
 * The relay's own answers to a request that no client is asked. server_request_write_error()
 * ignores an invalid `id`.
 */
void server_request_write_result(Backend *b, Slice id, Slice result);
void server_request_write_error(Backend *b, Slice id, int code, const char *why);

/* Handles the server's notifications/cancelled for one of its own requests. */
void server_request_cancel(Backend *b, const Message *notification);

/* Fails all requests to this client. If `why` is NULL, the server gets no error. */
void server_request_refuse_all(Client *client, const char *why);

/* For a backend or a call that ends: tells the clients that they need not answer. */
void server_request_withdraw_all(Backend *b);
void server_request_withdraw_for(Call *call);
