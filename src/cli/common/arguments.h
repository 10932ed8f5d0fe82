/* What every command gets of its command line. Its own options are in its own file. */
#pragma once

#include "lib/json/json-tree.h"

#define OPERANDS_MAX 64

typedef struct Arguments {
    const char *config, *listen, *state;
    bool json;
    const char *action;               /* the "add" of "token add", or NULL */
    char *operands[OPERANDS_MAX + 1]; /* those after that; the rest are NULL */
    char *const *command;             /* what follows "--", if it takes that */
} Arguments;
