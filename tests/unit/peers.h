/* A server and its clients that are only buffers, for the libraries that know no process. */
#pragma once

#include "lib/backend/call.h"
#include "support.h"

typedef struct FakeClient {
    Client *client;
    Buffer got; /* a line for each message */
    Delivery reach;
    unsigned n_ended;
    Outcome outcome; /* of the latest call */
} FakeClient;

/* It joins no group. */
void fake_client_init(FakeClient *c, const char *user, bool is_stateless);
void fake_client_clear(FakeClient *c);

/* Their owner is the Buffer that gets the lines. */
void fake_server_write(void *lines, const Rope *line, const Call *call);
size_t fake_server_unread(void *lines);
void fake_server_ignore(void *lines);

/* Checks the lines, in which ' stands for ", and empties the buffer. */
void expect_lines(Buffer *lines, const char *expected);

/* The same for a part of them. */
void expect_part(Buffer *lines, const char *part);
