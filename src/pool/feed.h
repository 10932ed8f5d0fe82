/* The subscriptions/listen with which the relay gets from a modern server what sessions expect. */
#pragma once

#include "pool/backend.h"

/* Asks anew for all that the sessions want. It does nothing unless the backend needs a feed. */
void feed_refresh(Backend *b);

/* For a notification with a subscription's id. Says whether it is to be passed on. */
bool feed_take(Backend *b, uint64_t id, const Message *notification);

/* To be called with the id of any request of ours that has ended. */
void feed_note_end(Backend *b, uint64_t id);

/* Between the end of one listen and the next. */
#define FEED_PAUSE SECOND

void feed_on_paused(Timer *timer);
