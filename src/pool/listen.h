/* A client's subscriptions/listen: a call that lasts for as long as its process and its client. */
#pragma once

#include "pool/call.h"

/* On an old server the relay serves it, from list changes and resources/subscribe. */
void listen_serve(Call *call, Slice filter);

/* Passes a notification on, under the id that the client knows, if the listen wants it. */
void listen_deliver(Call *call, const Message *notification);

/* Ends it with a result, which tells the client that nothing is amiss. */
void listen_end(Call *call);

void listen_end_all(Backend *b, const Ending *ending);
