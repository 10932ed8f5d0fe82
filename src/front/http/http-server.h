/* Receives HTTP requests from nginx over FastCGI, one request at a time per connection. */
#pragma once

#include "front/http/request.h"
#include "lib/contract/link.h"

typedef struct HttpServer HttpServer;

/* `head`, `make_room` and `complete` may answer the request, which frees it. */
typedef struct HttpServerOps {
    /* Called before any of the body is buffered. An error closes the connection. */
    int (*head)(void *owner, HttpRequest *r);
    /*
     * These three get the pointer set by http_request_set_userdata(). `make_room` is called before
     * the body grows to `size`. It may answer other requests too, and returns false if this request
     * has been freed.
     */
    bool (*make_room)(void *userdata, size_t size);
    void (*complete)(void *userdata);
    void (*freed)(void *userdata);
    void (*connection_closed)(void *owner);

    /* Answers a browser with a page instead of a JSON error, and frees the request. */
    void (*explain)(void *owner, HttpRequest *r, HttpStatus status, const char *message);
} HttpServerOps;

int http_server_new(const SharedSettings *shared, const HttpServerOps *ops, void *owner,
                    HttpServer **server);
void http_server_free(HttpServer **server);

/* With `as_event`, a keepalive is an event instead of a comment. An interval of 0 means none. */
void http_server_set_keepalive(HttpServer *server, usec_t interval, bool as_event);

/* Takes ownership of `fd`. */
void http_server_accept(HttpServer *server, int fd);

/* Makes nginx close each connection as soon as it is idle. */
void http_server_stop(HttpServer *server);

bool http_server_has_connections(const HttpServer *server);
uint64_t http_server_count_requests(const HttpServer *server);

/* `visit` may free the request that it is given. */
void http_server_visit(HttpServer *server, void (*visit)(HttpRequest *r));
