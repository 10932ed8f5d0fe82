/* What becomes of each message that a client posts to its session. */
#pragma once

#include "pool/backend.h"

bool inbound_needs_process(const Session *session, const Message *m);

/* The body has been checked, and the session has a backend if any of its messages needs one. */
void inbound_post(Session *session, Exchange *post, const Envelope *body);
