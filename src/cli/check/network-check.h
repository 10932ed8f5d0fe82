/* Warns about hosts that an entry names but its sandbox cannot reach, and says what to add. */
#pragma once

#include "cli/common/relay-config.h"

void network_check(RelayConfig *relay);
