/* Finds what is stored and, after a change of name, pool, login or settings, no longer used. */
#pragma once

#include "cli/common/instance.h"
#include "cli/common/relay-config.h"

/* Warns of such folders. `state` is a run's, or NULL. */
void data_check(RelayConfig *relay, const char *state);
/* The same for people's credentials, if the portal runs. Gives the number of warnings. */
unsigned data_check_credentials(const Instance *instance);
