#pragma once

#include "cli/common/arguments.h"
#include "lib/config/document.h"

/* All of 'mcp-relay check'. With `json` it prints nothing on standard output. */
Report check_configuration(const Arguments *arguments);
