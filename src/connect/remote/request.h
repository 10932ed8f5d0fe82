/*
 * One HTTP request to a remote server, and the messages in its response. It is sent again only
 * after a redirection or a call for a login, each of which says that it has not been acted on.
 *
 * Callbacks come from the loop. From one, the owner may stop the request or start it anew, but
 * must put off freeing it.
 */
#pragma once

#include "connect/remote/server.h"
#include "lib/base/loop.h"
#include "lib/http-client/transfer.h"
#include "lib/http/sse-reader.h"

typedef struct RemoteRequest RemoteRequest;

typedef struct RemoteRequestEnd {
    long status;          /* 0 if there has been no response */
    const char *problem;  /* NULL if it was a whole one of success. It names the server */
    const Message *error; /* the JSON-RPC error in the body of a refusal, or NULL */
    bool is_too_large;
} RemoteRequestEnd;

typedef struct RemoteRequestOps {
    /* The status is one of success, and the headers can be asked for. */
    void (*accepted)(RemoteRequest *r);

    /* The whole body, or an event, whose type is in `sse`. The text is in `sse.data`. */
    void (*message)(RemoteRequest *r, LineKind kind);

    /* It has stopped. */
    void (*ended)(RemoteRequest *r, const RemoteRequestEnd *end);
} RemoteRequestOps;

typedef struct RemoteRequestSpec {
    const char *method, *url;
    char *const *headers;
    Slice body;       /* borrowed until it has stopped */
    usec_t timeout;   /* 0 to wait for ever */
    bool may_repeat;  /* it does no harm to be received twice */
    bool is_awaited;  /* by the client, so a person may be asked to sign in for it */
    bool carries_all; /* a message that is too large is not the end of it */
} RemoteRequestSpec;

struct RemoteRequest {
    RemoteServer *server;
    const RemoteRequestOps *ops;
    SseReader sse;
    bool is_stream;

    /* The rest is its own. */
    RemoteRequestSpec spec;
    char *url, **headers;
    Transfer transfer;
    Task deferred;
    LoginWaiter waiter;
    unsigned generation; /* of the token that it has shown */
    unsigned n_redirections, n_renewals, n_step_ups, n_nonces;
    bool has_refreshed, has_new_token, is_early_renewal;
};

void remote_request_init(RemoteRequest *r, RemoteServer *server, const RemoteRequestOps *ops);

/* A failure is told from the loop. What `sse` knows about resuming stays. */
void remote_request_start(RemoteRequest *r, const RemoteRequestSpec *spec);

void remote_request_stop(RemoteRequest *r);
void remote_request_clear(RemoteRequest *r);

bool remote_request_is_running(const RemoteRequest *r);

static inline const char *remote_request_header(const RemoteRequest *r, const char *name) {
    return easy_header(&r->transfer.easy, name);
}
