/* Sends a person to the issuer, and waits on loopback for their browser to come back. */
#pragma once

#include "lib/base/buffer.h"

/* Without a shell. It is no failure if there is no browser, since the link is shown too. */
void browser_open(const char *url);

typedef struct Callback {
    int listener, browser;
    unsigned port;
    char uri[48];
} Callback;

#define CALLBACK_INIT \
    { .listener = -1, .browser = -1 }

/* With port 0, any that is free. */
int callback_listen(Callback *c, unsigned port);

/* Gives the query of the first request that has this `state`, or -ETIMEDOUT. */
int callback_wait(Callback *c, const char *state, usec_t timeout, Buffer *query);

/* Tells the person how it has gone. */
void callback_answer(Callback *c, bool is_success);

void callback_clear(Callback *c);
