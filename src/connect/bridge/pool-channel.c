#include "connect/bridge/pool-channel.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "lib/base/log.h"
#include "lib/base/loop.h"

static struct {
    bool is_open;
    Watch watch;
    void (*take)(void *owner, Slice token); /* NULL unless the channel is watched */
    void *owner;
} channel;

void pool_channel_open(void) {
    channel.is_open = fcntl(CONNECT_CHANNEL_FD, F_SETFD, FD_CLOEXEC) == 0;
}

void pool_channel_send(const ConnectMessage *m) {
    if (channel.is_open)
        connect_message_send(CONNECT_CHANNEL_FD, m);
}

void pool_channel_fail(const char *format, ...) {
    char cause[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    log_error("%s", cause);
    pool_channel_send(&(ConnectMessage){.event = CONNECT_CANNOT_START, .text = slice_of(cause)});
}

void pool_channel_read(void) {
    char storage[CONNECT_TEXT_MAX];
    ConnectMessage m;

    while (channel.take && connect_message_receive(CONNECT_CHANNEL_FD, &m, storage) > 0)
        if (m.event == CONNECT_NEW_TOKEN)
            channel.take(channel.owner, m.text);
}

static void on_readable(Task *task) {
    channel.watch.ready = 0;
    pool_channel_read();
}

int pool_channel_watch(void (*take)(void *owner, Slice token), void *owner) {
    channel.take = take;
    channel.owner = owner;
    watch_init(&channel.watch, on_readable);
    return watch_open(&channel.watch, CONNECT_CHANNEL_FD, EPOLLIN);
}

void pool_channel_unwatch(void) {
    if (TAKE_PTR(channel.take))
        watch_release(&channel.watch);
}
