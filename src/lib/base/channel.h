/*
 * A non-blocking stream socket or pipe on the loop.
 *
 * Callbacks come from the loop, never from inside a channel function (channel_drain() aside), so
 * writing to one channel cannot free anything under the writer. An owner may close or free its
 * channel from any callback.
 */
#pragma once

#include "lib/base/loop.h"
#include "lib/base/queue.h"

typedef struct Channel Channel;

typedef struct ChannelOps {
    /* The bytes are valid during the call only. NULL for a channel that is only written. */
    void (*received)(Channel *c, Slice bytes);
    /* All output is with the kernel. Optional. */
    void (*flushed)(Channel *c);
    /* The descriptor is closed already. `error` is 0 at the end of the input. */
    void (*closed)(Channel *c, int error);
    /*
     * For a socket whose peer waits for EPOLLOUT all the time, as nginx does. Taking a request out
     * of the socket would wake that peer for nothing, so a short one is only looked at, and is
     * taken out just before the answer wakes the peer anyway. It rules out channel_drain().
     */
    bool peeks;

    /* Optional, for a socket: it owns a descriptor that has come with the bytes that follow. */
    void (*received_descriptor)(Channel *c, int fd);
} ChannelOps;

struct Channel {
    Watch watch;
    Task flush;
    Queue output; /* may be filled before the channel is opened */
    const ChannelOps *ops;
    int error;
    uint16_t peeked; /* bytes that have been received, but are still in the socket */
    bool has_read;   /* since it last wrote */
    bool has_more;   /* its last read has filled the buffer */
    bool paused;
};

void channel_init(Channel *c, const ChannelOps *ops);

/* Takes the descriptor, which must be non-blocking, also on failure. */
int channel_open(Channel *c, int fd);

/* To be called after appending to `output`. */
void channel_flush(Channel *c);

void channel_pause(Channel *c, bool paused);

/* Delivers what the kernel holds now, paused or not. Not for owners that free it in `received`. */
void channel_drain(Channel *c);

/* Writes what the kernel takes at once, drops the rest, and calls no callback. */
void channel_close(Channel *c);

static inline bool channel_is_open(const Channel *c) {
    return c->watch.fd >= 0;
}
