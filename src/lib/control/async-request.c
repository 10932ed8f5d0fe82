#include "lib/control/async-request.h"

#include <errno.h>

#include "lib/contract/version.h"

static void on_received(Channel *c, Slice bytes) {
    buffer_append(&CONTAINER_OF(c, AsyncRequest, channel)->reply, bytes);
}

static void on_closed(Channel *c, int error) {
    AsyncRequest *r = CONTAINER_OF(c, AsyncRequest, channel);
    AUTO_JTREE json_object *reply = r->reply.failed ? NULL : jtree_parse(buffer_slice(&r->reply));

    async_request_cancel(r);
    r->done(r, jtree_get_int(reply, "contract") == CONTRACT_VERSION ? reply : NULL);
}

static const ChannelOps ops = {.received = on_received, .closed = on_closed};

void async_request_init(AsyncRequest *r, void (*done)(AsyncRequest *r, json_object *reply)) {
    *r = (AsyncRequest){.done = done};
    channel_init(&r->channel, &ops);
}

int async_request_send(AsyncRequest *r, int fd, json_object *request) {
    AUTO_BUFFER Buffer line = {0};
    int error = fd < 0 ? fd : channel_open(&r->channel, fd);

    jtree_write(&line, request);
    buffer_append_char(&line, '\n');
    if (error < 0 || line.failed) {
        async_request_cancel(r);
        return error ?: -ENOMEM;
    }
    queue_append(&r->channel.output, buffer_slice(&line));
    channel_flush(&r->channel);
    return 0;
}

void async_request_cancel(AsyncRequest *r) {
    channel_close(&r->channel);
    channel_init(&r->channel, &ops);
    buffer_clear(&r->reply);
}
