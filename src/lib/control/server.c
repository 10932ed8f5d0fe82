/* The daemon's side of the control protocol. */
#include "lib/base/channel.h"
#include "lib/base/log.h"
#include "lib/contract/version.h"
#include "lib/control/control.h"

/* A request that changes something may carry two files, with each byte escaped. */
#define REQUEST_MAX (64 * MIB)
#define OBSERVER_REQUEST_MAX (4 * KIB)
#define OBSERVERS_MAX 32

struct ControlCall {
    List node;
    Channel channel;
    SocketRole role;
    const ControlCommand *commands;
    void *userdata;
    Buffer request;
    int descriptor;
    json_object *reply; /* set once the request is complete */
    bool deferred;
};

static List calls = LIST_INIT(calls);

static void control_call_free(ControlCall *call) {
    list_remove(&call->node);
    channel_close(&call->channel);
    fd_close(&call->descriptor);
    buffer_clear(&call->request);
    json_object_put(call->reply);
    free(call);
}

void control_close_all(void) {
    LIST_FOREACH(ControlCall, call, &calls, node)
        control_call_free(call);
}

bool control_is_privileged(const ControlCall *call) {
    return call->role == SOCKET_CONTROL || call->role == SOCKET_PORTAL;
}

bool control_is_administrators(const ControlCall *call) {
    return call->role == SOCKET_CONTROL;
}

int control_take_descriptor(ControlCall *call) {
    return fd_take(&call->descriptor);
}

void control_defer(ControlCall *call) {
    call->deferred = true;
}

void control_finish(ControlCall *call) {
    AUTO_BUFFER Buffer line = {0};

    call->deferred = false;
    if (!channel_is_open(&call->channel)) {
        control_call_free(call);
        return;
    }
    jtree_put_int(call->reply, "contract", CONTRACT_VERSION);
    jtree_write(&line, call->reply);
    buffer_append_char(&line, '\n');
    queue_append(&call->channel.output, buffer_slice(&line));
    channel_flush(&call->channel);
}

static const char *control_call_run(ControlCall *call, json_object *request) {
    for (const ControlCommand *c = call->commands; c->name; c++) {
        if (strcmp(c->name, jtree_get_string(request, "command")) != 0)
            continue;
        if (call->role == SOCKET_PORTAL && !(c->who & FOR_PORTAL))
            return "the portal may not give this command";
        if (!control_is_privileged(call) &&
            !(c->who & (call->role == SOCKET_SERVICE ? FOR_SERVICE : FOR_OBSERVER)))
            return "this socket is only for reading";
        return c->run(call->userdata, request, call->reply, call);
    }
    return "it does not know this command";
}

static void control_call_serve(ControlCall *call) {
    AUTO_JTREE json_object *request = jtree_parse(buffer_slice(&call->request));
    AUTO_BUFFER Buffer log = {0};

    buffer_clear(&call->request);
    log_capture(&log);
    const char *error = control_call_run(call, request);
    log_capture(NULL);

    jtree_put_bytes(call->reply, "error", slice_of(error));
    jtree_put_bytes(call->reply, "log", buffer_slice(&log));
    if (!call->deferred)
        control_finish(call);
}

static void control_call_on_received(Channel *c, Slice bytes) {
    ControlCall *call = CONTAINER_OF(c, ControlCall, channel);
    size_t limit = call->role == SOCKET_OBSERVE ? OBSERVER_REQUEST_MAX : REQUEST_MAX;
    Slice part;
    bool complete = slice_split(&bytes, '\n', &part);

    buffer_append(&call->request, part);
    if (call->request.size > limit || (complete && !(call->reply = json_object_new_object()))) {
        control_call_free(call);
    } else if (complete) {
        channel_pause(c, true);
        control_call_serve(call);
    }
}

static void control_call_on_descriptor(Channel *c, int fd) {
    ControlCall *call = CONTAINER_OF(c, ControlCall, channel);

    fd_close(&call->descriptor);
    call->descriptor = fd;
}

static void control_call_on_flushed(Channel *c) {
    control_call_free(CONTAINER_OF(c, ControlCall, channel));
}

static void control_call_on_closed(Channel *c, int error) {
    ControlCall *call = CONTAINER_OF(c, ControlCall, channel);

    if (!call->deferred)
        control_call_free(call);
}

static const ChannelOps ops = {.received = control_call_on_received,
                               .flushed = control_call_on_flushed,
                               .closed = control_call_on_closed,
                               .received_descriptor = control_call_on_descriptor};

/* An observer that never hangs up must not use up our descriptors. */
static void limit_observers(void) {
    ControlCall *oldest = NULL;
    size_t n = 0;

    LIST_FOREACH(ControlCall, call, &calls, node)
        if (call->role == SOCKET_OBSERVE && n++ == 0)
            oldest = call;
    if (n >= OBSERVERS_MAX)
        control_call_free(oldest);
}

void control_accept(int fd, SocketRole role, const ControlCommand *commands, void *userdata) {
    ControlCall *call = malloc(sizeof *call);

    if (!call) {
        close(fd);
        return;
    }
    limit_observers();
    *call =
        (ControlCall){.role = role, .commands = commands, .userdata = userdata, .descriptor = -1};
    list_init(&call->node);
    list_append(&calls, &call->node);
    channel_init(&call->channel, &ops);
    if (channel_open(&call->channel, fd) < 0)
        control_call_free(call);
}
