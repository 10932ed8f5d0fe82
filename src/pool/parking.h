/*
 * A stateless call on an old server that has asked its client something.
 *
 * The client gets "input_required", and the call stays with the server, parked. The requestState
 * is 128 random bits. It resumes the call once, and only for the same user and the same request.
 */
#pragma once

#include "pool/call.h"

/* Servers that ask several things at once get them all answered in one round. */
#define PARKING_GATHER_TIME (20 * MSEC)

/* Why the server's request cannot go to the client of this call; NULL if it can. */
const char *parking_admit(Call *call, const Message *request);

bool parking_is_parked(const Call *call);

/* If the call is parked, keeps the reply for the retry or ends the call, and says so. */
bool parking_keep_reply(Call *call, const Message *reply);

/* Says whether the request was the retry of a parked call, and has been served. */
bool parking_resume(Server *server, Exchange *x, const Caller *caller,
                    const Credentials *credentials, Slice headers, const Message *retry);

void parking_free(Parking **parking);
void parking_on_gathered(Timer *timer);
