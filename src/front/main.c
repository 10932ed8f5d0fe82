/* mcp-relay-fcgi: serves MCP's HTTP transports behind nginx, and relays messages to the pools. */
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "front/daemon/front-daemon.h"
#include "front/daemon/successor.h"

static const char usage[] =
    "Usage: mcp-relay-fcgi --pools DIR [OPTIONS]\n"
    "\n"
    "Serves MCP to nginx over FastCGI, on a socket passed by systemd.\n"
    "\n"
    "  --pools DIR    the folder that holds the pools' sockets, named NAME.sock\n"
    "  --config FILE  the settings, as in relay.json\n"
    "  --tokens FILE  the file of 'mcp-relay token'\n"
    "  --keys SOCKET  where mcp-relay-keys listens, for OAuth\n"
    "  --logins DIR   where the portal keeps its file of logins\n"
    "  --checked      the caller has shown the file's warnings\n"
    "  --help         show this text\n"
    "  --version      show the version\n";

typedef struct FrontPaths {
    const char *config, *tokens, *pools;
    AuthPaths paths;
} FrontPaths;

static void read_files(const FrontPaths *paths, Report *report, FrontConfig *config,
                       Tokens *tokens) {
    CLEANUP(document_clear) Document document = {.path = "the defaults", .report = report};

    if (!paths->config || document_load(&document, paths->config, report))
        front_config_read(&document, document.root, config);
    if (paths->tokens)
        tokens_load_file(paths->tokens, report, tokens);
}

static int serve(const FrontPaths *paths, Report *report, char **argv) {
    CLEANUP(front_config_clear) FrontConfig config = {0};
    CLEANUP(tokens_clear) Tokens tokens = {0};
    json_object *upgrade = successor_take_over();

    if (upgrade) {
        front_parse_config(jtree_member(upgrade, "config", json_type_object), report, &config);
        front_parse_tokens(jtree_member(upgrade, "tokens", json_type_object), report, &tokens);
    } else
        read_files(paths, report, &config, &tokens);
    jtree_unref(&upgrade);
    return report->n_errors > 0 ? EX_CONFIG
                                : front_run(&config, &tokens, paths->pools, &paths->paths, argv);
}

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"config", required_argument, NULL, 'c'},
        {"pools", required_argument, NULL, 'p'},
        {"tokens", required_argument, NULL, 't'},
        {"keys", required_argument, NULL, 'K'},
        {"logins", required_argument, NULL, 'l'},
        {"checked", no_argument, NULL, 'k'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    FrontPaths paths = {0};
    Report report = {0};

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) >= 0;)
        switch (option) {
        case 'c':
            paths.config = optarg;
            break;
        case 'p':
            paths.pools = optarg;
            break;
        case 't':
            paths.tokens = optarg;
            break;
        case 'K':
            paths.paths.keys_socket = optarg;
            break;
        case 'l':
            paths.paths.portal_dir = optarg;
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

    if (!paths.pools || optind < argc) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    log_open("front", true);
    return serve(&paths, &report, argv);
}
