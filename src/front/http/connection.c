/* Reads the FastCGI records of one connection. */
#include <errno.h>
#include <sys/resource.h>

#include "front/http/http-private.h"
#include "lib/base/log.h"

/* Reserved for the links, the control socket, and refusing requests. */
#define SPARE_DESCRIPTORS 32

static bool has_early_reply(const FcgiConnection *c) {
    return timer_running(&c->early_reply_timer);
}

void fcgi_connection_free(FcgiConnection *c) {
    http_request_free(c->request);
    timer_stop(&c->early_reply_timer);
    buffer_clear(&c->early_reply);
    list_remove(&c->node);
    channel_close(&c->channel);
    free(c);
}

static void connection_on_closed(Channel *channel, int error) {
    FcgiConnection *c = CONTAINER_OF(channel, FcgiConnection, channel);
    const HttpServer *server = c->server;

    if (error < 0 && error != -EPIPE && error != -ECONNRESET)
        log_limited("a FastCGI connection is closed: %s", strerror(-error));
    fcgi_connection_free(c);
    server->ops->connection_closed(server->owner);
}

static void connection_on_flushed(Channel *channel) {
    FcgiConnection *c = CONTAINER_OF(channel, FcgiConnection, channel);

    if (c->request && c->request->response.source)
        c->request->response.source_ops->drained(c->request->response.source);
    else if (!c->request && c->closing && !has_early_reply(c))
        connection_on_closed(channel, 0);
}

void fcgi_connection_end_request(FcgiConnection *c) {
    /* Must be in the same write as the end of the body, or nginx will not reuse the connection. */
    fcgi_write_end_request(&c->channel.output, c->request_id, FCGI_REQUEST_COMPLETE);
    /* A second END_REQUEST keeps nginx from reusing a connection that we are about to close. */
    if (c->server->stopping || c->uses_spare_fd) {
        fcgi_write_end_request(&c->channel.output, c->request_id, FCGI_REQUEST_COMPLETE);
        c->closing = true;
    }
    channel_flush(&c->channel);
}

static void connection_send_early_reply(FcgiConnection *c) {
    timer_stop(&c->early_reply_timer);
    c->channel.output.failed |= c->early_reply.failed;
    fcgi_write_stdout(&c->channel.output, c->request_id, buffer_slice(&c->early_reply));
    buffer_clear(&c->early_reply);
    fcgi_connection_end_request(c);
}

void fcgi_connection_on_early_reply_due(Timer *timer) {
    connection_send_early_reply(CONTAINER_OF(timer, FcgiConnection, early_reply_timer));
}

static int connection_refuse(FcgiConnection *c, uint16_t request_id, uint8_t status) {
    fcgi_write_end_request(&c->channel.output, request_id, status);
    channel_flush(&c->channel);
    return 0;
}

static int connection_on_begin(FcgiConnection *c, const FcgiPiece *piece) {
    Slice part = slice_head(piece->content, sizeof c->begin - c->begin_size);

    slice_copy_to((char *)&c->begin + c->begin_size, part);
    c->begin_size += part.size;
    if (!piece->ends_record)
        return 0;
    if (c->begin_size < sizeof c->begin)
        return -EBADMSG;

    c->begin_size = 0;
    if (has_early_reply(c))
        connection_send_early_reply(c);
    if (c->request)
        return connection_refuse(c, piece->request_id, FCGI_CANT_MPX_CONN);
    if (!(c->begin.flags & FCGI_KEEP_CONN))
        c->closing = true;
    if ((c->begin.roleB1 << 8 | c->begin.roleB0) != FCGI_RESPONDER)
        return connection_refuse(c, piece->request_id, FCGI_UNKNOWN_ROLE);

    c->request_id = piece->request_id;
    return (c->request = http_request_new(c)) ? 0 : -ENOMEM;
}

/* We report no values: the specification lets us omit the variables that we do not know. */
static void connection_on_management(FcgiConnection *c, const FcgiPiece *piece) {
    FCGI_UnknownTypeBody unknown = {.type = piece->type};

    if (piece->type == FCGI_GET_VALUES)
        fcgi_write_record(&c->channel.output, FCGI_GET_VALUES_RESULT, 0, SLICE_NONE);
    else
        fcgi_write_record(&c->channel.output, FCGI_UNKNOWN_TYPE, 0,
                          (Slice){(char *)&unknown, sizeof unknown});
    channel_flush(&c->channel);
}

static int connection_on_piece(FcgiConnection *c, const FcgiPiece *piece) {
    if (piece->request_id == FCGI_NULL_REQUEST_ID) {
        if (piece->ends_record)
            connection_on_management(c, piece);
        return 0;
    }
    if (piece->type == FCGI_BEGIN_REQUEST)
        return connection_on_begin(c, piece);

    if (piece->request_id != c->request_id)
        return 0;
    /* The body of a request that was refused on its headers. */
    if (!c->request) {
        if (piece->content.size == 0 && has_early_reply(c))
            connection_send_early_reply(c);
        return 0;
    }

    switch (piece->type) {
    case FCGI_PARAMS:
        return http_request_take_params(c->request, piece->content);
    case FCGI_STDIN:
        return http_request_take_body(c->request, piece->content);
    case FCGI_ABORT_REQUEST:
        fcgi_connection_end_request(c);
        http_request_free(c->request);
        return 0;
    default:
        return 0;
    }
}

static void connection_on_received(Channel *channel, Slice bytes) {
    FcgiConnection *c = CONTAINER_OF(channel, FcgiConnection, channel);
    FcgiPiece piece;
    int r;

    while ((r = fcgi_decode(&c->decoder, &bytes, &piece)) > 0 &&
           (r = connection_on_piece(c, &piece)) >= 0)
        continue;
    if (r < 0)
        connection_on_closed(channel, r);
}

static const ChannelOps ops = {.received = connection_on_received,
                               .flushed = connection_on_flushed,
                               .closed = connection_on_closed,
                               .peeks = true};

/* The kernel allocates the lowest free descriptor, so a high one means that few are left. */
static bool is_spare_descriptor(int fd) {
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)fd + SPARE_DESCRIPTORS >= limit.rlim_cur;
}

void http_server_accept(HttpServer *server, int fd) {
    FcgiConnection *c = calloc(1, sizeof *c);

    if (!c) {
        close(fd);
        log_limited("cannot accept a connection: out of memory");
        return;
    }

    c->server = server;
    c->uses_spare_fd = is_spare_descriptor(fd);
    list_init(&c->node);
    timer_init(&c->early_reply_timer);
    list_append(&server->connections, &c->node);
    channel_init(&c->channel, &ops);

    int r = channel_open(&c->channel, fd);
    if (r < 0)
        connection_on_closed(&c->channel, r);
}
