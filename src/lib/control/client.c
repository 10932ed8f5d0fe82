/* The client's side of the control protocol. */
#include <errno.h>
#include <poll.h>

#include "lib/base/descriptors.h"
#include "lib/base/log.h"
#include "lib/contract/version.h"
#include "lib/control/control.h"

/* Long enough for systemd to start the daemon first. */
#define USUAL_TIMEOUT (10 * SECOND)
#define AGAIN_DELAY (10 * MSEC)
#define REPLY_MAX (256 * MIB)

json_object *control_request(const char *command) {
    AUTO_JTREE json_object *request = json_object_new_object();

    return jtree_put_bytes(request, "command", slice_of(command)) ? TAKE_PTR(request) : NULL;
}

static int wait_for(int fd, short event, usec_t deadline) {
    int n = poll(&(struct pollfd){fd, event, 0}, 1, clock_msec_until(deadline));

    return n == 0 ? -ETIMEDOUT : 0;
}

static int converse(int fd, Slice request, const int *descriptor, usec_t deadline, Buffer *reply) {
    int r = 0;

    while (request.size > 0 && (r = wait_for(fd, POLLOUT, deadline)) == 0) {
        ssize_t size = descriptors_send(fd, request, descriptor, descriptor != NULL);

        if (size < 0 && errno != EAGAIN)
            return -errno;
        request = slice_skip(request, MAX(size, 0));
        descriptor = size > 0 ? NULL : descriptor;
    }
    while (r == 0 && (r = buffer_read_fd(reply, fd, REPLY_MAX)) == -EAGAIN)
        r = wait_for(fd, POLLIN, deadline);
    return r;
}

static int ask_once(const ControlTarget *target, json_object *request, usec_t deadline,
                    json_object **reply) {
    AUTO_BUFFER Buffer path = {0}, line = {0}, answer = {0};

    buffer_printf(&path, "%s/%s/%s" SOCKET_SUFFIX, target->runtime, target->dir, target->name);
    jtree_write(&line, request);
    buffer_append_char(&line, '\n');

    AUTO_CLOSE int fd = path.failed || line.failed ? -ENOMEM : socket_connect_unix(path.data);
    int r = fd < 0 ? fd : converse(fd, buffer_slice(&line), target->descriptor, deadline, &answer);
    if (r < 0)
        return r;

    AUTO_JTREE json_object *parsed = jtree_parse(buffer_slice(&answer));
    if (jtree_get_int(parsed, "contract") != CONTRACT_VERSION)
        return parsed ? -EPROTONOSUPPORT : -ECONNRESET;
    json_object_object_del(parsed, "contract");
    *reply = TAKE_PTR(parsed);
    return 0;
}

const char *control_explain(int error) {
    return error == -EPROTONOSUPPORT ? "it is of another release, and must be restarted"
                                     : strerror(-error);
}

int control_ask(const ControlTarget *target, json_object *request, json_object **reply) {
    usec_t deadline = clock_now() + (target->timeout ?: USUAL_TIMEOUT);
    int r;

    while ((r = ask_once(target, request, deadline, reply)) == 0 &&
           jtree_get_bool(*reply, "again")) {
        jtree_unref(reply);
        if (clock_now() >= deadline)
            return -ETIMEDOUT;
        usleep(AGAIN_DELAY);
    }
    return r;
}

json_object *control_command(const ControlTarget *target, json_object *request) {
    AUTO_JTREE json_object *reply = NULL;
    bool is_pool = target->name[0] != '.';
    int r = control_ask(target, request, &reply);
    const char *error = r < 0 ? control_explain(r) : jtree_get_string(reply, "error");

    log_replay(jtree_get_bytes(reply, "log"));
    if (!*error)
        return TAKE_PTR(reply);
    if (jtree_get_bool(reply, "isRefused"))
        log_error("%s", error);
    else
        log_error("%s %s: %s%s", is_pool ? "pool" : "the", target->name + !is_pool,
                  r < 0 ? "no answer: " : "", error);
    return NULL;
}
