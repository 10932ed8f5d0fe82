/* The configuration that a command is to read or edit, and the relay that runs with it. */
#pragma once

#include "cli/common/instance.h"
#include "cli/common/relay-config.h"

typedef struct ConfigLocation {
    char *path;        /* a file or a directory; NULL if there is none */
    char *state;       /* a run's state directory, or NULL */
    Instance instance; /* zeroed if no relay runs with it */
    RelayConfig relay;
} ConfigLocation;

/* With `may_lack`, falls back to the default settings if there is no file. Logs its failure. */
bool config_location_find(const Arguments *arguments, bool may_lack, ConfigLocation *location);
void config_location_clear(ConfigLocation *location);
