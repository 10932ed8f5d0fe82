/* mcp-relay: the command-line tool. */
#include <errno.h>
#include <sysexits.h>

#include "cli/command-tables.h"
#include "cli/common/commands.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/connect.h"

static void print_usage(FILE *out) {
    fputs("Usage: mcp-relay COMMAND [OPTIONS]\n\nA team's gateway for MCP servers.\n\n", out);
    for (const Command *const *table = command_tables; *table; table++)
        for (const Command *c = *table; c->name; c++)
            command_print_summary(out, c);
    fputs("\nMost commands act on the installed service, or on your only run.\n"
          "'mcp-relay COMMAND --help' shows a command's options, and --version the version.\n",
          out);
}

/* `connect` is a separate program, so that no other command has to load libcurl. */
static int become_connect(char **argv) {
    AUTO_FREE char *program = NULL;

    if (path_find_program(CONNECT_PROGRAM, &program) == 0) {
        argv[0] = program;
        execv(program, argv);
        log_errno(-errno, "cannot start %s", program);
    }
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    Slice word = slice_of(argc > 1 ? argv[1] : NULL);

    log_open("mcp-relay", false);
    if (argc < 2) {
        print_usage(stderr);
        return EX_USAGE;
    }
    if (slice_is(word, "help") && argc > 2) {
        argv[1] = argv[2];
        argv[2] = "--help";
        word = slice_of(argv[1]);
    }
    if (slice_is(word, "--help") || slice_is(word, "-h") || slice_is(word, "help")) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (slice_is(word, "--version")) {
        puts("mcp-relay " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    if (slice_is(word, "connect") && (strv_contains(argv, "--help") || strv_contains(argv, "-h"))) {
        command_print_help(connect_commands);
        return EXIT_SUCCESS;
    }
    if (slice_is(word, "connect"))
        return become_connect(argv + 1);
    for (const Command *const *table = command_tables; *table; table++)
        if (slice_is(word, (*table)->name))
            return command_main(*table, argc - 1, argv + 1);
    log_error("unknown command '%s'; see 'mcp-relay --help'", argv[1]);
    return EX_USAGE;
}
