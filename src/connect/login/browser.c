#include "connect/login/browser.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/digest.h"
#include "lib/base/path.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/http/form.h"

/* A browser opens spare connections on which it sends nothing. */
#define CONNECTIONS_MAX 16
#define HEAD_MAX (64 * KIB)

#define PAGE(status, title, text) \
    "HTTP/1.1 " status "\r\nContent-Type: text/html; charset=utf-8\r\nCache-Control: no-store\r\n" \
    "Referrer-Policy: no-referrer\r\nConnection: close\r\n\r\n" \
    "<!doctype html><html lang=en><meta name=viewport content=\"width=device-width\">" \
    "<meta name=color-scheme content=\"light dark\"><title>" title "</title>" \
    "<body style=\"font:1.1em system-ui;max-width:30em;margin:15vh auto;padding:1em\">" \
    "<h1>" title "</h1><p>" text "</p>"

/* `command` is split at spaces. The word "%s" is replaced with the URL. */
static bool run_browser(Slice command, const char *url) {
    AUTO_STRV char **argv = NULL;
    AUTO_FREE char *path = NULL;

    for (Slice word; command.size > 0;) {
        slice_split(&command, ' ', &word);
        if (word.size > 0)
            strv_push(&argv, slice_is(word, "%s") ? slice_of(url) : word);
    }
    return argv && (strv_contains(argv, url) || strv_push(&argv, slice_of(url)) == 0) &&
           path_find_command(argv[0], getenv("PATH"), NULL, &path) == 0 &&
           spawn(&(Spawn){path, argv, environ, .fds = {-1, -1, -1}, .n_fds = 3,
                          .usual_fd_limit = true}) > 0;
}

void browser_open(const char *url) {
    const char *given = getenv("BROWSER");

    for (Slice rest = slice_of(given && *given ? given : "xdg-open"), command; rest.size > 0;) {
        slice_split(&rest, ':', &command);
        if (run_browser(command, url))
            return;
    }
}

int callback_listen(Callback *c, unsigned port) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t size = sizeof address;

    fd_close(&c->listener);
    c->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (c->listener < 0 ||
        setsockopt(c->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(c->listener, (struct sockaddr *)&address, size) < 0 ||
        listen(c->listener, CONNECTIONS_MAX) < 0 ||
        getsockname(c->listener, (struct sockaddr *)&address, &size) < 0)
        return -errno;
    c->port = ntohs(address.sin_port);
    snprintf(c->uri, sizeof c->uri, "http://127.0.0.1:%u/callback", c->port);
    return 0;
}

static void answer(int *fd, Slice response) {
    (void)send(*fd, response.data, response.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    fd_close(fd);
}

static bool has_state(Slice query, const char *state) {
    AUTO_FREE char *given = form_get(query, "state");
    Digest a = digest_of(slice_of(given)), b = digest_of(slice_of(state));

    return digest_equal(&a, &b);
}

/* Returns true for the awaited request. Any other is refused and closed once it is complete. */
static bool read_request(int *fd, Buffer *head, const char *state, Buffer *query) {
    char bytes[4096];
    ssize_t size = read(*fd, bytes, sizeof bytes);
    Slice target;

    buffer_append(head, (Slice){bytes, (size_t)MAX(size, 0)});
    if (size > 0 && head->size < HEAD_MAX && !strstr(buffer_string(head), "\r\n\r\n"))
        return false;

    Slice rest = buffer_slice(head);
    if (slice_eat(&rest, SLICE("GET /callback?")) && slice_split(&rest, ' ', &target) &&
        has_state(target, state)) {
        buffer_append(query, target);
        return true;
    }
    answer(fd, SLICE(PAGE(
                   "400 Bad Request", "Not this sign-in",
                   "This address is not the end of the sign-in that mcp-relay is waiting for.")));
    return false;
}

int callback_wait(Callback *c, const char *state, usec_t timeout, Buffer *query) {
    struct pollfd fds[CONNECTIONS_MAX + 1];
    Buffer heads[CONNECTIONS_MAX] = {0};
    usec_t deadline = clock_now() + timeout;

    for (size_t i = 0; i <= CONNECTIONS_MAX; i++)
        fds[i] = (struct pollfd){.fd = i < CONNECTIONS_MAX ? -1 : c->listener, .events = POLLIN};
    for (size_t n_accepted = 0; c->browser < 0 && clock_now() < deadline;) {
        if (poll(fds, ELEMENTSOF(fds), clock_msec_until(deadline)) <= 0)
            continue;
        for (size_t i = 0; i < CONNECTIONS_MAX && c->browser < 0; i++)
            if (fds[i].revents && read_request(&fds[i].fd, &heads[i], state, query))
                c->browser = fd_take(&fds[i].fd);
        if (fds[CONNECTIONS_MAX].revents) {
            size_t oldest = n_accepted++ % CONNECTIONS_MAX;

            fd_close(&fds[oldest].fd);
            buffer_reset(&heads[oldest]);
            fds[oldest].fd = accept4(c->listener, NULL, NULL, SOCK_CLOEXEC);
        }
    }
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        fd_close(&fds[i].fd);
        buffer_clear(&heads[i]);
    }
    return c->browser < 0 ? -ETIMEDOUT : 0;
}

void callback_answer(Callback *c, bool is_success) {
    if (is_success)
        answer(&c->browser, SLICE(PAGE("200 OK", "You are signed in",
                                       "You can close this tab, and go back to your assistant.")));
    else
        answer(&c->browser,
               SLICE(PAGE("200 OK", "You are not signed in",
                          "The sign-in has not gone through. Your assistant has been told why.")));
}

void callback_clear(Callback *c) {
    fd_close(&c->listener);
    fd_close(&c->browser);
}
