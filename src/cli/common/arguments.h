/* The parsed command line that every command gets. A command's own options are in its file. */
#pragma once

#include "lib/json/json-tree.h"

#define OPERANDS_MAX 64

typedef struct Arguments {
    const char *config, *listen, *state;
    bool json;
    const char *action;               /* the "add" of "token add", or NULL */
    char *operands[OPERANDS_MAX + 1]; /* those after the action; the rest are NULL */
    char *const *command;             /* what follows "--", with TAKES_COMMAND */
} Arguments;
