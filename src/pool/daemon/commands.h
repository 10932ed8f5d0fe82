/* The pool's control commands, for 'mcp-relay', the portal and the status program. */
#pragma once

#include "lib/control/control.h"

/* Each takes the PoolDaemon as its userdata. */
extern const ControlCommand pool_commands[];
