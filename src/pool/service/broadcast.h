/*
 * The scope `broadcast`: one process, which gets whatever is posted, and each of whose lines goes
 * to every open stream. Nothing is rewritten or tracked, and session ids mean nothing.
 */
#pragma once

#include "lib/auth/user.h"
#include "pool/process/process.h"

typedef struct Broadcast Broadcast;

int broadcast_new(Server *server, ServerProcesses *processes, Broadcast **broadcast);
void broadcast_free(Broadcast **broadcast);

/* Starts the process unless there is one. See process_new() for the errors. */
int broadcast_start(Broadcast *b);

/* Stops the process and closes the streams. */
void broadcast_stop(Broadcast *b, const char *cause);

/* Both take over the exchange on success. broadcast_post() needs broadcast_start() first. */
int broadcast_post(Broadcast *b, Exchange *x, const Caller *caller, const Envelope *body);
int broadcast_add_stream(Broadcast *b, Exchange *x);

size_t broadcast_count_streams(const Broadcast *b);

/* See shared_settings_congestion(). */
size_t broadcast_congestion(const Broadcast *b);
