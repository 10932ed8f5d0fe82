/* mcp-relay-hub: serves the servers of all pools together, under one URL. */
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "hub/daemon/hub-daemon.h"
#include "lib/base/log.h"

static const char usage[] =
    "Usage: mcp-relay-hub --pools DIR [OPTIONS]\n"
    "\n"
    "Serves the servers of all pools together to mcp-relay-fcgi, on a socket passed by systemd.\n"
    "\n"
    "  --pools DIR      the folder that holds the pools' sockets, named NAME.sock\n"
    "  --state DIR      where sessions are stored; without it, they end with the hub\n"
    "  --telemetry DIR  the folder that holds the socket of mcp-relay-telemetry\n"
    "  --help           show this text\n"
    "  --version        show the version\n";

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"pools", required_argument, NULL, 'p'},     {"state", required_argument, NULL, 's'},
        {"telemetry", required_argument, NULL, 't'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},         {0},
    };
    const char *pools = NULL, *state = NULL, *telemetry = NULL;

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) >= 0;) {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? usage : "mcp-relay-hub " PACKAGE_VERSION "\n", stdout);
            return EXIT_SUCCESS;
        }
        if (option != 'p' && option != 's' && option != 't')
            return EX_USAGE;
        *(option == 'p' ? &pools : option == 's' ? &state : &telemetry) = optarg;
    }
    if (!pools || optind < argc) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    log_open("hub", true);
    return hub_run(pools, state, telemetry);
}
