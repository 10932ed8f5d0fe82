/*
 * A server's request to its client, such as for sampling or elicitation, until it is answered.
 *
 * The client sees an id of ours, so only an answer to a question that was really put to it
 * reaches the server. If the client cannot be asked, or does not answer, the server gets an error.
 */
#pragma once

#include "lib/backend/call.h"

#define SERVER_REQUEST_TOO_MANY "too many requests wait for it"
#define SERVER_REQUEST_NO_STREAM "it has no open stream"
#define SERVER_REQUEST_REMOVED "the server was removed, so no answer could reach it"

typedef struct ServerRequest ServerRequest;

/* `id` is the server's. NULL without memory, or if the client has too many. */
ServerRequest *server_request_new(Backend *b, Client *client, Slice id);
void server_request_free(ServerRequest *request);

uint64_t server_request_our_id(const ServerRequest *request);

/* The client's next after `request`, or with NULL its first. */
ServerRequest *server_request_next(const Client *client, const ServerRequest *request);

/* For one that is among a call's "inputRequests". These may end the call. */
typedef struct InputOps {
    void (*answered)(Call *call, Slice key, const Message *response);
    void (*failed)(Call *call, const char *why);
} InputOps;

/* Its `id` is then the key among those, and the server hears nothing of it from here. */
void server_request_bind(ServerRequest *request, Call *call, const InputOps *ops);

/* The text has our id in it. Says whether it has been sent, or waits for a stream. */
bool server_request_send(ServerRequest *request, const Rope *text);

/* The same, but it waits only for a moment. If the client fails to answer, the relay does. */
bool server_request_send_ping(ServerRequest *request, const Rope *text);

/* Where its text waits. For a stateless client it is written here instead of being sent. */
Buffer *server_request_held(ServerRequest *request);

/* To be called when the client has a new stream. */
void server_request_send_held(Client *client);

void server_request_take_response(Client *client, const Message *response);

/* Gives the server that result, and frees the request. */
void server_request_answer(ServerRequest *request, Slice result);

/* The relay's own answers to a request that is not put to any client. `id` need not be valid. */
void server_request_write_result(Backend *b, Slice id, Slice result);
void server_request_write_error(Backend *b, Slice id, int code, const char *why);

/* The server takes its request back. */
void server_request_cancel(Backend *b, const Message *notification);

/* With no `why`, the server is not told. */
void server_request_refuse_all(Client *client, const char *why);

/* For a backend or a call that ends: tells the clients that they need not answer. */
void server_request_withdraw_all(Backend *b);
void server_request_withdraw_for(Call *call);
