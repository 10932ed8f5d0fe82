/*
 * Any number of concurrent HTTP requests on the event loop, over keep-alive connections.
 *
 * Callbacks run from the loop, never from inside libcurl or a function here. In a callback, the
 * owner may stop or restart any transfer, but must not free the one that the callback is for.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/http-client/easy.h"

typedef struct Transfer Transfer;

typedef struct TransferOps {
    /* The status and headers are available from now on. */
    void (*head)(Transfer *t);
    void (*data)(Transfer *t, Slice bytes);
    /* `problem` is NULL if the response is complete. The owner must stop the transfer. */
    void (*end)(Transfer *t, const char *problem);
} TransferOps;

/* A zeroed Transfer is stopped. */
struct Transfer {
    CurlEasy easy;
    const TransferOps *ops;
    List ready; /* linked while there is something to deliver */
    Buffer inbox;
    CURLcode code;
    unsigned serial; /* incremented by each transfer_stop() */
    bool may_repeat, was_sent, has_head, has_told_head, is_done;
};

/* Call after loop_open(). */
int transfers_open(void);

/* Call after all transfers have been stopped. */
void transfers_close(void);

/* While paused, nothing is read or sent, so the kernel's buffers fill and the servers must wait. */
void transfers_pause(bool paused);

/*
 * libcurl resends a request if a reused connection dies with no response. That is allowed only with
 * `may_repeat`.
 */
int transfer_start(Transfer *t, const TransferOps *ops, const HttpClientRequest *request,
                   bool may_repeat);
void transfer_stop(Transfer *t);

static inline bool transfer_is_running(const Transfer *t) {
    return t->easy.curl;
}
