/* What `run` prints once it serves: the URLs, and a client configuration to paste. */
#pragma once

#include "cli/address.h"
#include "cli/setup.h"

void banner_print(const Setup *setup, const Address *address);
