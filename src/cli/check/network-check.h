/* Warns of hosts that an entry names and that its sandbox would not reach, with the item to add. */
#pragma once

#include "cli/common/relay-config.h"

void network_check(RelayConfig *relay);
