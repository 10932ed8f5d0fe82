/* What a sandbox needs of the host, or of the runtime of the container that we are in. */
#pragma once

#include "cli/common/relay-config.h"

/* If any server has a sandbox, builds one. Returns false after logging what is missing. */
bool sandbox_host_check(const RelayConfig *relay);
