/*
 * connect's end of its channel to a pool (see lib/contract/connect.h). Nothing is sent until the
 * channel has been opened.
 */
#pragma once

#include "lib/contract/connect.h"

void pool_channel_open(void);
void pool_channel_send(const ConnectMessage *m);

/* Logs why connect cannot continue, and tells the pool. */
void pool_channel_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* Call after loop_open(). `take` gets each new token, from the loop or pool_channel_read(). */
int pool_channel_watch(void (*take)(void *owner, Slice token), void *owner);
void pool_channel_read(void);
void pool_channel_unwatch(void);
