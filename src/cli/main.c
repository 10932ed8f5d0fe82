/* mcp-relay: the command-line tool. */
#include <errno.h>
#include <sysexits.h>

#include "cli/common/commands.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/contract/connect.h"

/* `connect` parses its own options and prints its own help. This entry only lists it in --help. */
static const Command connect_commands[] = {
    {"connect", .summary = "Be a stdio server that passes everything to a remote one"}, {0}};

static const Command *const tables[] = {
    run_commands,        check_commands,    connect_commands,      status_commands,
    sessions_commands,   kill_commands,     access_commands,       tools_commands,
    hosts_commands,      search_commands,   add_commands,          remove_commands,
    update_commands,     rollback_commands, adopt_commands,        reload_commands,
    restart_commands,    drain_commands,    token_commands,        user_commands,
    credential_commands, usage_commands,    calls_commands,        approvals_commands,
    backup_commands,     restore_commands,  post_upgrade_commands, additions_commands};

static void print_usage(FILE *out) {
    fputs("Usage: mcp-relay COMMAND [OPTIONS]\n\nPuts stdio MCP servers on the web.\n\n", out);
    for (size_t i = 0; i < ELEMENTSOF(tables); i++)
        for (const Command *c = tables[i]; c->name; c++)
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
    if (slice_is(word, "connect"))
        return become_connect(argv + 1);
    for (size_t i = 0; i < ELEMENTSOF(tables); i++)
        if (slice_is(word, tables[i]->name))
            return command_main(tables[i], argc - 1, argv + 1);
    log_error("unknown command '%s'; see 'mcp-relay --help'", argv[1]);
    return EX_USAGE;
}
