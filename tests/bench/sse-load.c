/*
 * Usage: bench-sse-load SECONDS TOOL (STREAM-FD POST-FD PATH)...
 *
 * What wrk cannot do: calls the echo tool on sessions of HTTP+SSE, one call at a time on each, and
 * checks every answer. It prints the calls a second, and leaves no call open.
 */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"

#define SESSIONS_MAX 64

typedef struct Session {
    const char *path;
    unsigned n_calls;
    unsigned n_awaited; /* of the POST's status and the answer */
} Session;

static void call(Session *s, int fd, const char *tool) {
    char body[256], request[1024];

    s->n_calls++;
    s->n_awaited = 2;

    int length = snprintf(
        body, sizeof body,
        "{\"jsonrpc\":\"2.0\",\"id\":%u,\"method\":\"tools/call\",\"params\":{\"name\":\"%s\","
        "\"arguments\":{\"message\":\"call-%u\"}}}",
        s->n_calls, tool, s->n_calls);
    int size = snprintf(request, sizeof request,
                        "POST %s HTTP/1.1\r\nHost: localhost\r\n%s"
                        "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
                        s->path, getenv("HEADERS") ?: "", length, body);
    if (write(fd, request, size) != size)
        err(EXIT_FAILURE, "cannot post");
}

/* Either is small enough to begin at the start of one read. */
static void take(Session *s, int fd, bool is_stream) {
    char data[4096], expected[32] = "HTTP/1.1 202";
    ssize_t size = read(fd, data, sizeof data - 1);

    if (size <= 0)
        errx(EXIT_FAILURE, "a connection has ended");
    data[size] = '\0';
    if (!strstr(data, is_stream ? "\"jsonrpc\"" : "HTTP/1.1"))
        return;
    if (is_stream)
        snprintf(expected, sizeof expected, "call-%u\"", s->n_calls);
    if (!strstr(data, expected) && strstr(data, "\"notifications/"))
        return;
    if (!strstr(data, expected))
        errx(EXIT_FAILURE, "a wrong answer: %s", data);
    s->n_awaited--;
}

int main(int argc, char **argv) {
    static Session sessions[SESSIONS_MAX];
    static struct pollfd fds[2 * SESSIONS_MAX];
    size_t count = argc < 6 ? 0 : MIN((size_t)argc / 3 - 1, SESSIONS_MAX), answered = 0;
    usec_t began = clock_now();

    if (count == 0)
        errx(EXIT_FAILURE, "there is no session");
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < 2; j++)
            fds[2 * i + j] =
                (struct pollfd){(int)strtol(argv[3 + 3 * i + j], NULL, 10), .events = POLLIN};
        sessions[i].path = argv[5 + 3 * i];
        call(&sessions[i], fds[2 * i + 1].fd, argv[2]);
    }

    usec_t end = began + strtoul(argv[1], NULL, 10) * SECOND;
    for (size_t n_busy = count; n_busy > 0;) {
        if (poll(fds, 2 * count, 10000) <= 0)
            errx(EXIT_FAILURE, "there is no answer");
        for (size_t i = 0; i < 2 * count; i++) {
            Session *s = &sessions[i / 2];

            if (!fds[i].revents || s->n_awaited == 0)
                continue;
            take(s, fds[i].fd, i % 2 == 0);
            if (s->n_awaited > 0)
                continue;
            answered++;
            if (clock_now() < end)
                call(s, fds[i | 1].fd, argv[2]);
            else
                n_busy--;
        }
    }
    printf("%f\n", (double)answered * SECOND / (double)(clock_now() - began));
    return EXIT_SUCCESS;
}
