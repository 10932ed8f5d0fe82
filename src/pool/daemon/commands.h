/* What a pool does for 'mcp-relay' and the status program. */
#pragma once

#include "lib/control/control.h"

/* They take the PoolDaemon as their userdata. */
extern const ControlCommand pool_commands[];
