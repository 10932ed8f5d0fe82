/* The configuration that a command is to read or edit, and the relay that runs with it. */
#pragma once

#include "cli/instance.h"
#include "cli/setup.h"

typedef struct ConfigPlace {
    char *path;        /* a file or a folder; NULL if there is none */
    char *state;       /* of a run, or NULL */
    Instance instance; /* zeroed if no relay runs with it */
    Setup setup;
} ConfigPlace;

/* With `may_lack`, the default settings stand in if there are none. Logs its failure. */
bool config_place_find(const Arguments *arguments, bool may_lack, ConfigPlace *place);
void config_place_clear(ConfigPlace *place);
