/* The internals of the HTTP server, its connections, requests and responses. */
#pragma once

#include "front/http/http-server.h"
#include "front/http/response.h"
#include "lib/base/channel.h"
#include "lib/base/timer.h"
#include "lib/http/fcgi.h"
#include "lib/http/sse.h"

struct HttpServer {
    const SharedSettings *shared;
    const HttpServerOps *ops;
    void *owner;
    List connections;
    uint64_t n_requests;
    TimerQueue slow_calls, keepalives, early_replies;
    bool keepalive_is_event, stopping;
};

typedef struct FcgiConnection {
    HttpServer *server;
    List node;
    Channel channel;
    FcgiDecoder decoder;
    HttpRequest *request;
    uint16_t request_id;
    uint8_t begin_size;
    FCGI_BeginRequestBody begin;
    Buffer early_reply; /* response held back until the request's body has arrived */
    Timer early_reply_timer;
    bool closing;       /* close once there is no request and no output */
    bool uses_spare_fd; /* uses a spare descriptor, so its request is only refused */
} FcgiConnection;

typedef struct HttpResponse {
    ResponseHead head;
    ResponseForm form;
    bool in_message, has_messages;
    Buffer held; /* replies to a batch, one per line, while the form is undecided */
    bool has_ids;
    SseEncoder encoder;
    Timer silence;
    const ResponseSourceOps *source_ops;
    void *source;
} HttpResponse;

typedef enum RequestStage { STAGE_PARAMS, STAGE_BODY, STAGE_COMPLETE } RequestStage;

struct HttpRequest {
    FcgiConnection *connection;
    RequestStage stage;
    Buffer params;
    RequestHead head;
    Envelope *body;
    bool is_stateless, is_paused;
    void *userdata;
    HttpResponse response;
};

/* response.c */

void http_response_init(HttpResponse *response);
void http_response_clear(HttpResponse *response);
void http_response_on_silence(Timer *timer);
void http_response_release_scratch(void);

/* request.c */

HttpRequest *http_request_new(FcgiConnection *c);
void http_request_free(HttpRequest *r);

/*
 * Empty content ends the FastCGI stream. An error is fatal to the connection. The request may have
 * been freed even on success.
 */
int http_request_take_params(HttpRequest *r, Slice content);
int http_request_take_body(HttpRequest *r, Slice content);

/* connection.c */

void fcgi_connection_free(FcgiConnection *c);
void fcgi_connection_end_request(FcgiConnection *c);
void fcgi_connection_on_early_reply_due(Timer *timer);
