/* A command of mcp-relay. Its one table drives the parsing of its options, and its --help. */
#pragma once

#include <stdio.h>

#include "cli/common/arguments.h"

typedef enum OptionType {
    OPTION_FLAG,       /* bool */
    OPTION_TEXT,       /* const char *; the last one counts */
    OPTION_LIST,       /* char **, as strv.h has it */
    OPTION_ASSIGNMENTS /* the same, of NAME=VALUE */
} OptionType;

/* A table ends with an entry that has no name. */
typedef struct CommandOption {
    const char *name;
    OptionType type;
    void *field;
    const char *value_name;
    const char *help; /* NULL for one that only the relay's own units give */
} CommandOption;

/* The options in Arguments that a command takes. */
enum {
    TAKES_LISTEN = 1 << 0,
    TAKES_STATE = 1 << 1,
    TAKES_CONFIG = 1 << 2,
    TAKES_JSON = 1 << 3,
    TAKES_COMMAND = 1 << 4,
    /* As those do that act on a running relay. */
    TAKES_USUAL = TAKES_LISTEN | TAKES_STATE | TAKES_JSON,
};

/* The entries of one table share a name, and differ in `action`. It ends with one that has none. */
typedef struct Command {
    const char *name, *action;
    const char *operands; /* for the help, as in "USER [SERVER]" */
    unsigned min_operands, max_operands;
    unsigned takes;
    const CommandOption *options;
    const char *summary; /* one line; NULL to leave it out of the help */
    const char *details;

    /* Optional: why the arguments do not go together, or NULL. */
    const char *(*check)(const Arguments *a);
    /* It has one of these. The first gives the exit status. The second prints unless `json` is set,
     * and fills in what --json prints. */
    int (*run)(const Arguments *a);
    bool (*operate)(const Arguments *a, json_object *out);
} Command;

/* Parses the arguments, of which argv[0] is the name, and runs one of the table. Gives the exit
 * status. */
int command_main(const Command *table, int argc, char **argv);

/* Its line in 'mcp-relay --help'. */
void command_print_summary(FILE *out, const Command *command);
