/* mcp-relay-connect: a stdio MCP server that proxies to a remote server. */
#include <errno.h>

#include "connect/bridge/pool-channel.h"
#include "connect/options.h"
#include "lib/base/daemon.h"
#include "lib/base/log.h"
#include "lib/contract/connect.h"
#include "lib/http-client/transfer.h"

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *bridge) {
    bridge_stop(*(Bridge **)bridge);
    return 0;
}

static int add_login(RemoteServer *server, const ConnectOptions *o) {
    /* A token must not be sent unencrypted. */
    if (!o->login || remote_server_has_fixed_credentials(server) || !target_is_secure(o->url))
        return 0;
    return (server->login = login_new(server->url, o->login)) ? 0 : -ENOMEM;
}

static int serve(const ConnectOptions *o) {
    RemoteServer server = {0};
    Bridge *bridge = NULL;
    int r = daemon_open(on_stop, &bridge) ?: transfers_open();

    if (r == 0)
        r = remote_server_init(&server, o->url, o->headers, o->max_message_size)
                ?: add_login(&server, o);
    if (r == 0)
        r = bridge_new(&server, &o->bridge, &bridge) ?: loop_run();

    if (r < 0)
        pool_channel_fail("cannot serve: %s", strerror(-r));
    bridge_free(&bridge);
    remote_server_clear(&server);
    transfers_close();
    loop_close();
    return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    CLEANUP(options_clear) ConnectOptions options = {0};
    const char *proxy = getenv("HTTP_PROXY");

    log_open("mcp-relay connect", false);
    /* libcurl reads only the lower-case name, to protect CGI programs. */
    if (proxy)
        setenv("http_proxy", proxy, false);
    if (argc == 2 && strcmp(argv[1], SIGN_IN_OPTION) == 0)
        return sign_in_main();

    int status = options_read(argc, argv, &options);
    return status < 0 ? serve(&options) : status;
}
