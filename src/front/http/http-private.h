#pragma once

#include "base/channel.h"
#include "base/timer.h"
#include "front/http/http-server.h"
#include "front/http/response.h"
#include "protocol/http/fcgi.h"
#include "protocol/http/sse.h"

struct HttpServer {
    const Terms *terms;
    const HttpServerOps *ops;
    void *owner;
    List connections;
    uint64_t n_requests;
    TimerQueue slow_calls, keepalives, early_replies;
    bool keepalive_is_event, stopping;
};

typedef struct Connection {
    HttpServer *server;
    List node;
    Channel channel;
    FcgiDecoder decoder;
    Request *request;
    uint16_t request_id;
    uint8_t begin_size;
    FCGI_BeginRequestBody begin;
    Buffer early_reply; /* to a request that is gone, but whose body is still arriving */
    Timer early_reply_timer;
    bool closing;    /* once it has no request and no output */
    bool is_surplus; /* it has one of the last descriptors, and is served only to be told so */
} Connection;

typedef struct Response {
    ResponseHead head;
    ResponseForm form;
    bool in_message, has_messages;
    Buffer held; /* replies to a batch, a line each, while the form is undecided */
    bool has_ids;
    SseEncoder encoder;
    Timer silence;
    const ResponseSourceOps *source_ops;
    void *source;
} Response;

typedef enum RequestStage { STAGE_PARAMS, STAGE_BODY, STAGE_COMPLETE } RequestStage;

struct Request {
    Connection *connection;
    RequestStage stage;
    Buffer params;
    Head head;
    Envelope *body;
    bool is_stateless, is_paused;
    void *userdata;
    Response response;
};

/* response.c */

void response_init(Response *response);
void response_clear(Response *response);
void response_on_silence(Timer *timer);
void response_release_scratch(void);

/* request.c */

Request *request_new(Connection *c);
void request_free(Request *r);

/* Empty content ends the stream. An error is the connection's; the request may be gone anyway. */
int request_take_params(Request *r, Slice content);
int request_take_body(Request *r, Slice content);

/* connection.c */

void connection_free(Connection *c);
void connection_end_request(Connection *c);
void connection_on_early_reply_due(Timer *timer);
