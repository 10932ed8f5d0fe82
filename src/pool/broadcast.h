/*
 * The scope `broadcast`: one process, which gets whatever is posted, and each of whose lines goes
 * to every open stream. Nothing is rewritten or tracked, and session ids mean nothing.
 */
#pragma once

#include "pool/exchange.h"
#include "pool/server.h"
#include "pool/session.h"

int broadcast_new(Server *server, Broadcast **broadcast);
void broadcast_free(Broadcast **broadcast);

void broadcast_serve(Broadcast *b, Exchange *x, const Caller *caller, const Envelope *body);

/* Stops the process and closes the streams. */
void broadcast_stop(Broadcast *b, const char *cause);

size_t broadcast_count_streams(const Broadcast *b);
