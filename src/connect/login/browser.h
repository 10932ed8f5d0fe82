/* Opens the authorization URL in a browser, and waits on loopback for the redirect. */
#pragma once

#include "lib/base/buffer.h"

/* Uses no shell. A missing browser is not an error, since the link is also printed. */
void browser_open(const char *url);

typedef struct Callback {
    int listener, browser;
    unsigned port;
    char uri[48];
} Callback;

#define CALLBACK_INIT \
    { .listener = -1, .browser = -1 }

/* Port 0 selects any free port. */
int callback_listen(Callback *c, unsigned port);

/* Stores the query of the first request that has this `state`. Returns 0 or -ETIMEDOUT. */
int callback_wait(Callback *c, const char *state, usec_t timeout, Buffer *query);

/* Shows the outcome in the browser. */
void callback_answer(Callback *c, bool is_success);

void callback_clear(Callback *c);
