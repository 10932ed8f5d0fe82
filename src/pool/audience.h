/*
 * Who a server's request or log message is for. Nothing in it says so, and on a shared process a
 * wrong guess would show one user what is another's.
 */
#pragma once

#include "pool/call.h"

#define AUDIENCE_UNKNOWN "the process is shared, and it is not certain which client is meant"

/* To be called for each call. */
void audience_note_call(Backend *b, const Session *session);

/* For a call that has ended for us, but that the server may go on with. */
void audience_note_abandoned(const Call *call);

/* NULL unless there is no doubt. */
Session *audience_of(Backend *b, const Message *m);
