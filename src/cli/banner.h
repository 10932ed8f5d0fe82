/* What `run` prints once it serves: the URLs, and a client configuration to paste. */
#pragma once

#include "cli/address.h"
#include "cli/setup.h"

/* `token` may be NULL. */
void banner_print(const Setup *setup, const Address *address, const char *token);
