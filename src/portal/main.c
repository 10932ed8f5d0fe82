/* mcp-relay-portal: an OAuth issuer, and web pages where people manage their own credentials. */
#include <curl/curl.h>
#include <errno.h>
#include <getopt.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "lib/base/log.h"
#include "portal/daemon/portal-daemon.h"
#include "portal/store/settings.h"

static const char usage[] =
    "Usage: mcp-relay-portal --state DIR --logins DIR --runtime DIR [--plan FILE]\n"
    "\n"
    "Serves the portal to nginx over FastCGI, on sockets passed by systemd.\n"
    "\n"
    "  --state DIR    for its database and its key\n"
    "  --logins DIR   for the file of logins, which the front reads\n"
    "  --runtime DIR  the folder that holds portal/, with the pools' sockets\n"
    "  --plan FILE    its configuration; otherwise it waits for 'mcp-relay reload'\n";

static int read_settings(const char *path) {
    AUTO_JTREE json_object *all = NULL;
    int r = jtree_read_file(path, &all);

    return r < 0 || !portal_settings_set(all) ? log_errno(r ?: -EBADMSG, "%s", path) : 0;
}

int main(int argc, char **argv) {
    static const struct option known[] = {{"state", required_argument, NULL, 0},
                                          {"logins", required_argument, NULL, 0},
                                          {"runtime", required_argument, NULL, 0},
                                          {"plan", required_argument, NULL, 0},
                                          {0}};
    const char *path = NULL, **values[] = {&portal_settings.state, &portal_settings.logins,
                                           &portal_settings.runtime, &path};
    int option, index;

    while ((option = getopt_long(argc, argv, "", known, &index)) == 0)
        *values[index] = optarg;
    if (option > 0 || optind < argc || !portal_settings.state || !portal_settings.logins ||
        !portal_settings.runtime) {
        fputs(usage, stderr);
        return EX_USAGE;
    }

    log_open("portal", true);
    umask(0077);
    if (sodium_init() < 0 || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        log_error("cannot set up libsodium and libcurl");
        return EXIT_FAILURE;
    }

    int status = path && read_settings(path) < 0 ? EX_CONFIG : portal_run();
    curl_global_cleanup();
    return status;
}
