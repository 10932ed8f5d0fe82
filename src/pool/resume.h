/* Serves a session's GET: a first one, one that takes over, or one that resumes a stream. */
#pragma once

#include "pool/session.h"

/* `place` is the last that the client has seen, or NULL if it names none. */
void resume_stream(Session *session, Exchange *x, const EventPlace *place);
