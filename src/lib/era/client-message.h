/* The translator's client side: joining and leaving a group, and routing a client's messages. */
#pragma once

#include "lib/era/translator.h"

/* Like group_add() and group_remove(), but these also update the server's subscriptions. */
void client_join(Group *g, Client *client);
void client_leave(Client *client);

/* Sends list_changed when what this client may see has changed, but the server's list has not. */
void client_notify_changed_list(Client *client, ListKind kind);

/* The relay's own answer to a request that needs no server, not even a running one. */
typedef struct OwnAnswer {
    int code;         /* of an error, or 0 */
    const char *text; /* the error message, or the result; NULL if the request is for the server */
} OwnAnswer;

OwnAnswer client_request_own_answer(const Client *client, const Message *request);

/* Call before forwarding a request. Begins a handshake, unless the client's own will do. */
int client_request_prepare(Translator *t, const Client *client, const Message *request);

/* Attaches the call, which waits for the handshake if need be. The call may be freed at once. */
void client_request_forward(Translator *t, Call *call, const Message *request);

/* Takes a notification or a response. If no server is running, it is dropped. */
void client_message_take(Client *client, const Message *m);
