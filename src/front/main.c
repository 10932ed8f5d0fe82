/* mcp-relay-fcgi: takes MCP's HTTP transports from nginx, and passes the messages to the pools. */
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "front/front.h"

static const char usage[] =
    "Usage: mcp-relay-fcgi --pools DIR [OPTIONS]\n"
    "\n"
    "Serves MCP to nginx over FastCGI, on a socket passed by systemd.\n"
    "\n"
    "  --pools DIR    the folder that holds the pools' sockets, named NAME.sock\n"
    "  --config FILE  the settings, as in relay.json\n"
    "  --checked      the caller has shown the file's warnings\n"
    "  --help         show this text\n"
    "  --version      show the version\n";

static int serve(const char *path, const char *pool_folder, Report *report) {
    CLEANUP(front_config_clear) FrontConfig config = {0};
    Document document = {.path = "the defaults", .report = report};

    if (!path || document_load(&document, path, report))
        front_config_read(&document, document.root, &config);
    document_clear(&document);
    return report->n_errors > 0 ? EX_CONFIG : front_run(&config, pool_folder);
}

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"config", required_argument, NULL, 'c'}, {"pools", required_argument, NULL, 'p'},
        {"checked", no_argument, NULL, 'k'},      {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {0},
    };
    const char *path = NULL, *pool_folder = NULL;
    Report report = {0};

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) >= 0;)
        switch (option) {
        case 'c':
            path = optarg;
            break;
        case 'p':
            pool_folder = optarg;
            break;
        case 'k':
            report.hide_warnings = true;
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case 'V':
            puts("mcp-relay-fcgi " PACKAGE_VERSION);
            return EXIT_SUCCESS;
        default:
            return EX_USAGE;
        }

    if (!pool_folder || optind < argc) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    log_open("front", true);
    return serve(path, pool_folder, &report);
}
