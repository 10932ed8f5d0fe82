/* The 'check' command, for other commands to run. */
#pragma once

#include "cli/common/arguments.h"
#include "lib/config/document.h"

/* Runs all of 'mcp-relay check'. With `json` set, prints nothing on standard output. */
Report check_configuration(const Arguments *arguments);
