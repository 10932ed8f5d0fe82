/* The connections from fronts: turns their frames into exchanges, and has each served when
 * complete. */
#pragma once

#include "lib/link/exchange.h"
#include "lib/mcp/envelope.h"

typedef struct FrontLinkOps {
    /* `body` is a finished envelope for a POST, and NULL otherwise. */
    void (*serve)(void *owner, Exchange *x, const LinkOpen *open, const Envelope *body);
    /* See contract/link.h. With nothing written, the front waits for
     * front_links_send_hello(). */
    void (*write_catalog)(void *owner, Buffer *out);
    /* Something has been read or written, or a link has closed. */
    void (*progressed)(void *owner);

    /* Optional: the payload of a front's LINK_HELLO, whose terms are in effect by then. */
    int (*hello_received)(void *owner, Slice hello);
} FrontLinkOps;

typedef struct FrontLinks {
    List all;
    SharedSettings *shared; /* gets those of the front that has greeted last */
    const FrontLinkOps *ops;
    void *owner;
} FrontLinks;

void front_links_init(FrontLinks *links, SharedSettings *shared, const FrontLinkOps *ops,
                      void *owner);
void front_links_close(FrontLinks *links);

/* Takes the descriptor. */
void front_links_accept(FrontLinks *links, int fd);

/* Tells every front which servers there are. */
void front_links_send_hello(FrontLinks *links);

/* See LINK_CHANGED. `user` may be absent. */
void front_links_tell_of_change(FrontLinks *links, const char *server, unsigned lists, Slice user);

bool front_links_have_output(const FrontLinks *links);
