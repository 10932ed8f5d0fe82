/* mcp-relay: the command that people use. */
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "base/log.h"
#include "base/slice.h"
#include "cli/commands.h"

static const char usage[] =
    "Usage: mcp-relay run [--listen HOST:PORT] [--config FILE_OR_DIR] [--state DIR]\n"
    "                     [-- COMMAND ARGS...]\n"
    "       mcp-relay check [--config FILE_OR_DIR]\n"
    "\n"
    "Puts stdio MCP servers on the web.\n"
    "\n"
    "  run    serve in the foreground, behind a private nginx: the servers of --config,\n"
    "         or COMMAND, or else a demo server\n"
    "  check  report every mistake in a configuration (default: " PKGSYSCONFDIR ")\n"
    "\n"
    "  --listen HOST:PORT    where to listen (default: 127.0.0.1:8000; port 0 picks one)\n"
    "  --config FILE_OR_DIR  an mcpServers file, or a folder with relay.json and pools/\n"
    "  --state DIR           for what must outlive a run; this release stores nothing\n"
    "  --help                show this text\n"
    "  --version             show the version\n";

/* `check` knows those from --config on. */
static const struct option options[] = {
    {"listen", required_argument, NULL, 'l'},
    {"state", required_argument, NULL, 's'},
    {"config", required_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static int misuse(const char *problem, const char *word) {
    log_error("%s '%s'; see 'mcp-relay --help'", problem, word);
    return EX_USAGE;
}

static int show(const char *text) {
    fputs(text, stdout);
    return EXIT_SUCCESS;
}

/* argv[0] is the subcommand. */
static int dispatch(int argc, char **argv, bool is_run) {
    Arguments arguments = {.listen = "127.0.0.1:8000"};

    for (int option, at = optind;
         (option = getopt_long(argc, argv, "+:h", options + (is_run ? 0 : 2), NULL)) >= 0;
         at = optind)
        switch (option) {
        case 'l':
            arguments.listen = optarg;
            break;
        case 'c':
            if (arguments.config)
                return misuse("put several pool files in a folder, and give only once", "--config");
            arguments.config = optarg;
            break;
        case 's':
            break;
        case 'h':
            return show(usage);
        case ':':
            return misuse("a value is missing after", argv[at]);
        default:
            return misuse("unknown option", argv[at]);
        }

    bool dashes = strcmp(argv[optind - 1], "--") == 0;
    if (optind < argc && !dashes && strstr(argv[optind], ".json"))
        return misuse("put --config before", argv[optind]);
    if (optind < argc && (!is_run || !dashes))
        return misuse(is_run ? "put '--' before the command" : "unexpected argument", argv[optind]);
    if (dashes && optind == argc)
        return misuse("a command is missing after", "--");
    arguments.command = dashes ? argv + optind : NULL;
    return is_run ? command_run(&arguments) : command_check(&arguments);
}

int main(int argc, char **argv) {
    Slice verb = slice_of(argc > 1 ? argv[1] : NULL);

    log_open("mcp-relay", false);
    if (argc < 2) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    if (slice_is(verb, "--help") || slice_is(verb, "-h") || slice_is(verb, "help"))
        return show(usage);
    if (slice_is(verb, "--version"))
        return show("mcp-relay " PACKAGE_VERSION "\n");
    if (slice_is(verb, "run") || slice_is(verb, "check"))
        return dispatch(argc - 1, argv + 1, slice_is(verb, "run"));
    return misuse("unknown command", argv[1]);
}
