/*
 * mcp-relay-keys: fetches an OAuth issuer's public keys for the front, which has no network.
 *
 * It caches the latest keys in a file, so that a front that starts while the issuer is down has
 * them too. It serves one request at a time. A client's request waits for it only if its token is
 * signed with an unknown key.
 */
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "keys/fetch.h"
#include "lib/base/daemon.h"
#include "lib/base/digest.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/control/control.h"

static const char usage[] =
    "Usage: mcp-relay-keys --cache DIR\n"
    "\n"
    "Fetches OAuth keys for mcp-relay-fcgi, which asks on a socket passed by systemd.\n";

static char *cache_path(const char *dir, const KeysWanted *wanted) {
    Digest digest =
        digest_of_list((Slice[]){slice_of(wanted->issuer), slice_of(wanted->jwks_url)}, 2);
    DigestText name;

    return path_join(dir, digest_format(&digest, &name).data);
}

static const char *command_keys(void *dir, json_object *request, json_object *reply,
                                ControlCall *call) {
    KeysWanted wanted = {jtree_get_string(request, "issuer"), jtree_get_string(request, "jwksUrl"),
                         jtree_get_string(request, "caFile")};
    AUTO_FREE char *path = cache_path(dir, &wanted);
    AUTO_BUFFER Buffer keys = {0}, problem = {0};
    int r;

    if (!path)
        return strerror(ENOMEM);
    if (jtree_get_bool(request, "cached")) {
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

        if (fd >= 0 && buffer_read_fd(&keys, fd, 2 * MIB) == 0)
            jtree_put_bytes(reply, "keys", buffer_slice(&keys));
    } else if (fetch_keys(&wanted, &keys, &problem)) {
        jtree_put_bytes(reply, "keys", buffer_slice(&keys));
        if ((r = path_replace_file(path, buffer_slice(&keys))) < 0)
            jtree_put_bytes(reply, "notCached", slice_of(strerror(-r)));
    } else
        jtree_put_text(reply, "problem", buffer_slice(&problem));
    return NULL;
}

static void on_accepted(int fd, SocketRole role, void *dir) {
    static const ControlCommand commands[] = {{"keys", FOR_SERVICE, command_keys}, {0}};

    control_accept(fd, role, commands, dir);
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    loop_exit(0);
    return 0;
}

static void describe(Buffer *line, void *userdata) {
    buffer_printf(line, "Waiting for the front");
}

int main(int argc, char **argv) {
    Listener *listener = NULL;

    if (argc != 3 || strcmp(argv[1], "--cache") != 0) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    log_open("keys", true);
    mkdir(argv[2], 0700);

    bool ready = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK &&
                 daemon_open(on_stop, NULL) >= 0 &&
                 listener_new(on_accepted, argv[2], &listener) >= 0;
    int status = ready ? daemon_run(describe, NULL) : EXIT_FAILURE;
    listener_free(&listener);
    control_close_all();
    loop_close();
    curl_global_cleanup();
    return status;
}
