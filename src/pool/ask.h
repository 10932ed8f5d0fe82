/*
 * A server's request to its client, such as for sampling or elicitation, until it is answered.
 *
 * The client sees an id of ours, so only an answer to a question that was really put to it
 * reaches the server. If the client cannot be asked, or does not answer, the server gets an error.
 */
#pragma once

#include "pool/backend.h"

void ask_begin(Backend *b, const Message *request);

/* Answers a request of the server's with an error. `id` need not be valid. */
void ask_refuse(Backend *b, Slice id, int code, const char *why);

void ask_answer(Session *session, const Message *response);

/* The server takes its request back. */
void ask_cancel(Backend *b, const Message *notification);

/* To be called when the session has a new stream. */
void ask_deliver_held(Session *session);

/* With no `why`, the server is not told. */
void ask_refuse_all(Session *session, const char *why);

/* For a process that ends: tells the clients that they need not answer. */
void ask_withdraw_all(Backend *b);

void ask_on_timeout(Timer *timer);

#define ASK_UNREACHABLE "the server was removed, so no answer could reach it"
