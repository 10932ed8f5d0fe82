/* A FastCGI connection from nginx, which carries one request at a time. */
#pragma once

#include "base/channel.h"
#include "front/front.h"
#include "protocol/http/fcgi.h"

typedef struct Request Request;

typedef struct Connection {
    Front *front;
    List node;
    Channel channel;
    FcgiDecoder decoder;
    Request *request;
    uint16_t request_id;
    uint8_t begin_size;
    FCGI_BeginRequestBody begin;
    bool closing;    /* once it has no request and no output */
    bool is_surplus; /* it has one of the last descriptors, only to be told so */
} Connection;

void connection_accept(int fd, Front *front);
void connection_free(Connection *c);

/*
 * For a front that stops. If we closed an idle connection, nginx could be putting a request on it
 * just then. So we send a record that means nothing: at that, nginx closes a connection that is
 * idle, and reads on if it is not.
 */
void connection_take_leave(Connection *c);

/* Never closes it before the caller has returned. */
void connection_close_when_idle(Connection *c);
