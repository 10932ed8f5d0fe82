/* The pool's end of its channel to a mcp-relay-connect: see lib/contract/connect.h. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "pool/core/secrets.h"
#include "pool/process/process-private.h"

static void note_cause(Process *p, Slice text) {
    AUTO_BUFFER Buffer cause = {0};

    text_write_escaped(&cause, text);
    process_mask_secrets(p, cause.data, cause.size);
    free(p->connect.cause);
    p->connect.cause = buffer_take(&cause);
}

void connect_channel_read(Process *p) {
    char storage[CONNECT_TEXT_MAX];
    ConnectMessage m;

    while (p->connect.watch.fd >= 0 &&
           connect_message_receive(p->connect.watch.fd, &m, storage) > 0) {
        p->connect.wants_oauth |= m.wants_oauth;
        if (m.event == CONNECT_CANNOT_START)
            note_cause(p, m.text);
        else if (p->ops->connect_event)
            p->ops->connect_event(p->owner, &m);
    }
}

void connect_channel_read_before(Process *p, const Envelope *line) {
    if (p->connect.watch.fd >= 0 && envelope_count(line) > 0 &&
        message_has(&line->first, FIELD_ERROR))
        connect_channel_read(p);
}

/* Drains stdout first, to keep it in order with the messages on this channel. */
static void on_readable(Task *task) {
    Process *p = CONTAINER_OF(task, Process, connect.watch.task);

    p->connect.watch.ready = 0;
    channel_drain(&p->output);
    connect_channel_read(p);
}

void connect_channel_init(Process *p) {
    watch_init(&p->connect.watch, on_readable);
}

int connect_channel_open(Process *p, int *theirs) {
    int ends[2];

    if (!process_server(p)->config.origin)
        return 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -errno;
    *theirs = ends[1];
    return watch_open(&p->connect.watch, ends[0], EPOLLIN);
}

void connect_channel_close(Process *p) {
    watch_close(&p->connect.watch);
    free(TAKE_PTR(p->connect.cause));
}

void process_send_token(Process *p, const char *token) {
    AUTO_BUFFER Buffer assignment = {0};

    /* A queued process gets the token at its start. A lost one is asked for at the next refusal. */
    buffer_printf(&assignment, CONNECT_TOKEN "=%s", token ?: "");
    if (token && secrets_add_token(&p->mask, token) < 0)
        token = NULL;
    if (p->state == PROCESS_QUEUED && !assignment.failed)
        strv_env_put(&p->tenant.env, assignment.data);
    else if (p->connect.watch.fd >= 0)
        connect_message_send(p->connect.watch.fd, &(ConnectMessage){.event = CONNECT_NEW_TOKEN,
                                                                    .text = slice_of(token)});
}

bool process_wants_oauth(const Process *p) {
    return p->connect.wants_oauth;
}
