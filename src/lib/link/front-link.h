/*
 * The serving end of the link: turns the frames from fronts and hubs into exchanges, and serves
 * each once its body is complete.
 */
#pragma once

#include "lib/link/exchange.h"
#include "lib/mcp/envelope.h"

/* A call that a restart waits for. */
typedef struct CallInFlight {
    List node;
    usec_t began;
} CallInFlight;

typedef struct FrontLinkOps {
    /* `body` is a finished envelope for a POST, and NULL otherwise. */
    void (*serve)(void *owner, Exchange *x, const LinkOpen *open, const Envelope *body);
    /*
     * Writes the payload of our LINK_HELLO (see contract/link.h). Or writes nothing, and returns
     * how long the front is to wait for front_links_send_hello().
     */
    usec_t (*write_catalog)(void *owner, Buffer *out);
    /* Called after a read or a write, or when a link has closed. */
    void (*progressed)(void *owner);

    /* Optional: gets the payload of a front's LINK_HELLO, after its shared settings are applied. */
    int (*hello_received)(void *owner, Slice hello);
} FrontLinkOps;

typedef struct FrontLinks {
    List all;
    SharedSettings *shared; /* overwritten by each front's LINK_HELLO */
    const FrontLinkOps *ops;
    void *owner;
    List calls;        /* of CallInFlight, the oldest first */
    usec_t pause_time; /* 0 unless the fronts have been told to pause */
} FrontLinks;

void front_links_init(FrontLinks *links, SharedSettings *shared, const FrontLinkOps *ops,
                      void *owner);
void front_links_close(FrontLinks *links);

/* Takes ownership of `fd`. */
void front_links_accept(FrontLinks *links, int fd);

/* Tells every front which servers there are. */
void front_links_send_hello(FrontLinks *links);

/* See LINK_CHANGED. `user` may be absent. */
void front_links_notify_change(FrontLinks *links, const char *server, unsigned lists, Slice user);

bool front_links_have_output(const FrontLinks *links);

/* Has new requests wait, for that long at most. */
void front_links_pause(FrontLinks *links, usec_t time);
void front_links_resume(FrontLinks *links);

/* Returns true if all fronts have paused, and no request is still arriving. */
bool front_links_are_quiet(const FrontLinks *links);

/* Returns true if a reply waits for its client to read on. */
bool front_links_have_slow_reader(const FrontLinks *links);
