/*
 * mcp-relay-status: the status page and the metrics.
 *
 * Its requests are few and short, so it serves them one at a time on libfcgi's blocking API. It
 * queries the pools through their read-only sockets.
 */
#include <errno.h>
#include <fcgiapp.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>

#include "lib/base/log.h"
#include "lib/control/pool-status.h"
#include "lib/html/page.h"
#include "lib/http/head.h"
#include "lib/http/url.h"
#include "status/metrics.h"
#include "status/page.h"

#define POOL_TIMEOUT (2 * SECOND)
#define PEER_TIMEOUT_SECONDS 5

/* A FastCGI param, not a header, so only nginx's configuration can set it. */
#define OPEN_PARAM "MCP_RELAY_STATUS_OPEN"

static const char usage[] =
    "Usage: mcp-relay-status [--runtime DIR]\n"
    "\n"
    "Serves the status page and the metrics to nginx over FastCGI, on a socket passed by systemd.\n"
    "\n"
    "  --runtime DIR  the folder that holds observe/ (default: " RUNTIME_DIR ")\n";

static void respond(FCGX_Request *request, const RequestHead *head, const char *status,
                    const char *type, Slice body) {
    AUTO_BUFFER Buffer safety = {0};

    page_write_headers(&safety, false);
    FCGX_FPrintF(request->out,
                 "Status: %s\r\nContent-Type: %s; charset=utf-8\r\nContent-Length: %d\r\n"
                 "Allow: GET, HEAD\r\nCache-Control: no-store\r\n%s\r\n",
                 status, type, (int)body.size, buffer_string(&safety));
    if (!slice_is(head->method, "HEAD") && body.size > 0)
        FCGX_PutStr(body.data, (int)body.size, request->out);
}

static bool is_allowed(FCGX_Request *request, const RequestHead *head) {
    Authority host;

    if (!authority_parse(head->host, &host))
        return false;
    return slice_is(slice_of(FCGX_GetParam(OPEN_PARAM, request->envp)), "1") ||
           (request_head_is_from_loopback(head) && !head->forwarded &&
            authority_is_loopback(&host));
}

/* Connecting would start the telemetry program, so it is queried only after the first call. */
static void write_metrics(Buffer *out, json_object *pools, const char *runtime) {
    AUTO_JTREE json_object *request = control_request("status"), *telemetry = NULL;
    bool has_had_calls = false;

    JTREE_FOREACH(pool, pools)
        has_had_calls |= jtree_get_bool(pool, "hasRecords");
    if (has_had_calls)
        control_ask(&(ControlTarget){runtime, OBSERVE_DIR, TELEMETRY_NAME, .timeout = POOL_TIMEOUT},
                    request, &telemetry);
    metrics_write(out, pools);
    metrics_write_telemetry(out, pools, telemetry);
}

static void serve_status(FCGX_Request *request, const RequestHead *head, const char *runtime) {
    AUTO_JTREE json_object *pools = pool_status_collect(runtime, OBSERVE_DIR, POOL_TIMEOUT);
    AUTO_BUFFER Buffer body = {0}, base = {0};
    bool metrics = slice_is(head->route, "/metrics");

    if (!pools) {
        log_errno(-errno, "cannot list the pools in %s", runtime);
        respond(request, head, "503 Service Unavailable", "text/plain",
                SLICE("Cannot list the pools\n"));
        return;
    }

    buffer_printf(&base, "%s://%.*s", slice_is(head->scheme, "https") ? "https" : "http",
                  SLICE_ARGS(head->host));
    url_write_path(&base, head->mount);
    if (metrics)
        write_metrics(&body, pools, runtime);
    else
        status_page_write(&body, pools, buffer_string(&base));
    respond(request, head, body.failed ? "500 Internal Server Error" : "200 OK",
            metrics ? "text/plain; version=0.0.4" : "text/html", buffer_slice(&body));
}

static void serve(FCGX_Request *request, const char *runtime) {
    RequestHead head = {0};

    for (char **param = request->envp; *param; param++) {
        Slice value = slice_of(*param), name;

        slice_split(&value, '=', &name);
        request_head_take_param(&head, name, value);
    }
    request_head_finish(&head);

    if (!is_allowed(request, &head)) {
        log_limited(
            "refused a request from \"%.*s\" for Host \"%.*s\": only direct loopback callers "
            "are served, unless nginx sets the param " OPEN_PARAM " to 1",
            SLICE_ARGS(head.remote_address), SLICE_ARGS(slice_head(head.host, 200)));
        respond(request, &head, "403 Forbidden", "text/plain",
                SLICE("Forbidden: this is only for callers on the relay's own host\n"));
    } else if (!slice_is(head.method, "GET") && !slice_is(head.method, "HEAD"))
        respond(request, &head, "405 Method Not Allowed", "text/plain", SLICE("Use GET\n"));
    else
        serve_status(request, &head, runtime);
}

static int serve_for_ever(const char *runtime) {
    struct timeval timeout = {.tv_sec = PEER_TIMEOUT_SECONDS};
    FCGX_Request request;
    int r;

    if (sd_listen_fds(true) != 1) {
        log_error("no socket was passed: start this program from a systemd socket unit");
        return EXIT_FAILURE;
    }
    if (fcntl(SD_LISTEN_FDS_START, F_SETFL, 0) < 0 || FCGX_Init() != 0 ||
        FCGX_InitRequest(&request, SD_LISTEN_FDS_START, 0) != 0) {
        log_error("cannot set up libfcgi");
        return EXIT_FAILURE;
    }

    /* libfcgi catches SIGTERM, and then fails to accept. We have nothing to finish first. */
    signal(SIGTERM, SIG_DFL);

    sd_notify(false, "READY=1\nSTATUS=Serving the status page and the metrics");
    while ((r = FCGX_Accept_r(&request)) >= 0) {
        /* One kept-alive or stalled connection would block all the others. */
        request.keepConnection = false;
        setsockopt(request.ipcFd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
        setsockopt(request.ipcFd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
        serve(&request, runtime);
        FCGX_Finish_r(&request);
    }
    log_errno(r, "cannot accept a connection");
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    Slice option = slice_of(argc > 1 ? argv[1] : NULL);

    if (slice_is(option, "--help") || slice_is(option, "--version")) {
        fputs(slice_is(option, "--help") ? usage : "mcp-relay-status " PACKAGE_VERSION "\n",
              stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 1 && (argc != 3 || !slice_is(option, "--runtime"))) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    log_open("status", true);
    signal(SIGPIPE, SIG_IGN);
    return serve_for_ever(argc == 3 ? argv[2] : RUNTIME_DIR);
}
