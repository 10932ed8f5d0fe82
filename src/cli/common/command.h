/* A command of mcp-relay. One table drives its option parsing, its --help and its manual. */
#pragma once

#include <stdio.h>

#include "cli/common/arguments.h"

typedef enum OptionType {
    OPTION_FLAG,       /* bool */
    OPTION_TEXT,       /* const char *; the last one given wins */
    OPTION_LIST,       /* char **, a strv */
    OPTION_ASSIGNMENTS /* a strv of NAME=VALUE */
} OptionType;

/* A table ends with an entry that has no name. */
typedef struct CommandOption {
    const char *name;
    OptionType type;
    void *field;
    const char *value_name;
    const char *help; /* NULL hides an option that only the relay's own units use */
} CommandOption;

/* Flags for the options in Arguments that a command accepts. */
enum {
    TAKES_LISTEN = 1 << 0,
    TAKES_STATE = 1 << 1,
    TAKES_CONFIG = 1 << 2,
    TAKES_JSON = 1 << 3,
    TAKES_COMMAND = 1 << 4,
    /* For commands that act on a running relay. */
    TAKES_COMMON = TAKES_LISTEN | TAKES_STATE | TAKES_JSON,
};

/* A table's entries share `name`, and differ in `action`. It ends with an entry without a name. */
typedef struct Command {
    const char *name, *action;
    const char *operands; /* for the help, as in "USER [SERVER]" */
    unsigned min_operands, max_operands;
    unsigned takes;
    const CommandOption *options;
    const char *summary; /* one line; NULL to leave it out of the help */
    const char *details;

    /* Optional. Returns why the arguments do not go together, or NULL. */
    const char *(*check)(const Arguments *a);
    /*
     * Set one of these. `run` returns the exit status. `operate` prints its result unless `json` is
     * set, and fills `out` for --json.
     */
    int (*run)(const Arguments *a);
    bool (*operate)(const Arguments *a, json_object *out);
} Command;

/*
 * Parses the arguments (argv[0] is the command's name), and runs the matching entry of the table.
 * Returns the exit status.
 */
int command_main(const Command *table, int argc, char **argv);

/* Prints the command's line in 'mcp-relay --help'. */
void command_print_summary(FILE *out, const Command *command);
void command_print_help(const Command *command);

/* Writes its name and any action, as in "token add". */
void command_write_name(Buffer *out, const Command *command);
