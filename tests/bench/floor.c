/* The floor: answers the benchmark's calls at once, on the FastCGI socket that is its standard
 * input. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "lib/http/fcgi.h"

typedef struct Peer {
    int fd;
    FcgiDecoder decoder;
    Buffer body;
} Peer;

static void answer(Peer *peer, uint16_t request_id) {
    static Buffer json, response;
    const char *key = strstr(buffer_string(&peer->body), "\"id\":");
    long id = key ? strtol(key + strlen("\"id\":"), NULL, 10) : 0;
    struct iovec iov[4];
    Queue out = {0};

    buffer_printf(&json,
                  "{\"jsonrpc\":\"2.0\",\"id\":%ld,\"result\":{\"content\":[{\"type\":\"text\","
                  "\"text\":\"call-%ld\"}]}}",
                  id, id);
    buffer_printf(&response, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                  json.size, json.data);
    fcgi_write_stdout(&out, request_id, buffer_slice(&response));
    fcgi_write_end_request(&out, request_id, FCGI_REQUEST_COMPLETE);
    if (writev(peer->fd, iov, (int)queue_fill_iovec(&out, iov, ELEMENTSOF(iov))) < 0)
        shutdown(peer->fd, SHUT_RDWR);
    queue_clear(&out);
    buffer_reset(&json);
    buffer_reset(&response);
    buffer_reset(&peer->body);
}

static void serve(Peer *peer) {
    char bytes[16 * KIB];
    ssize_t size = read(peer->fd, bytes, sizeof bytes);
    Slice input = {bytes, MAX(size, 0)};

    for (FcgiPiece piece; fcgi_decode(&peer->decoder, &input, &piece) > 0;)
        if (piece.type == FCGI_STDIN && piece.content.size > 0)
            buffer_append(&peer->body, piece.content);
        else if (piece.type == FCGI_STDIN)
            answer(peer, piece.request_id);
    if (size > 0)
        return;
    close(peer->fd);
    buffer_clear(&peer->body);
    free(peer);
}

static bool watch(int set, int fd, Peer *peer) {
    return epoll_ctl(set, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN, .data.ptr = peer}) == 0;
}

static bool take_connection(int set) {
    Peer *peer = calloc(1, sizeof *peer);

    return peer && (peer->fd = accept(STDIN_FILENO, NULL, NULL)) >= 0 && watch(set, peer->fd, peer);
}

int main(void) {
    int set = epoll_create1(0);
    struct epoll_event events[256];

    signal(SIGPIPE, SIG_IGN);
    for (bool ok = watch(set, STDIN_FILENO, NULL); ok;)
        for (int n = epoll_wait(set, events, ELEMENTSOF(events), -1); n-- > 0;)
            if (events[n].data.ptr)
                serve(events[n].data.ptr);
            else
                ok &= take_connection(set);
    return EXIT_FAILURE;
}
