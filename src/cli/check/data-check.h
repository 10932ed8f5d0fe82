/* Finds stored data that is unused since a name, pool, authentication or setting has changed. */
#pragma once

#include "cli/common/instance.h"
#include "cli/common/relay-config.h"

/* Warns about unused data directories. `state` is a run's state directory, or NULL. */
void data_check(RelayConfig *relay, const char *state);
/* Warns about unused user credentials, if the portal runs. Returns the number of warnings. */
unsigned data_check_credentials(const Instance *instance);
