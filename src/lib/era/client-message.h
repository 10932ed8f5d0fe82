/* What becomes of a client, and of each message that it sends. */
#pragma once

#include "lib/era/translator.h"

/* As group_add() and group_remove(), and the server is subscribed to what the group then wants. */
void client_join(Group *g, Client *client);
void client_leave(Client *client);

/* For a change that is not the server's, but of what this client may see. */
void client_tell_of_changed_list(Client *client, ListKind kind);

/* What the relay says to a request for which no server is asked, or started. */
typedef struct OwnAnswer {
    int code;         /* of an error, or 0 */
    const char *text; /* its message, or the result; NULL if the request is for the server */
} OwnAnswer;

OwnAnswer client_request_own_answer(const Client *client, const Message *request);

/* For any other, first. It begins a handshake, unless the client's own will do. */
int client_request_prepare(Translator *t, const Client *client, const Message *request);

/* Attaches the call, which waits for the handshake if need be. It may be gone at once. */
void client_request_forward(Translator *t, Call *call, const Message *request);

/* A notification or a response. With no server there is nobody to tell, and none is started. */
void client_message_take(Client *client, const Message *m);
