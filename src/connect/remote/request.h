/*
 * One HTTP request to a remote server, and the messages in its response. It is sent again only
 * after a redirection or a call for a login, each of which says that it has not been acted on.
 *
 * Callbacks come from the loop. From one, the owner may stop the request or start it anew, but
 * must put off freeing it.
 */
#pragma once

#include "base/loop.h"
#include "connect/remote/server.h"
#include "protocol/http/sse-reader.h"
#include "web/transfer.h"

typedef struct Request Request;

typedef struct RequestEnd {
    long status;          /* 0 if there has been no response */
    const char *problem;  /* NULL if it was a whole one of success. It names the server */
    const Message *error; /* the JSON-RPC error in the body of a refusal, or NULL */
    bool is_too_large;
} RequestEnd;

typedef struct RequestOps {
    /* The status is one of success, and the headers can be asked for. */
    void (*accepted)(Request *r);

    /* The whole body, or an event, whose type is in `sse`. The text is in `sse.data`. */
    void (*message)(Request *r, LineKind kind);

    /* It has stopped. */
    void (*ended)(Request *r, const RequestEnd *end);
} RequestOps;

typedef struct RequestPlan {
    const char *method, *url;
    char *const *headers;
    Slice body;       /* borrowed until it has stopped */
    usec_t patience;  /* 0 to wait for ever */
    bool may_repeat;  /* it does no harm to be received twice */
    bool is_awaited;  /* by the client, so a person may be asked to sign in for it */
    bool carries_all; /* a message that is too large is not the end of it */
} RequestPlan;

struct Request {
    RemoteServer *server;
    const RequestOps *ops;
    SseReader sse;
    bool is_stream;

    /* The rest is its own. */
    RequestPlan plan;
    char *url, **headers;
    Transfer transfer;
    Task deferred;
    LoginWaiter waiter;
    unsigned generation; /* of the token that it has shown */
    unsigned n_redirections, n_renewals, n_step_ups, n_nonces;
    bool has_refreshed, has_new_token, is_early_renewal;
};

void request_init(Request *r, RemoteServer *server, const RequestOps *ops);

/* A failure is told from the loop. What `sse` knows about resuming stays. */
void request_start(Request *r, const RequestPlan *plan);

void request_stop(Request *r);
void request_clear(Request *r);

bool request_is_running(const Request *r);

static inline const char *request_header(const Request *r, const char *name) {
    return easy_header(&r->transfer.easy, name);
}
