/* What `run` prints once it serves: the URLs, and a client configuration to paste. */
#pragma once

#include "cli/common/relay-config.h"
#include "cli/run/address.h"

/* `token` may be NULL. */
void banner_print(const RelayConfig *relay, const Address *address, const Address *metrics,
                  const char *token);
