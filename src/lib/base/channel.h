/*
 * A non-blocking stream socket or pipe on the event loop.
 *
 * Callbacks run from the loop, never from inside a channel function (except channel_drain()), so
 * writing to a channel cannot free anything that the writer is using. An owner may close or free
 * its channel from any callback.
 */
#pragma once

#include "lib/base/loop.h"
#include "lib/base/queue.h"

typedef struct Channel Channel;

typedef struct ChannelOps {
    /* The bytes are valid only during the call. NULL for a write-only channel. */
    void (*received)(Channel *c, Slice bytes);
    /* All queued output has been written to the kernel. Optional. */
    void (*flushed)(Channel *c);
    /* The descriptor is already closed. `error` is 0 on EOF. */
    void (*closed)(Channel *c, int error);
    /*
     * For a socket whose peer always polls for EPOLLOUT, as nginx does. Reading a request would
     * wake that peer needlessly, so a short request is read with MSG_PEEK, and consumed just before
     * the response wakes the peer anyway. Cannot be combined with channel_drain().
     */
    bool peeks;

    /* Optional, for sockets. Takes ownership of a descriptor passed with the next bytes. */
    void (*received_descriptor)(Channel *c, int fd);
} ChannelOps;

struct Channel {
    Watch watch;
    Task flush;
    Queue output; /* may be filled before the channel is opened */
    const ChannelOps *ops;
    int error;
    uint16_t peeked; /* bytes delivered with MSG_PEEK that are still in the socket */
    bool has_read;   /* since the last write */
    bool has_more;   /* the last read filled the buffer */
    bool paused;
};

void channel_init(Channel *c, const ChannelOps *ops);

/* Takes ownership of the descriptor, which must be non-blocking, even on failure. */
int channel_open(Channel *c, int fd);

/* Call after appending to `output`. */
void channel_flush(Channel *c);

void channel_pause(Channel *c, bool paused);

/*
 * Delivers the input that the kernel holds now, even if the channel is paused. The `received`
 * callback must not free the channel meanwhile.
 */
void channel_drain(Channel *c);

/* Writes as much as the kernel accepts without blocking, and drops the rest. Runs no callback. */
void channel_close(Channel *c);

static inline bool channel_is_open(const Channel *c) {
    return c->watch.fd >= 0;
}
