/* One control request from a daemon, which must not block. */
#pragma once

#include "lib/base/channel.h"
#include "lib/json/json-tree.h"

typedef struct AsyncRequest {
    Channel channel;
    Buffer reply;
    /* `reply` is NULL if none has come. The request can be used again from within this. */
    void (*done)(struct AsyncRequest *r, json_object *reply);
} AsyncRequest;

void async_request_init(AsyncRequest *r, void (*done)(AsyncRequest *r, json_object *reply));

/* Takes ownership of `fd`, a connected socket or a negative errno. On failure, `done` is not
 * called. */
int async_request_send(AsyncRequest *r, int fd, json_object *request);

/* `done` is not called. */
void async_request_cancel(AsyncRequest *r);

static inline bool async_request_is_open(const AsyncRequest *r) {
    return channel_is_open(&r->channel);
}
