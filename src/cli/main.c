/* mcp-relay: the command that people use. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "cli/common/arguments.h"
#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/connect.h"

static const char usage[] =
    "Usage: mcp-relay COMMAND [OPTIONS]\n"
    "\n"
    "Puts stdio MCP servers on the web.\n"
    "\n"
    "  run [--listen HOST:PORT] [--config FILE_OR_DIR] [--state DIR] [-- COMMAND ARGS...]\n"
    "      Serve in the foreground, behind a private nginx, on 127.0.0.1:8000: the servers\n"
    "      of --config, or COMMAND, or else a demo server.\n"
    "  check [--config FILE_OR_DIR] [--state DIR] [--probe [SERVER]]\n"
    "      Report every mistake in a configuration (default: " PKGSYSCONFDIR ").\n"
    "      With --probe, also start each server, or just SERVER, and list its tools.\n"
    "  connect URL [--header 'NAME: VALUE']...\n"
    "      Be a stdio server that passes everything to a remote one; see 'connect --help'.\n"
    "\n"
    "  status               show the servers, their health and their last errors\n"
    "  sessions [SERVER]    list the sessions, and who holds each process\n"
    "  kill SESSION         end a session, named by the start of its id\n"
    "  kill --user USER     end all of a user's sessions and calls\n"
    "  access USER [--group G]... [--scope S]...  show what a user may use, and why\n"
    "  tools [SERVER]       list the tools, and what differs in those that are withheld\n"
    "  tools approve SERVER [TOOL]  trust the withheld tools of a server with \"pin\"\n"
    "  hosts SERVER         show the hosts that its sandbox has tried, and the list to paste\n"
    "  search WORDS         look for servers in the MCP registry\n"
    "  add NAME REFERENCE [--pool POOL] [--env NAME=VALUE]... [-- ARGS...]\n"
    "      Install and probe a server, write its entry, and reload. REFERENCE is npm:PKG[@V],\n"
    "      pypi:PKG[@V], a URL, a name in the registry, or a server.json.\n"
    "  remove NAME          take a server's entry out, and reload\n"
    "  update [SERVER] [--to VERSION] [--dry-run] [--approve] [--env NAME=VALUE]...\n"
    "      Install a later version, probe it, show how its tools differ, and switch to it.\n"
    "      With \"pin\", --approve trusts those tools.\n"
    "  rollback SERVER      go back to the version before\n"
    "  adopt SERVER USER    give a user what a server stored in a cache that its users shared\n"
    "  reload               put changed configuration files into effect\n"
    "  restart SERVER       replace a server's processes as their calls finish\n"
    "  restart --pool NAME  replace a pool when its calls have finished\n"
    "  drain [--wait]       refuse new sessions; with --wait, return when the old ones are over\n"
    "  drain --cancel       take new sessions again\n"
    "  token add USER [--label TEXT] [--expires 90d]  make a token, and show it once\n"
    "  token list [USER]                              list the tokens\n"
    "  token revoke USER [--label TEXT] [--id ID]     revoke all of them, or those named\n"
    "  token revoke --all                             revoke everyone's, and the portal's\n"
    "  user add NAME [--group G]... [--admin] [--password-stdin]   invite a person to the portal\n"
    "  user reset NAME [--password-stdin]                invite them again, for a lost password\n"
    "  user list, user remove NAME                       removing ends all that they have\n"
    "  credential set USER SERVER NAME                   store a ${user.NAME}, from standard "
    "input\n"
    "  credential list [USER], credential remove USER SERVER [NAME]\n"
    "  usage [--since 1d] [--by user,server,tool] [--user USER] [--csv]  calls, errors and time\n"
    "  backup FILE          write all that this host stores to an archive\n"
    "  restore FILE         fill a clean host from one; for a run, give --config and --state\n"
    "  restore FILE --revoke-tokens  the same, with none of the tokens that it holds\n"
    "\n"
    "Those act on the installed service, or on your only run. They take:\n"
    "  --listen [HOST:]PORT, --state DIR  the run that was started with this\n"
    "  --json                             print JSON instead of a table\n"
    "'token', 'search', 'add' and 'remove' also take --config, and then need no running relay.\n"
    "\n"
    "  --help, --version\n";

static const struct option options[] = {
    {"listen", required_argument, NULL, 'l'},
    {"state", required_argument, NULL, 's'},
    {"config", required_argument, NULL, 'c'},
    {"pool", required_argument, NULL, 'p'},
    {"probe", no_argument, NULL, 'P'},
    {"json", no_argument, NULL, 'j'},
    {"front", no_argument, NULL, 'f'},
    {"sockets", no_argument, NULL, 'S'},
    {"label", required_argument, NULL, 'L'},
    {"id", required_argument, NULL, 'i'},
    {"expires", required_argument, NULL, 'e'},
    {"user", required_argument, NULL, 'u'},
    {"group", required_argument, NULL, 'g'},
    {"scope", required_argument, NULL, 'o'},
    {"wait", no_argument, NULL, 'w'},
    {"cancel", no_argument, NULL, 'C'},
    {"admin", no_argument, NULL, 'A'},
    {"password-stdin", no_argument, NULL, 'W'},
    {"portal", no_argument, NULL, 'O'},
    {"telemetry", no_argument, NULL, 'T'},
    {"since", required_argument, NULL, 'n'},
    {"by", required_argument, NULL, 'b'},
    {"csv", no_argument, NULL, 'v'},
    {"all", no_argument, NULL, 'a'},
    {"revoke-tokens", no_argument, NULL, 'R'},
    {"to", required_argument, NULL, 't'},
    {"dry-run", no_argument, NULL, 'd'},
    {"approve", no_argument, NULL, 'y'},
    {"env", required_argument, NULL, 'E'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

typedef struct Verb {
    const char *name;
    const char *options; /* the letters from the table above */
    bool takes_operand;
    int (*run)(const Arguments *arguments);
    bool (*operate)(const Arguments *arguments, json_object *out);
} Verb;

static const Verb verbs[] = {
    {"run", "lsc", false, command_run, NULL},
    {"check", "cPs", true, command_check, NULL},
    {"post-upgrade", "c", true, command_post_upgrade, NULL},
    {"status", "lsj", false, NULL, command_status},
    {"sessions", "lsj", true, NULL, command_sessions},
    {"kill", "lsju", true, NULL, command_kill},
    {"access", "lsjgo", true, NULL, command_access},
    {"tools", "lsj", true, NULL, command_tools},
    {"hosts", "lsj", true, NULL, command_hosts},
    {"search", "lsjc", true, NULL, command_search},
    {"add", "lsjcpE", true, NULL, command_add},
    {"remove", "lsjc", true, NULL, command_remove},
    {"update", "lsjtdyE", true, NULL, command_update},
    {"rollback", "lsj", true, NULL, command_rollback},
    {"adopt", "lsj", true, NULL, command_adopt},
    {"restart", "lsjp", true, NULL, command_restart},
    {"reload", "lsjpfSOT", false, NULL, command_reload},
    {"drain", "lsjwC", false, NULL, command_drain},
    {"token", "lsjcLiea", true, NULL, command_token},
    {"user", "lsjgAW", true, NULL, command_user},
    {"credential", "lsj", true, NULL, command_credential},
    {"usage", "lsjnbuv", false, NULL, command_usage},
    {"backup", "lsjc", true, NULL, command_backup},
    {"restore", "sjcR", true, NULL, command_restore},
};

static int misuse(const char *problem, const char *word) {
    log_error("%s '%s'; see 'mcp-relay --help'", problem, word);
    return EX_USAGE;
}

static int show(const char *text) {
    fputs(text, stdout);
    return EXIT_SUCCESS;
}

static int operate(const Verb *verb, const Arguments *arguments) {
    AUTO_JTREE json_object *out = json_object_new_object();
    AUTO_BUFFER Buffer text = {0};
    bool ok = verb->operate(arguments, out);

    jtree_put_bool(out, "ok", ok);
    jtree_write(&text, out);
    if (arguments->json)
        puts(buffer_string(&text));
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool is_for_portal(const Verb *verb) {
    return verb->operate == command_user || verb->operate == command_credential;
}

static bool takes_two_operands(const Verb *verb) {
    return verb->operate == command_add || verb->operate == command_adopt;
}

/* These two return -1 to go on, or an exit status. */
static int take_operand(const Verb *verb, Arguments *a, const char *word) {
    if (verb->run && strstr(word, ".json"))
        return misuse("put --config before", word);
    if (verb->run == command_run)
        return misuse("put '--' before the command", word);
    if (verb->operate == command_search)
        return strv_push(&a->words, slice_of(word)) < 0 ? EX_OSERR : -1;
    if (takes_two_operands(verb) && a->operand && !a->more[0]) {
        a->more[0] = word;
        return -1;
    }
    if (verb->operate == command_token && a->operand && !a->user) {
        a->user = word;
        return -1;
    }
    if (verb->operate == command_tools && slice_is(slice_of(a->operand), "approve") &&
        !a->more[1]) {
        a->more[a->more[0] != NULL] = word;
        return -1;
    }
    for (size_t i = 0; is_for_portal(verb) && a->operand && i < ELEMENTSOF(a->more); i++)
        if (!a->more[i]) {
            a->more[i] = word;
            return -1;
        }
    if (!verb->takes_operand || a->operand)
        return misuse("unexpected argument", word);
    a->operand = word;
    return -1;
}

static int take_option(const Verb *verb, Arguments *a, int option, const char *word) {
    if (option == 1)
        return take_operand(verb, a, word);
    if (option == 'h')
        return show(usage);
    if (option == ':')
        return misuse("a value is missing after", word);
    if (!strchr(verb->options, option))
        return misuse("unknown option", word);
    if (option == 'c' && a->config)
        return misuse("put several pool files in a folder, and give only once", "--config");

    /* The word may be a secret. */
    if (option == 'E' && (!strchr(optarg, '=') || *optarg == '='))
        return misuse("give NAME=VALUE after", "--env");
    if (option == 'E' && strv_env_put(&a->env, optarg) < 0)
        return EX_OSERR;

    a->to = option == 't' ? optarg : a->to;
    a->dry_run |= option == 'd';
    a->approve |= option == 'y';
    a->listen = option == 'l' ? optarg : a->listen;
    a->state = option == 's' ? optarg : a->state;
    a->config = option == 'c' ? optarg : a->config;
    a->pool = option == 'p' ? optarg : a->pool;
    if (option == 'g' || option == 'o')
        buffer_printf(&a->claims, "%s%s\n", option == 'g' ? CLAIM_GROUP : CLAIM_SCOPE, optarg);
    a->user = option == 'u' ? optarg : a->user;
    a->label = option == 'L' ? optarg : a->label;
    a->id = option == 'i' ? optarg : a->id;
    a->expires = option == 'e' ? optarg : a->expires;
    a->probe |= option == 'P';
    a->json |= option == 'j';
    a->front |= option == 'f';
    a->sockets |= option == 'S';
    a->wait |= option == 'w';
    a->cancel |= option == 'C';
    a->admin |= option == 'A';
    a->password_stdin |= option == 'W';
    a->portal |= option == 'O';
    a->telemetry |= option == 'T';
    a->csv |= option == 'v';
    a->all |= option == 'a';
    a->revoke_tokens |= option == 'R';
    a->since = option == 'n' ? optarg : a->since;
    a->by = option == 'b' ? optarg : a->by;
    return -1;
}

static int check_token_arguments(const Arguments *a) {
    Slice action = slice_of(a->operand);
    bool adding = slice_is(action, "add");

    if (!adding && !slice_is(action, "list") && !slice_is(action, "revoke"))
        return misuse("give add, list or revoke after", "token");
    if (a->all && (!slice_is(action, "revoke") || a->user || a->label || a->id))
        return misuse("--all stands alone after", "token revoke");
    if (!a->user && !a->all && !slice_is(action, "list"))
        return misuse("a user is missing after", a->operand);
    if (adding ? a->id : a->expires)
        return misuse("unknown option", adding ? "--id" : "--expires");
    return -1;
}

static int check_portal_arguments(const Verb *verb, const Arguments *a) {
    static const struct {
        const char *verb, *action;
        size_t least, most;
    } forms[] = {{"user", "add", 1, 1},         {"user", "reset", 1, 1},
                 {"user", "list", 0, 0},        {"user", "remove", 1, 1},
                 {"credential", "set", 3, 3},   {"credential", "list", 0, 1},
                 {"credential", "remove", 2, 3}};
    Slice action = slice_of(a->operand);

    if (!slice_is(action, "add") && (a->admin || a->claims.size > 0))
        return misuse("--admin and --group are only for", "user add");
    for (size_t i = 0; i < ELEMENTSOF(forms); i++) {
        if (strcmp(forms[i].verb, verb->name) != 0 || !slice_is(action, forms[i].action))
            continue;
        if (forms[i].most < ELEMENTSOF(a->more) && a->more[forms[i].most])
            return misuse("unexpected argument", a->more[forms[i].most]);
        return forms[i].least > 0 && !a->more[forms[i].least - 1]
                   ? misuse("an argument is missing after", a->operand)
                   : -1;
    }
    return misuse(verb->operate == command_user ? "give add, reset, list or remove after"
                                                : "give set, list or remove after",
                  verb->name);
}

static int check_package_arguments(const Verb *verb, const Arguments *a) {
    if (verb->operate == command_search && !a->words)
        return misuse("a word is missing after", "search");
    if ((takes_two_operands(verb) && !a->more[0]) ||
        ((verb->operate == command_remove || verb->operate == command_rollback) && !a->operand))
        return misuse("an argument is missing after", a->operand ?: verb->name);
    if (verb->operate == command_update && !a->operand && (a->to || a->env))
        return misuse("name a server to go with", a->to ? "--to" : "--env");
    return -1;
}

static void arguments_clear(Arguments *a) {
    strv_clear(&a->env);
    strv_clear(&a->words);
    buffer_clear(&a->claims);
}

/* argv[0] is the subcommand. */
static int dispatch(const Verb *verb, int argc, char **argv) {
    CLEANUP(arguments_clear) Arguments a = {0};
    int status = -1, at = optind;

    for (int option; status < 0 && (option = getopt_long(argc, argv, "-:h", options, NULL)) >= 0;
         at = optind)
        status = take_option(verb, &a, option, argv[at]);

    /* If anything is left at `at`, it is "--". */
    if (status < 0 && at < argc &&
        (verb->run == command_run || (verb->operate == command_add && optind < argc))) {
        if (optind == argc)
            return misuse("a command is missing after", "--");
        a.command = argv + optind;
    }
    for (; status < 0 && !a.command && optind < argc; optind++)
        status = take_operand(verb, &a, argv[optind]);
    if (status < 0 && verb->operate == command_token)
        status = check_token_arguments(&a);
    if (status < 0 && is_for_portal(verb))
        status = check_portal_arguments(verb, &a);
    if (status < 0)
        status = check_package_arguments(verb, &a);
    if (status >= 0)
        return status;

    if (verb->run == command_check && a.operand && !a.probe)
        return misuse("unexpected argument", a.operand);
    if (verb->operate == command_kill && !a.operand == (!a.user || !*a.user))
        return misuse("give either a session or --user after", "kill");
    if (verb->operate == command_hosts && !a.operand)
        return misuse("a server is missing after", "hosts");
    if (verb->operate == command_access && !a.operand)
        return misuse("a user is missing after", "access");
    if (verb->operate == command_restart && !a.operand == !a.pool)
        return misuse("give either a server or --pool after", "restart");
    if ((verb->operate == command_backup || verb->operate == command_restore) && !a.operand)
        return misuse("a file is missing after", verb->name);
    if (a.csv && a.json)
        return misuse("give either --json or", "--csv");
    if (a.wait && a.cancel)
        return misuse("there is nothing to wait for after", "--cancel");
    return verb->run ? verb->run(&a) : operate(verb, &a);
}

/* It is a program of its own, so that no other command has to load libcurl. */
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
        fputs(usage, stderr);
        return EX_USAGE;
    }
    if (slice_is(word, "--help") || slice_is(word, "-h") || slice_is(word, "help"))
        return show(usage);
    if (slice_is(word, "--version"))
        return show("mcp-relay " PACKAGE_VERSION "\n");
    if (slice_is(word, "connect"))
        return become_connect(argv + 1);
    for (size_t i = 0; i < ELEMENTSOF(verbs); i++)
        if (slice_is(word, verbs[i].name))
            return dispatch(&verbs[i], argc - 1, argv + 1);
    return misuse("unknown command", argv[1]);
}
