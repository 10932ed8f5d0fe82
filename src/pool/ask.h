/*
 * A server's request to its client, such as for sampling or elicitation, until it is answered.
 *
 * The client sees an id of ours, so only an answer to a question that was really put to it
 * reaches the server. If the client cannot be asked, or does not answer, the server gets an error.
 */
#pragma once

#include "pool/call.h"

typedef struct Ask {
    Backend *backend;
    Session *session;
    Call *call; /* if it is one of that call's "inputRequests" */
    List backend_node, session_node;
    uint64_t our_id;
    Timer timer;
    Buffer held; /* the request, while there is no stream for it; for a stateless client, always */
    Slice id;    /* the server's, or its key among those */
    char storage[];
} Ask;

void ask_begin(Backend *b, const Message *request);

/* Returns why it cannot be put to the client, or NULL. */
const char *ask_begin_for(Call *call, Slice key, Slice input_request);

/* Answers a request of the server's with an error. `id` need not be valid. */
void ask_refuse(Backend *b, Slice id, int code, const char *why);

void ask_answer(Session *session, const Message *response);

void ask_answer_with(Ask *ask, Slice result);

/* The server takes its request back. */
void ask_cancel(Backend *b, const Message *notification);

/* To be called when the session has a new stream. */
void ask_deliver_held(Session *session);

/* With no `why`, the server is not told. */
void ask_refuse_all(Session *session, const char *why);

/* For a process or a call that ends: tells the clients that they need not answer. */
void ask_withdraw_all(Backend *b);
void ask_withdraw_for(Call *call);

void ask_on_timeout(Timer *timer);

#define ASK_UNREACHABLE "the server was removed, so no answer could reach it"
