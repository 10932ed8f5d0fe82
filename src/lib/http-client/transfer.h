/*
 * HTTP requests on the event loop, any number at once, over connections that are kept.
 *
 * Callbacks come from the loop, never from inside libcurl or a function here. From one, the owner
 * may stop any transfer and start it again, but not free this one.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/http-client/easy.h"

typedef struct Transfer Transfer;

typedef struct TransferOps {
    /* From now on its status and headers can be asked for. */
    void (*head)(Transfer *t);
    void (*data)(Transfer *t, Slice bytes);
    /* `problem` is NULL if the response is whole. The owner must stop the transfer. */
    void (*end)(Transfer *t, const char *problem);
} TransferOps;

/* A zeroed one is stopped. */
struct Transfer {
    CurlEasy easy;
    const TransferOps *ops;
    List ready; /* while it has something to deliver */
    Buffer inbox;
    CURLcode code;
    unsigned serial; /* counts its stops */
    bool may_repeat, was_sent, has_head, has_told_head, is_done;
};

/* After loop_open(). */
int transfers_open(void);

/* After all transfers have been stopped. */
void transfers_close(void);

/* Meanwhile nothing is read or sent, so the kernel's buffers fill and the servers have to wait. */
void transfers_pause(bool paused);

/*
 * libcurl sends a request again if a connection that it has kept dies with no answer. It does that
 * only with `may_repeat`.
 */
int transfer_start(Transfer *t, const TransferOps *ops, const HttpClientRequest *request,
                   bool may_repeat);
void transfer_stop(Transfer *t);

static inline bool transfer_is_running(const Transfer *t) {
    return t->easy.curl;
}
