/* HTTP requests from nginx, over FastCGI connections that each carry one at a time. */
#pragma once

#include "front/http/request.h"
#include "lib/contract/link.h"

typedef struct HttpServer HttpServer;

/* The first three may answer the request, and so free it. */
typedef struct HttpServerOps {
    /* Before any of the body is kept. An error closes the connection. */
    int (*head)(void *owner, HttpRequest *r);
    /*
     * These three get what http_request_set_userdata() has set. The first comes before the body
     * grows to that size. It may answer other requests too, and returns false if this one is freed.
     */
    bool (*make_room)(void *userdata, size_t size);
    void (*complete)(void *userdata);
    void (*freed)(void *userdata);
    void (*connection_closed)(void *owner);

    /* Answers in the place of a refusal, for a person in a browser, and so frees the request. */
    void (*explain)(void *owner, HttpRequest *r, HttpStatus status, const char *message);
} HttpServerOps;

int http_server_new(const SharedSettings *shared, const HttpServerOps *ops, void *owner,
                    HttpServer **server);
void http_server_free(HttpServer **server);

/* With `as_event`, a keepalive is an event instead of a comment. An interval of 0 means none. */
void http_server_set_keepalive(HttpServer *server, usec_t interval, bool as_event);

/* Takes the descriptor. */
void http_server_accept(HttpServer *server, int fd);

/* Has nginx close each connection, as soon as it carries no request. */
void http_server_stop(HttpServer *server);

bool http_server_has_connections(const HttpServer *server);
uint64_t http_server_count_requests(const HttpServer *server);

/* `visit` may free the request that it is given. */
void http_server_visit(HttpServer *server, void (*visit)(HttpRequest *r));
